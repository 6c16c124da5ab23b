// Compares two documents. The result has the rows of the later one, and among them, marked
// `removed` or `former`, those of the earlier one that are gone or have changed.

const MAX_CELLS = 6e7;

// A pass is compared with the stage before it, and an action with what its first pass was given.
function earlier(stage) {
  const skipsPasses = data.stages[stage].level !== "pass";
  for (let i = stage - 1; i >= 0; i--) {
    if (skipsPasses && data.stages[i].level === "pass") continue;
    if (shown(i).kind === shown(stage).kind) return i;
  }
  return null;
}

// What is left of a line without its remark. A quoted string may hold the sign that starts one.
const codeOf = (text) => text.replace(/('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")|\s+# .*/g, "$1").trim();
const plainRows = (page) => page.rows.map((row, i) => ({ key: `line ${i}`, ...row, number: i + 1 }));
const gone = (row, change) => ({ ...row, key: `${change} ${row.key}`, number: "−", change, was: row.key });

function difference(before, now) {
  return (now.kind === "graph" ? byIdentity : byText)(plainRows(before), plainRows(now));
}

function byIdentity(before, now) {
  const position = new Map(before.map((row, i) => [row.key, i]));
  const present = new Set(now.map((row) => row.key));
  const inOrder = longestRise(now.filter((row) => position.has(row.key)).map((row) => position.get(row.key)));
  const following = new Map([["", []]]);  // each row that stays, and those after it that are gone
  let anchor = "";
  before.forEach((row, i) => {
    if (!present.has(row.key)) following.get(anchor).push(gone(row, "removed"));
    else if (inOrder.has(i)) following.set(anchor = row.key, []);
  });
  return following.get("").concat(now.flatMap((row) => {
    const old = before[position.get(row.key)], after = following.get(row.key) ?? [];
    if (!old) return [{ ...row, number: "+", change: "added" }];
    if (codeOf(old.text) !== codeOf(row.text)) {
      return [gone(old, "former"), { ...row, number: "~", change: "changed" }, ...after];
    }
    return [following.has(row.key) ? row : { ...row, number: "↕", change: "moved" }, ...after];
  }));
}

// The members of a longest increasing subsequence.
function longestRise(numbers) {
  const ends = [];
  for (const number of numbers) {
    let low = 0, high = ends.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (ends[middle].number < number) low = middle + 1;
      else high = middle;
    }
    ends[low] = { number, previous: ends[low - 1] };
  }
  const found = new Set();
  for (let link = ends.at(-1); link; link = link.previous) found.add(link.number);
  return found;
}

// Below the graph, values have no identity, and their numbers take no part in the comparison.
function byText(before, now) {
  const ids = new Map();
  const identify = (row) => {
    const key = codeOf(row.text).replace(/\b([a-z]+)\d+\b/g, (word, stem) => "fiu".includes(stem) ? word : stem);
    if (!ids.has(key)) ids.set(key, ids.size);
    return ids.get(key);
  };
  const a = before.map(identify), b = now.map(identify);
  let start = 0, n = a.length, m = b.length;
  while (start < n && start < m && a[start] === b[start]) start++;
  while (n > start && m > start && a[n - 1] === b[m - 1]) n--, m--;
  const width = m - start + 1, cells = (n - start + 1) * width;
  const common = new Uint16Array(cells > MAX_CELLS ? 0 : cells);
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
      rows.push(now[j++]), i++;
    } else if (i < n && (j >= m || !(common[at(i + 1, j)] < common[at(i, j + 1)]))) {
      rows.push(gone(before[i++], "removed"));
    } else {
      rows.push({ ...now[j++], number: "+", change: "added" });
    }
  }
  return rows;
}
