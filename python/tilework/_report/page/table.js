// A table that sorts and filters, and keeps only its visible rows in the page.

// Browsers cap the height of an element, so in a longer table the scroll bar moves faster.
const TALLEST_TABLE = 4e6;

class Table {
  /**
   * A column has a title, a width, a style, `text(row)` and perhaps `key(row)`, a number to sort by.
   * A row has an `op`. `words(row)` is what the filter searches.
   */
  constructor(id, { columns, rows, words, choose, empty, rowHeight = 26 }) {
    Object.assign(this, { columns, words, choose, empty, rowHeight });
    Object.assign(this, { sorted: rows, rows, terms: [], order: null, chosen: null });
    this.window = element("div", "window");
    this.spacer = element("div");
    this.scroller = element("div", "scroller", this.window, this.spacer);
    this.scroller.tabIndex = 0;
    this.scroller.onscroll = () => this.draw();
    this.scroller.onkeydown = (event) => this.step(event);
    this.titles = columns.map((column) => {
      const title = element("button", column.style === "number" ? "number" : "", column.title);
      title.title = column.help ?? "";
      title.onclick = () => this.sortBy(column, title);
      return title;
    });
    const root = byId(id);
    root.style.setProperty("--columns", columns.map(({ width }) => width).join(" "));
    root.style.setProperty("--row-height", `${rowHeight}px`);
    root.append(element("div", "row titles", ...this.titles), this.scroller);
  }

  /** Numbers start with the largest, and text with the first. */
  sortBy(column, title) {
    const isDescending = title.ariaSort ? title.ariaSort === "ascending" : Boolean(column.key);
    for (const other of this.titles) other.ariaSort = null;
    title.ariaSort = isDescending ? "descending" : "ascending";
    const sign = isDescending ? -1 : 1;
    const keyed = this.sorted.map((row) => [(column.key ?? column.text)(row), row]);
    keyed.sort(([a], [b]) => (a < b ? -sign : a > b ? sign : 0));
    this.sorted = keyed.map(([, row]) => row);
    this.filter(this.terms);
  }

  filter(terms) {
    this.terms = terms;
    this.rows = this.sorted.filter((row) =>
      terms.every((term) => (row.words ??= this.words(row).toLowerCase()).includes(term)),
    );
    this.scroller.scrollTop = 0;
    this.draw();
  }

  step(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move || !this.rows.length) return;
    event.preventDefault();
    this.pick(this.rows[clamp(this.rows.indexOf(this.chosen) + move, 0, this.rows.length - 1)]);
  }

  pick(row) {
    this.show(row);
    this.choose(row);
  }

  get visibleCount() {
    return Math.floor(this.scroller.clientHeight / this.rowHeight);
  }

  get pixelsPerRow() {
    return Math.min(this.rowHeight, TALLEST_TABLE / this.rows.length);
  }

  get firstVisible() {
    return Math.round(this.scroller.scrollTop / this.pixelsPerRow);
  }

  /** Marks a row, and scrolls to it if it is out of sight. */
  show(row) {
    this.chosen = row;
    this.fitSpacer();
    const index = this.rows.indexOf(row);
    if (index >= 0 && (index < this.firstVisible || index >= this.firstVisible + this.visibleCount)) {
      this.scroller.scrollTop = (index - (this.visibleCount >> 1)) * this.pixelsPerRow;
    }
    this.draw();
  }

  fitSpacer() {
    const hidden = Math.max(0, this.rows.length - this.visibleCount);
    this.spacer.style.height = `${hidden * this.pixelsPerRow}px`;
  }

  draw() {
    this.fitSpacer();
    const visible = this.rows.slice(this.firstVisible, this.firstVisible + this.visibleCount + 1);
    this.window.replaceChildren(...visible.map((row) => this.rowElement(row)));
    if (!visible.length) {
      this.window.append(element("p", "empty", this.sorted.length ? "Nothing matches." : this.empty));
    }
  }

  rowElement(row) {
    const cells = this.columns.map(({ style, text }) => {
      const cell = element("div", style, text(row));
      if (style !== "number") cell.title = cell.textContent;
      return cell;
    });
    const made = element("div", row.op?.failure ? "row failed" : "row", ...cells);
    made.ariaSelected = String(row === this.chosen);
    made.onclick = () => this.pick(row);
    return made;
  }
}
