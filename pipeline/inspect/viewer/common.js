"use strict";
// What the other scripts share. The user's text goes in through `textContent` alone.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const documents = data.documents.map(({ kind, rows }) => ({ kind, rows: rows.map((n) => data.rows[n]) }));

// `key` is that of the chosen row, and `place` the marked line of source. The address holds the
// first four.
const state = { stage: 0, place: -1, key: "", compares: false, query: "", rows: [] };

function element(tag, attributes, text) {
  const isShape = ["g", "path", "rect", "text", "title"].includes(tag);
  const made = isShape
    ? document.createElementNS($("canvas").namespaceURI, tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  if (text !== undefined) made.textContent = text;
  return made;
}

const classes = (flags) => Object.keys(flags).filter((name) => flags[name]).join(" ");
const shown = (stage = state.stage) => documents[data.stages[stage].document];
const isFound = (text) => state.query !== "" && text.toLowerCase().includes(state.query);
const isMarked = (place) => place >= 0 && place === state.place;
// Below the graph, a line that was fused into others stands for their code too.
const isMade = (place) => isMarked(place) ||
  (shown().kind !== "graph" && (data.fused[state.place] ?? []).includes(place));

const totalSeconds = Object.values(data.seconds).reduce((sum, own) => sum + own, 0);
const shareOf = (places) =>
  totalSeconds && places.reduce((sum, place) => sum + (data.seconds[place] ?? 0), 0) / totalSeconds;
const percent = (share) => share >= 0.005 ? `${Math.round(100 * share)}%` : "";
const duration = (seconds) =>
  seconds >= 1 ? `${seconds.toFixed(2)} s`
    : seconds >= 1e-4 ? `${(seconds * 1e3).toFixed(1)} ms` : `${(seconds * 1e6).toFixed(0)} µs`;
