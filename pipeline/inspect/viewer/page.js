// Ties the panes together: the stage, the mark, the search, the address and the keyboard.

const isPresent = (row) => !row.was;
const markedRows = () => state.rows.filter((row) => isPresent(row) && isMade(row.place) && (row.box || shown().kind !== "graph"));
const textPane = new Rows(
  $("text"),
  (row) => ({ marked: isMade(row.place), chosen: row.key === state.key }),
  (row) => choose(row.place, row.key, "text"),
);
const sourcePane = new Rows(
  $("source"),
  (row) => ({ file: row.number === undefined, marked: isMarked(row.place), idle: row.place < 0 }),
  (row) => choose(row.place, "", "source"),
);

function draw() {
  textPane.draw();
  sourcePane.draw();
  drawPicture();
}

// Marks a place everywhere, and brings each pane but the one that was clicked to it.
function mark(clicked) {
  const marked = markedRows(), current = marked.findIndex((row) => row.key === state.key);
  const isHere = state.rows.some((row) => row.key === state.key);
  const key = isHere ? state.key : marked[0]?.key;
  if (clicked !== "text") textPane.reveal((row) => row.key === key);
  if (clicked !== "source") sourcePane.reveal((row) => isMarked(row.place));
  if (clicked !== "graph") revealInPicture(key, isHere);
  $("marks").hidden = state.place < 0;
  $("count").textContent = current < 0 ? `${marked.length} marked` : `${current + 1} of ${marked.length}`;
  const seconds = data.seconds[state.place];
  const time = seconds ? [`${duration(seconds)}, ${percent(shareOf([state.place])) || "0%"} of the call`] : [];
  $("notes").replaceChildren(...[...time, ...data.notes[state.place] ?? []].map((note) => element("li", {}, note)));
  draw();
}

function choose(place, key, clicked) {
  Object.assign(state, { place, key });
  mark(clicked);
  remember(clicked ? "pushState" : "replaceState");
}

// Goes to the row before or after the chosen one, among these.
function step(rows, by) {
  const current = rows.findIndex((row) => row.key === state.key);
  const next = rows.at(current < 0 ? Math.min(by, 0) : (current + by) % rows.length);
  if (next) choose(next.place, next.key);
  return rows.indexOf(next);
}

function nextMark(by) {
  const rows = markedRows(), current = rows.findIndex((row) => row.key === state.key);
  if (rows.length) choose(state.place, rows.at(current < 0 ? Math.min(by, 0) : (current + by) % rows.length).key);
}

// With no step, it only counts.
function search(by) {
  state.query = $("search").value.toLowerCase();
  const found = state.rows.filter((row) => isPresent(row) && isFound(row.text));
  const current = by === undefined ? found.findIndex((row) => row.key === state.key) : step(found, by);
  const told = current >= 0 ? `${current + 1} of ${found.length}` : found.length ? `${found.length} found` : "no match";
  $("matches").textContent = state.query && told;
  draw();
}

function show() {
  const page = shown(), before = earlier(state.stage), compares = state.compares && before !== null;
  state.rows = compares ? difference(shown(before), page) : plainRows(page);
  const count = (change) => state.rows.filter((row) => row.change === change).length;
  const more = [["~", count("changed")], ["↕", count("moved")]].filter(([, n]) => n).map(([sign, n]) => ` ${sign}${n}`);
  $("summary").textContent = compares ? `+${count("added")} −${count("removed")}${more.join("")}` : "";
  $("against").textContent = before === null ? "Difference" : `Difference from ${data.stages[before].name}`;
  $("stage-name").textContent = data.stages[state.stage].name;
  Object.assign($("diff"), { disabled: before === null, checked: state.compares });
  document.body.classList.toggle("no-picture", page.kind !== "graph");
  buttons.forEach((button, i) => button.setAttribute("aria-current", i === state.stage));
  buttons[state.stage].scrollIntoView({ block: "nearest" });
  textPane.set(state.rows);
  setPicture(page.kind === "graph" ? state.rows : []);
  const firstChange = state.rows.find((row) => row.change);
  if (firstChange) {
    textPane.reveal((row) => row === firstChange);
    revealInPicture(state.rows.find((row) => row.change && row.change !== "former" && row.box)?.key, false);
  }
  mark();
  search();
}

function goTo(stage, compares = state.compares) {
  if (state.key.startsWith("line ")) state.key = "";  // only nodes are the same in another stage
  Object.assign(state, { stage, compares });
  show();
  remember("pushState");
}

function remember(how) {
  const parts = { stage: state.stage, line: state.place < 0 ? "" : state.place, node: state.key, difference: state.compares ? 1 : "" };
  const hash = `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value !== ""))}`;
  if (hash === location.hash) return;
  if (how === "pushState") location.hash = hash;
  else location.replace(hash);
}

function recall() {
  const given = new URLSearchParams(location.hash.slice(1));
  const failure = data.stages.findLastIndex((stage) => stage.level === "failure");
  const opening = failure >= 0 ? failure : Math.max(0, data.stages.findLastIndex((stage) => stage.name === "optimize"));
  const stage = given.has("stage") && Number(given.get("stage")) in data.stages ? Number(given.get("stage")) : opening;
  const hottest = Object.keys(data.seconds).sort((a, b) => data.seconds[b] - data.seconds[a])[0];
  const first = given.has("stage") ? -1 : failure >= 0 ? shown(failure).rows[0].place : hottest ?? -1;
  const wanted = { stage, place: Number(given.get("line") ?? first), key: given.get("node") ?? "", compares: given.has("difference") };
  if (state.rows.length && Object.entries(wanted).every(([name, value]) => state[name] === value)) return;
  Object.assign(state, wanted);
  show();
}

function nextStage(by) {
  const listed = [...$("stages").children], next = listed[listed.indexOf(buttons[state.stage]) + by];
  if (!next) return;
  goTo(buttons.indexOf(next));
  if ($("stages").contains(document.activeElement)) next.focus();
}

// Up and down move through whatever has the focus.
function moveBy(by) {
  const focused = document.activeElement;
  if ($("stages").contains(focused)) return nextStage(by);
  if (focused === $("source")) {
    const places = sourcePane.rows.map((row) => row.place).filter((place) => place >= 0);
    const current = places.indexOf(state.place);
    return choose(places[current < 0 ? 0 : current + by] ?? state.place, "");
  }
  if (focused !== $("graph")) return step(state.rows, by);
  const items = picture.visible.filter((item) => item.kind !== "parameter");
  const current = items.indexOf(picture.standIn.get(state.key)), next = items[current < 0 ? 0 : current + by];
  if (!next) return;
  revealInPicture(next.key, false);
  Object.assign(state, { key: next.key, place: next.row?.place ?? state.place });
  mark("graph");
  remember("replaceState");
}

function foldChosen() {
  const item = picture.standIn.get(state.key);
  if (item?.arms) toggleFold(item);
}

const KEYS = {
  ArrowUp: () => moveBy(-1),
  ArrowDown: () => moveBy(1),
  ArrowLeft: () => nextStage(-1),
  ArrowRight: () => nextStage(1),
  n: () => nextMark(1),
  p: () => nextMark(-1),
  d: () => goTo(state.stage, !state.compares),
  f: fitAll,
  "+": () => zoomBy(1.25),
  "-": () => zoomBy(0.8),
  "/": () => $("search").focus(),
  Escape: () => choose(-1, ""),
};

// A bar sets a length of the page's grid, as it is dragged or by the arrow keys.
function makeDraggable(bar, name, pane, side) {
  const [axis, size, sign] = side === "top" ? ["clientY", "offsetHeight", -1] : ["clientX", "offsetWidth", 1];
  const resize = (length) => {
    document.body.style.setProperty(name, `${Math.max(60, Math.min(length, document.body[size] - 160))}px`);
    draw();
  };
  bar.onpointerdown = (down) => {
    const start = pane[size];
    down.preventDefault();
    bar.setPointerCapture(down.pointerId);
    bar.onpointermove = (event) => resize(start + sign * (event[axis] - down[axis]));
    bar.onpointerup = bar.onpointercancel = () => bar.onpointermove = null;
  };
  bar.onkeydown = (event) => {
    const by = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!by) return;
    event.stopPropagation();
    resize(pane[size] + 24 * sign * by);
  };
}

document.title = $("title").textContent = data.title;
let firstPass = null;  // an action ends after its passes, but is listed above them
const buttons = data.stages.map((stage, i) => {
  const flags = { [stage.level]: true, same: earlier(i) !== null && shown(earlier(i)) === shown(i) };
  const button = element("button", { class: classes(flags), title: stage.name });
  button.append(
    element("span", {}, stage.name),
    element("span", {}, stage.seconds === null ? "" : `${(stage.seconds * 1e3).toFixed(stage.seconds < 0.01 ? 1 : 0)} ms`),
    element("span", { title: "nodes" }, stage.nodes ?? ""),
  );
  button.onclick = () => goTo(i);
  $("stages").insertBefore(button, stage.level === "action" ? firstPass : null);
  firstPass = stage.level === "pass" ? firstPass ?? button : null;
  return button;
});
sourcePane.set(data.source.map((row) => totalSeconds ? { ...row, share: shareOf([row.place]) } : row));
listenToPicture((item) => choose(item.kind === "parameter" ? -1 : item.row.place, item.key, "graph"));
makeDraggable($("bar-stages"), "--stages", $("stages"), "right");
makeDraggable($("bar-picture"), "--picture", $("picture"), "right");
makeDraggable($("bar-origin"), "--origin", $("origin"), "top");
$("diff").onchange = () => goTo(state.stage, $("diff").checked);
$("zoom-in").onclick = KEYS["+"];
$("zoom-out").onclick = KEYS["-"];
$("fit").onclick = fitAll;
$("next").onclick = KEYS.n;
$("previous").onclick = KEYS.p;
$("search").oninput = () => search(0);
$("search").onkeydown = (event) => {
  event.stopPropagation();
  if (event.key === "Enter") search(event.shiftKey ? -1 : 1);
  if (event.key === "Escape") $("text").focus();
};
$("graph").onkeydown = (event) => event.key === "Enter" && foldChosen();
document.onkeydown = (event) => {
  if (!Object.hasOwn(KEYS, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
onresize = draw;
onhashchange = recall;
recall();
