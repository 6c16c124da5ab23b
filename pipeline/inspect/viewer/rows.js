// A pane of text, which draws only the rows in view.

const LINE = 18;

class Rows {
  // `flagsOf` gives a row's classes, and `onChoice` gets the row that was clicked.
  constructor(pane, flagsOf, onChoice) {
    Object.assign(this, { pane, flagsOf, rows: [] });
    pane.onscroll = () => this.draw();
    pane.onclick = ({ target }) => target.row && getSelection().isCollapsed && onChoice(target.row);
  }

  set(rows) {
    const widest = rows.reduce((most, { text }) => Math.max(most, text.length), 0);
    Object.assign(this.pane.firstChild.style, { height: `${rows.length * LINE}px`, width: `${widest + 14}ch` });
    this.rows = rows;
  }

  draw() {
    const first = Math.floor(this.pane.scrollTop / LINE);
    const visible = this.rows.slice(first, first + Math.ceil(this.pane.clientHeight / LINE) + 1);
    this.pane.firstChild.replaceChildren(...visible.map((row, offset) => {
      const flags = { row: true, [row.change]: row.change, found: isFound(row.text), ...this.flagsOf(row) };
      const made = element("div", { class: classes(flags), "data-number": row.number ?? "" }, row.text);
      made.style.top = `${(first + offset) * LINE}px`;
      if (row.share !== undefined) {
        made.dataset.share = percent(row.share);
        made.style.setProperty("--share", `${100 * row.share}%`);
      }
      return Object.assign(made, { row });
    }));
  }

  reveal(isWanted) {
    const { pane } = this, y = this.rows.findIndex(isWanted) * LINE;
    if (y < 0 || (y >= pane.scrollTop && y + LINE <= pane.scrollTop + pane.clientHeight)) return;
    pane.scrollTop = y - pane.clientHeight / 3;
  }
}
