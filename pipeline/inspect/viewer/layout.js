// Turns rows into nested frames and boxes, and places them. Down the page is the order in which
// they run. Neighbours share a line only if neither needs the other. It takes linear time.

const BOX = { width: 168, height: 36 }, GAP = { x: 12, y: 20 }, PAD = 10, TITLE = 22;
const WIDEST = 3;  // boxes on a line
const MANY = 150;  // rows, past which long lines get frames too, and those of calls start folded
const SMALLEST_GROUP = { call: 2, line: 4 };

// A frame has `arms`, which stand side by side. Each is a list of boxes and frames.
const newFrame = (kind, key, title, row) => ({ kind, key, title, row, arms: [], inputs: [], after: [], groups: [] });

function buildTree(rows) {
  const functions = [], open = [];  // the frames that are not closed yet, with their indentation
  const add = (item) => open.at(-1)?.frame.arms.at(-1).items.push(item);
  const newBox = (row) => ({ after: [], groups: [], ...row.box, key: row.key, row, kind: "node" });
  for (const row of rows) {
    if (row.change === "former") continue;
    if (row.change === "removed") {
      if (row.box && !row.box.is_return) add(newBox(row));
      continue;
    }
    const indent = row.text.search(/\S|$/);
    const isNextArm = Boolean(row.opens) && !row.box && indent > 0;
    while (open.length && open.at(-1).indent >= indent + isNextArm) open.pop();
    if (!row.opens) {
      if (row.box) add(newBox(row));
      continue;
    }
    if (!isNextArm) {
      const frame = row.box
        ? { ...newFrame("region", row.key, row.box.title, row), ...row.box }
        : newFrame(row.opens.is_library ? "library" : "function", row.key, row.opens.label, row);
      if (row.box) add(frame);
      else functions.push(frame);
      open.push({ frame, indent });
    }
    const parameter = (own) => ({ ...own, after: [], groups: [], kind: "parameter", row });
    open.at(-1).frame.arms.push({ label: row.opens.label, items: row.opens.parameters.map(parameter) });
  }
  for (const frame of functions) group(frame, rows.length > MANY);
  return functions;
}

// Gives a frame to each run of nodes that one call, one line or the backward half became.
function group(frame, isLarge) {
  const gather = (items, depth) => {
    const found = [];
    for (let i = 0, end; i < items.length; i = end) {
      const label = items[i].groups[depth];
      for (end = i + 1; label && end < items.length && items[end].groups[depth] === label;) end++;
      const run = items.slice(i, end), isLine = items[i].groups.length === depth + 1 && label !== "backward";
      const inner = label ? gather(run, depth + 1) : run;
      const isFramed = !isLine || (isLarge && !run.some((item) => item.is_statement));
      if (label && isFramed && run.length >= SMALLEST_GROUP[isLine ? "line" : "call"]) {
        const own = newFrame("group", `${depth} ${items[i].key}`, label);
        found.push({ ...own, arms: [{ items: inner }], is_backward: label === "backward", is_minor: isLarge });
      } else {
        for (const item of inner) found.push(item);
      }
    }
    return found;
  };
  for (const arm of frame.arms) {
    for (const item of arm.items) if (item.arms) group(item, isLarge);
    const count = arm.items.filter((item) => item.kind === "parameter").length;
    arm.items = gather(arm.items, 0);
    if (count > 2 * WIDEST) {
      const own = newFrame("group", `parameters ${frame.key}`, "parameters");
      arm.items.unshift({ ...own, arms: [{ items: arm.items.splice(0, count) }], is_minor: true });
    }
  }
}

function* inside(item) {
  yield item;
  for (const arm of item.arms ?? []) for (const own of arm.items) yield* inside(own);
}

// `folds` has the user's choices by key. Gives what is visible, outer frames first, and the edges.
function layOut(functions, folds) {
  const all = functions.flatMap((frame) => [...inside(frame)]);
  const standIn = new Map(), visible = [];  // by key: the item itself, or the frame that hides it
  const hide = (item) => {
    item.isFolded = Boolean(item.arms) && (folds.get(item.key) ??
      (item.kind === "library" ? item !== functions[0] : Boolean(item.is_minor)));
    item.members = item.isFolded ? [...inside(item)] : [item];
    for (const own of item.members) standIn.set(own.row?.was && own.kind === "node" ? own.row.was : own.key, item);
    standIn.set(item.key, item);
    visible.push(item);
    if (!item.isFolded) for (const arm of item.arms ?? []) arm.items.forEach(hide);
  };
  functions.forEach(hide);
  const edges = [];
  for (const item of visible) {
    item.sources = new Set();
    for (const kind of ["inputs", "after"]) {
      for (const source of new Set(item.members.flatMap((own) => own[kind]).map((key) => standIn.get(key)))) {
        if (!source || source === item) continue;
        item.sources.add(source);
        edges.push({ source, target: item, isEffect: kind === "after" });
      }
    }
  }
  let bottom = 0;
  for (const frame of functions) {
    measure(frame);
    move(frame, 0, bottom);
    bottom += frame.height + GAP.y;
  }
  const width = functions.reduce((most, frame) => Math.max(most, frame.width), 0);
  return { visible, edges, standIn, all, width, height: bottom - GAP.y };
}

// Finds its size, and the places of its parts within it.
function measure(item) {
  if (!item.arms || item.isFolded) {
    return Object.assign(item, { width: item.arms ? 2 * BOX.width + GAP.x : BOX.width, height: BOX.height });
  }
  const top = TITLE + (item.arms.length > 1 ? TITLE : 0) + PAD / 2;
  let left = PAD, height = top;
  for (const arm of item.arms) {
    const lines = [];
    for (const own of arm.items) {
      measure(own);
      const line = lines.at(-1), isApart = (other) => !other.arms && !own.sources.has(other) &&
        (other.kind === "parameter") === (own.kind === "parameter") && !own.is_return;
      if (line && !own.arms && line.length < WIDEST && line.every(isApart)) line.push(own);
      else lines.push([own]);
    }
    const widthOf = (line) => line.reduce((sum, own) => sum + own.width + GAP.x, -GAP.x);
    arm.width = lines.reduce((most, line) => Math.max(most, widthOf(line)), BOX.width);
    let y = top;
    for (const line of lines) {
      let x = left + (arm.width - widthOf(line)) / 2;
      for (const own of line) {
        Object.assign(own, { dx: x, dy: y });
        x += own.width + GAP.x;
      }
      y += line[0].height + GAP.y;
    }
    arm.dx = left;
    left += arm.width + 2 * PAD;
    height = Math.max(height, y - GAP.y);
  }
  Object.assign(item, { width: left - PAD, height: height + PAD });
}

function move(item, x, y) {
  Object.assign(item, { x, y });
  if (item.isFolded) return;
  for (const arm of item.arms ?? []) for (const own of arm.items) move(own, x + own.dx, y + own.dy);
}
