"use strict";
// The panes draw only what is in view. The user's text goes in through `textContent` alone.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const [BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW] = data.sizes;
const LINE = 18, MARGIN = 16, MAX_DIFF_CELLS = 6e7;
const state = { stage: 0, place: -1, line: -1, zoom: 1, query: "", rows: [], boxes: [] };

function element(tag, attributes, text) {
  const isShape = ["g", "path", "rect", "text"].includes(tag);
  const made = isShape
    ? document.createElementNS($("graph").querySelector("svg").namespaceURI, tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = text;
  return made;
}

const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");
const shown = (stage = state.stage) => data.documents[data.stages[stage].document];
const isFound = (text) => state.query !== "" && text.toLowerCase().includes(state.query);
const isMarked = (place) => place >= 0 && place === state.place;
// Below the graph, a line that was fused into others stands for their code too.
const isMade = (place) => isMarked(place) ||
  (shown().kind !== "graph" && (data.fused[state.place] ?? []).includes(place));

function earlier(stage) {
  for (let i = stage - 1; i >= 0; i--) if (shown(i).kind === shown(stage).kind) return shown(i);
  return null;
}

// Rows for the lines of `now`, with those of `before` that are gone. Numbers of nodes shift from
// stage to stage, so they take no part in the comparison.
function difference(before, now) {
  const ids = new Map();
  const identify = (line) => {
    const key = line.replace(/\s+#.*/, "").replace(/([%$]|\b[a-z])\d+\b/g, "$1");
    if (!ids.has(key)) ids.set(key, ids.size);
    return ids.get(key);
  };
  const a = before.lines.map(identify), b = now.lines.map(identify);
  let start = 0, n = a.length, m = b.length;
  while (start < n && start < m && a[start] === b[start]) start++;
  while (n > start && m > start && a[n - 1] === b[m - 1]) n--, m--;
  const width = m - start + 1, cells = (n - start + 1) * width;
  const common = new Uint16Array(cells > MAX_DIFF_CELLS ? 0 : cells);
  const at = (i, j) => (i - start) * width + j - start;
  for (let i = n - 1; common.length && i >= start; i--) {
    for (let j = m - 1, k = at(i, j); j >= start; j--, k--) {
      common[k] = a[i] === b[j] ? common[k + width + 1] + 1
        : Math.max(common[k + width], common[k + 1]);
    }
  }
  const rows = [];
  for (let i = 0, j = 0; i < a.length || j < b.length;) {
    if (a[i] === b[j] && (i < start || (i < n) === (j < m))) {
      rows.push(row(now, j++)), i++;
    } else if (i < n && (j >= m || !(common[at(i + 1, j)] < common[at(i, j + 1)]))) {
      rows.push({ ...row(before, i++), line: -1, number: "−", change: "removed" });
    } else {
      rows.push({ ...row(now, j++), number: "+", change: "added" });
    }
  }
  return rows;
}

const row = (page, line) =>
  ({ text: page.lines[line], place: page.places[line], line, number: line + 1 });
const sourceRows = data.source.map(([text, number, place]) =>
  ({ text, place, line: -1, number: number ?? "", change: number === null ? "file" : "" }));

function fit(pane, rows) {
  const widest = rows.reduce((most, { text }) => Math.max(most, text.length), 0);
  Object.assign(pane.firstChild.style, { height: `${rows.length * LINE}px`, width: `${widest + 9}ch` });
}

function drawRows(pane, rows) {
  const first = Math.floor(pane.scrollTop / LINE);
  const visible = rows.slice(first, first + Math.ceil(pane.clientHeight / LINE) + 1);
  pane.firstChild.replaceChildren(...visible.map((own, offset) => {
    const flags = {
      row: true,
      [own.change]: own.change,
      marked: (rows === sourceRows ? isMarked : isMade)(own.place),
      found: isFound(own.text),
      chosen: own.line >= 0 && own.line === state.line,
    };
    const made = element("div", { class: classes(flags), "data-number": own.number }, own.text);
    made.style.top = `${(first + offset) * LINE}px`;
    made.onclick = () => getSelection().isCollapsed && choose(own.place, own.line, pane);
    return made;
  }));
}

function drawGraph() {
  const pane = $("graph"), { boxes, zoom } = state, page = shown();
  const top = pane.scrollTop / zoom - ROW, bottom = top + pane.clientHeight / zoom + 2 * ROW;
  const left = pane.scrollLeft / zoom - COLUMN, right = left + pane.clientWidth / zoom + COLUMN;
  const inView = (box) => box.y >= top && box.y <= bottom && box.x >= left && box.x <= right;
  const edges = [], shapes = [];
  for (const box of boxes) {
    for (const source of box.inputs.map((number) => boxes[number])) {
      const chosen = box.line === state.line || source.line === state.line;
      const isLong = box.y - source.y > 8 * ROW;  // drawing all of those would hide the rest
      const wanted = isLong && !chosen ? inView(box) : inView(box) || inView(source);
      if (!wanted || edges.length > 3000) continue;
      const [x0, y0] = [source.x + BOX_WIDTH / 2, source.y + BOX_HEIGHT], x1 = box.x + BOX_WIDTH / 2;
      const bend = box.y - source.y > ROW && Math.abs(x1 - x0) < COLUMN ? BOX_WIDTH : 0;
      const d = `M${x0},${y0} C${x0 + bend},${y0 + 14} ${x1 + bend},${box.y - 14} ${x1},${box.y}`;
      edges.push(element("path", { d, class: classes({ chosen }) }));
    }
    if (!inView(box)) continue;
    const place = box.kind === "parameter" ? -1 : page.places[box.line];
    const flags = {
      box: true,
      [box.kind]: true,
      nested: box.depth > 0,
      marked: isMarked(place),
      found: box.kind !== "parameter" && isFound(page.lines[box.line]),
      chosen: box.line === state.line,
    };
    const shape = element("g", { class: classes(flags), transform: `translate(${box.x} ${box.y})` });
    shape.append(
      element("rect", { width: BOX_WIDTH, height: BOX_HEIGHT, rx: 6 }),
      element("text", { x: BOX_WIDTH / 2, y: 15 }, box.label),
      element("text", { x: BOX_WIDTH / 2, y: 29 }, box.detail),
    );
    shape.onclick = () => choose(place, box.line, pane);
    shapes.push(shape);
  }
  const all = element("g", { transform: `scale(${zoom})` });
  all.append(...edges, ...shapes);
  pane.querySelector("svg").replaceChildren(all);
}

function fitGraph() {
  const reach = (axis) => state.boxes.reduce((most, box) => Math.max(most, box[axis]), 0);
  Object.assign($("graph").firstChild.style, {
    width: `${(reach("x") + COLUMN + BOX_WIDTH / 2) * state.zoom}px`,
    height: `${(reach("y") + ROW) * state.zoom}px`,
  });
}

function draw() {
  drawRows($("text"), state.rows);
  drawRows($("source"), sourceRows);
  drawGraph();
}

function reveal(pane, y, height) {
  if (y < 0 || (y >= pane.scrollTop && y + height <= pane.scrollTop + pane.clientHeight)) return;
  pane.scrollTop = y - pane.clientHeight / 3;
}

// Marks a place everywhere, and scrolls each pane but the one that was clicked to it.
function choose(place, line, clicked) {
  Object.assign(state, { place, line });
  const first = line >= 0 ? line : shown().places.findIndex(isMade);
  if (clicked !== $("text") && first >= 0) {
    reveal($("text"), state.rows.findIndex((own) => own.line === first) * LINE, LINE);
  }
  if (clicked !== $("source")) {
    reveal($("source"), sourceRows.findIndex((own) => isMarked(own.place)) * LINE, LINE);
  }
  const box = state.boxes.findLast((own) => own.line === first), pane = $("graph");
  if (clicked !== pane && box) {
    reveal(pane, box.y * state.zoom, ROW * state.zoom);
    pane.scrollLeft = (box.x + COLUMN) * state.zoom - pane.clientWidth * 0.8;
  }
  draw();
}

function search(step) {
  state.query = $("search").value.toLowerCase();
  const found = state.rows.filter((own) => own.line >= 0 && isFound(own.text));
  const current = found.findIndex((own) => own.line === state.line);
  const next = current < 0 ? 0 : (current + step + found.length) % found.length;
  $("matches").textContent = !state.query ? "" : found.length ? `${next + 1} of ${found.length}` : "no match";
  if (found.length) choose(found[next].place, found[next].line);
  else draw();
}

function show(stage) {
  Object.assign(state, { stage, line: -1 });
  const page = shown(), before = earlier(stage);
  const compares = $("diff").checked && before !== null;
  state.rows = compares ? difference(before, page) : page.lines.map((_, line) => row(page, line));
  state.boxes = (page.boxes ?? []).map(([label, detail, kind, line, depth, y, x, ...inputs]) =>
    ({ label, detail, kind, line, depth, inputs, x: x * COLUMN + MARGIN, y: y * ROW + MARGIN }));
  const count = (change) => state.rows.filter((own) => own.change === change).length;
  $("summary").textContent = compares ? `+${count("added")} −${count("removed")}` : "";
  $("stage-name").textContent = data.stages[stage].name;
  $("diff").disabled = before === null;
  document.body.classList.toggle("no-picture", !page.boxes);
  buttons.forEach((button, i) => button.setAttribute("aria-current", i === stage));
  fit($("text"), state.rows);
  fitGraph();
  if (compares) reveal($("text"), state.rows.findIndex((own) => own.change) * LINE, LINE);
  if (state.query) search(0);
  else choose(state.place, -1);
}

function zoom(factor) {
  const pane = $("graph"), old = state.zoom, { scrollTop, scrollLeft } = pane;
  state.zoom = Math.min(2, Math.max(0.2, old * factor));
  fitGraph();
  pane.scrollTo(scrollLeft * state.zoom / old, scrollTop * state.zoom / old);
  drawGraph();
}

document.title = $("title").textContent = data.title;
let firstPass = null;  // an action ends after its passes, but is listed above them
const buttons = data.stages.map((stage, i) => {
  const flags = { [stage.level]: true, same: earlier(i) === shown(i) };
  const button = element("button", { class: classes(flags), title: stage.name });
  button.append(
    element("span", {}, stage.name),
    element("span", {}, stage.seconds === null ? "" : `${(stage.seconds * 1e3).toFixed(1)} ms`),
    element("span", { title: "nodes" }, stage.nodes ?? ""),
  );
  button.onclick = () => show(i);
  $("stages").insertBefore(button, stage.level === "action" ? firstPass : null);
  firstPass = stage.level === "pass" ? firstPass ?? button : null;
  return button;
});
$("text").onscroll = () => drawRows($("text"), state.rows);
$("source").onscroll = () => drawRows($("source"), sourceRows);
$("graph").onscroll = drawGraph;
$("diff").onchange = () => show(state.stage);
$("zoom-in").onclick = () => zoom(1.25);
$("zoom-out").onclick = () => zoom(0.8);
$("search").oninput = () => search(0);
$("search").onkeydown = (event) => {
  if (event.key === "Enter") search(event.shiftKey ? -1 : 1);
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === $("search")) return;
  event.preventDefault();
  $("search").focus();
};
onresize = draw;
fit($("source"), sourceRows);
const opening = (stage) => stage.level === "failure" || stage.name === "optimize";
show(Math.max(0, data.stages.findLastIndex(opening)));
