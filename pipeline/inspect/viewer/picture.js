// The graph's pane. It draws only what is in view.

const ZOOMS = { least: 0.02, most: 3, legible: 0.3, opening: 0.7 }, MARGIN = 12, CHARACTER = 6.7;
const MOST_SHAPES = 1500;
const folds = new Map(), view = { x: MARGIN, y: MARGIN, zoom: 1, isSet: false };
let tree = [], picture = layOut([], folds);

function setPicture(rows) {
  picture = layOut(tree = buildTree(rows), folds);
  const pane = $("graph");
  if (!picture.visible.length) return;
  if (!view.isSet) fitWidth(ZOOMS.opening);
  if (view.y + picture.height * view.zoom < pane.clientHeight / 2) view.y = MARGIN;
}

function fitWidth(least) {
  const room = $("graph").clientWidth - 2 * MARGIN;
  view.zoom = Math.max(least, Math.min(1, room / picture.width));
  view.x = MARGIN + (room - picture.width * view.zoom) / 2;
}

function fitAll() {
  const pane = $("graph"), [width, height] = [pane.clientWidth - 2 * MARGIN, pane.clientHeight - 2 * MARGIN];
  view.zoom = Math.max(ZOOMS.least, Math.min(1, width / picture.width, height / picture.height));
  Object.assign(view, { x: MARGIN + (width - picture.width * view.zoom) / 2, y: MARGIN, isSet: true });
  drawPicture();
}

// The point of the pane at (x, y) stays where it is.
function zoomBy(factor, x = $("graph").clientWidth / 2, y = $("graph").clientHeight / 2) {
  const zoom = Math.min(ZOOMS.most, Math.max(ZOOMS.least, view.zoom * factor)), grown = zoom / view.zoom;
  Object.assign(view, { zoom, x: x - (x - view.x) * grown, y: y - (y - view.y) * grown, isSet: true });
  drawPicture();
}

function toggleFold(frame) {
  const { x, y, width } = frame;
  folds.set(frame.key, !frame.isFolded);
  picture = layOut(tree, folds);
  view.x += (x + width / 2 - frame.x - frame.width / 2) * view.zoom;
  view.y += (y - frame.y) * view.zoom;
  drawPicture();
}

function revealInPicture(key, unfolds) {
  let item = picture.standIn.get(key);
  while (unfolds && item?.isFolded && item.key !== key) {
    folds.set(item.key, false);
    picture = layOut(tree, folds);
    item = picture.standIn.get(key);
  }
  if (!item) return;
  const pane = $("graph"), { zoom } = view, [x, y] = [view.x + item.x * zoom, view.y + item.y * zoom];
  if (y < 0 || y + BOX.height * zoom > pane.clientHeight) {
    view.y = Math.min(MARGIN, pane.clientHeight / 3 - item.y * zoom);
  }
  if (x < 0 || x + BOX.width * zoom > pane.clientWidth) {
    view.x = pane.clientWidth / 2 - (item.x + Math.min(item.width, 2 * BOX.width) / 2) * zoom;
  }
}

function clipped(text, width) {
  const most = Math.floor(width / CHARACTER);
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

function drawEdge({ source, target, isEffect }) {
  const shift = isEffect ? 24 : 0, drop = target.y - source.y - source.height;
  const [x0, y0] = [source.x + source.width / 2 + shift, source.y + source.height];
  const [x1, y1] = [target.x + target.width / 2 + shift, target.y];
  // One that passes other lines swings out, so as not to run behind their boxes.
  const swing = drop > GAP.y + BOX.height ? (isEffect ? 1 : -1) * Math.min(BOX.width, 70 + drop / 4) : 0;
  const d = `M${x0},${y0} C${x0 + swing},${y0 + 16} ${x1 + swing},${y1 - 16} ${x1},${y1}`;
  const chosen = [source.key, target.key].includes(state.key);
  return element("path", { d, class: classes({ effect: isEffect, far: drop > 400, chosen }) });
}

function drawItem(item) {
  const rows = item.kind === "parameter" ? [] : item.members.filter((own) => own.row && own.kind !== "parameter").map((own) => own.row);
  const live = rows.filter((row) => row.change !== "removed");
  const change = item.isFolded ? rows.some((row) => row.change) && "changed" : item.kind !== "parameter" && item.row?.change;
  const flags = {
    [item.arms ? "frame" : "box"]: true,
    [item.kind]: true,
    [change]: change,
    folded: item.isFolded,
    return: item.is_return,
    backward: item.is_backward,
    marked: rows.some((row) => isMarked(row.place)),
    found: rows.some((row) => isFound(row.text)),
    chosen: item.members.some((own) => own.key === state.key),
  };
  const { x, y, width, height } = item;
  const shape = element("g", { class: classes(flags), transform: `translate(${x} ${y})` });
  shape.item = item;
  shape.append(element("rect", { width, height, rx: 6 }));
  const share = item.arms && !item.isFolded ? 0 : shareOf([...new Set(live.map((row) => row.place))]);
  if (percent(share)) shape.append(element("rect", { class: "heat", width, height, rx: 6, "fill-opacity": 0.08 + share / 3 }));
  if (view.zoom < ZOOMS.legible) return shape;
  const write = (text, x, y, room, kind = "") => shape.append(element("text", { x, y, class: kind }, clipped(text, room)));
  if (!item.arms) {
    write(item.label, width / 2, 15, width - 6);
    write([item.is_backward && "backward", item.detail].filter(Boolean).join(" · "), width / 2, 29, width - 6, "detail");
    shape.append(element("title", {}, item.kind === "parameter" ? `${item.label}: ${item.detail}` : item.row.text.trim()));
    return shape;
  }
  write(item.isFolded ? "▸" : "▾", 8, 15, 20, "title");
  write(item.title, 22, 15, width - 26, "title");
  shape.append(element("rect", { class: "handle", width: item.isFolded ? width : 22, height: item.isFolded ? height : TITLE }));
  if (item.isFolded) {
    const count = item.members.filter((own) => own.kind === "node" || own.kind === "parameter").length;
    write([`${count} nodes`, percent(share)].filter(Boolean).join(" · "), 22, 29, width, "title detail");
  } else if (item.arms.length > 1) {
    for (const arm of item.arms) {
      shape.append(element("rect", { class: "arm", x: arm.dx - PAD / 2, y: TITLE, width: arm.width + PAD, height: height - TITLE - PAD / 2, rx: 4 }));
      write(arm.label, arm.dx, TITLE + 15, arm.width, "title detail");
    }
  }
  return shape;
}

function drawPicture() {
  const pane = $("graph"), top = -view.y / view.zoom, bottom = top + pane.clientHeight / view.zoom;
  const inView = (item) => item.y + item.height >= top && item.y <= bottom;
  const items = picture.visible.filter(inView).slice(0, MOST_SHAPES);
  const isOpen = (item) => item.arms && !item.isFolded;
  const edges = picture.edges.filter(({ source, target }) =>
    (target.y >= top && target.y <= bottom) ||
    (source.y <= bottom && target.y >= top && (target.y - source.y < 400 || [source.key, target.key].includes(state.key))));
  $("scene").setAttribute("transform", `translate(${view.x} ${view.y}) scale(${view.zoom})`);
  $("scene").replaceChildren(
    ...items.filter(isOpen).map(drawItem),
    ...edges.slice(0, MOST_SHAPES).map(drawEdge),
    ...items.filter((item) => !isOpen(item)).map(drawItem),
  );
}

// `onChoice` gets the item that was clicked.
function listenToPicture(onChoice) {
  const pane = $("graph");
  pane.onpointerdown = (down) => {
    if (down.button !== 0) return;
    const start = { ...view }, { item } = down.target.closest("g") ?? {};
    let isDrag = false;
    pane.setPointerCapture(down.pointerId);
    pane.onpointermove = (event) => {
      const [dx, dy] = [event.clientX - down.clientX, event.clientY - down.clientY];
      if (!(isDrag ||= Math.hypot(dx, dy) > 4)) return;
      Object.assign(view, { x: start.x + dx, y: start.y + dy, isSet: true });
      drawPicture();
    };
    pane.onpointerup = pane.onpointercancel = (event) => {
      pane.onpointermove = pane.onpointerup = pane.onpointercancel = null;
      if (isDrag || !item || event.type !== "pointerup") return;
      if (down.target.classList.contains("handle") || !item.row) toggleFold(item);
      else onChoice(item);
    };
  };
  pane.addEventListener("wheel", (event) => {
    event.preventDefault();
    const scale = event.deltaMode ? 16 : 1, { left, top } = pane.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      return zoomBy(2 ** (-Math.max(-50, Math.min(50, event.deltaY * scale)) / 150), event.clientX - left, event.clientY - top);
    }
    const lowest = Math.min(MARGIN, pane.clientHeight / 2 - picture.height * view.zoom);
    view.x -= event.deltaX * scale;
    view.y = Math.max(lowest, Math.min(pane.clientHeight / 2, view.y - event.deltaY * scale));
    drawPicture();
  }, { passive: false });
}
