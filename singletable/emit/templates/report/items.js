const ROWS_AT_ONCE = 150;
const CONTEXT_ROWS = 4;
const GUARD = -1;
const MARKS = { returned: "✓", discarded: "discarded", chosen: "●" };
const CHOICE = "#sample?";

function itemOf(data, index, position) {
  const [kind, ...pairs] = data.items[index.order[position]];
  const values = new Map();
  for (let at = 0; at < pairs.length; at += 2) values.set(pairs[at], pairs[at + 1]);
  return { kind, values };
}

function partitionsOf({ starts, order }) {
  return starts.map((start, number) => ({ start, end: starts[number + 1] ?? order.length }));
}

function partitionKey(data, index, position) {
  const { values } = itemOf(data, index, position);
  return index.partition.map((number) => values.get(number));
}

function partitionChoice(index, key) {
  return new URLSearchParams([...key.map((text) => ["partition", text]), ["of", index.name]]);
}

/** The table of one index's items. */
class ItemsTable {
  constructor(data) {
    this.data = data;
    this.expired = new Set(data.expired);
    this.table = document.getElementById("items");
    this.more = document.getElementById("more");
    this.more.addEventListener("click", () => {
      this.extend();
      if (this.more.hidden) this.table.parentElement.focus({ preventScroll: true });
    });
  }

  /** With fates, the partitions that have one come first. `rest` says what their other items are. */
  show(index, fates, rest = "not read") {
    this.rest = rest;
    this.index = index;
    this.fates = fates;
    this.shown = new Set(index.shown);
    const read = [];
    const unread = [];
    for (const partition of partitionsOf(index)) {
      let position = partition.start;
      while (fates && position < partition.end && !fates.has(position)) position++;
      (fates && position < partition.end ? read : unread).push(partition);
    }
    this.lines = [
      ...read.flatMap((partition) => this.linesOf(partition, true)),
      ...unread.flatMap((partition) => this.linesOf(partition, false)),
    ];
    this.drawn = 0;
    this.current = null;
    this.table.replaceChildren(this.heading());
    this.table.parentElement.scrollTop = 0;
    this.extend();
  }

  /** A line for each item. In a partition that is read, long stretches that were not asked for fold. */
  linesOf(partition, folding) {
    const lines = [];
    for (let start = partition.start, end = start; start < partition.end; start = end) {
      const fate = this.fates?.get(start);
      while (end < partition.end && this.fates?.get(end) === fate) end++;
      const head = start === partition.start ? 0 : CONTEXT_ROWS;
      const tail = end === partition.end && head ? 0 : CONTEXT_ROWS;
      const folded = end - start - head - tail;
      for (let position = start; position < end; position++) {
        if (folding && (!fate || fate === "discarded") && folded > CONTEXT_ROWS && position === start + head) {
          lines.push({ partition, folded, fate });
          position += folded - 1;
        } else {
          lines.push({ partition, position });
        }
      }
    }
    return lines;
  }

  heading() {
    const named = (label, numbers) =>
      [`${label} `, element("code", "", numbers.map((n) => this.data.attributes[n]).join(", "))];
    const { partition, sort } = this.index;
    const headings = [
      named("Partition key", partition),
      sort.length ? named("Sort key", sort) : ["No sort key"],
      ["Entity"],
      ["Attributes"],
    ].map((content) => Object.assign(element("th", "", ...content), { scope: "col" }));
    return element("thead", "", element("tr", "", ...headings));
  }

  extend() {
    for (const line of this.lines.slice(this.drawn, this.drawn + ROWS_AT_ONCE)) {
      const row = line.folded ? this.foldedRow(line) : this.itemRow(line.position);
      if (this.current?.partition === line.partition) {
        this.current.cell.rowSpan += 1;
      } else {
        const cell = this.partitionCell(line.partition);
        row.prepend(cell);
        this.current = { partition: line.partition, cell, body: this.table.createTBody() };
      }
      this.current.body.append(row);
      this.drawn += 1;
    }
    this.more.hidden = this.drawn === this.lines.length;
    this.more.textContent = `Show more (${counted(this.lines.length - this.drawn, "row")} left)`;
  }

  itemAt(position) {
    const { kind, values } = itemOf(this.data, this.index, position);
    const key = (numbers) => element("code", "", numbers.map((n) => values.get(n)).join(", "));
    return { kind, values, key };
  }

  partitionCell({ start, end }) {
    const choice = partitionChoice(this.index, partitionKey(this.data, this.index, start));
    const key = element("a", "", this.itemAt(start).key(this.index.partition));
    key.href = `${CHOICE}${choice}`;
    const size = element("div", "note", counted(end - start, "item"));
    return Object.assign(element("th", "", element("div", "", key, size)), { scope: "rowgroup" });
  }

  foldedRow({ folded, fate }) {
    const cell = element("td", "note", `⋯ ${counted(folded, "item")} ${fate ?? this.rest}`);
    return element("tr", fate, Object.assign(cell, { colSpan: 3 }));
  }

  itemRow(position) {
    const { kind, values, key } = this.itemAt(position);
    const fate = this.fates?.get(position);
    const badge = kind < 0
      ? element("span", "badge other", kind === GUARD ? this.data.derived : "not in the model")
      : element("span", `badge hue-${kind % 10}`, this.data.entities[kind]);
    const mark = fate ? [element("span", "fate", MARKS[fate])] : [];
    if (fate && fate !== "discarded") {
      mark[0].setAttribute("role", "img");
      mark[0].setAttribute("aria-label", fate);
    }
    if (this.expired.has(this.index.order[position])) mark.push(element("span", "expired", "expired"));
    // The table's keys come last, after the fields.
    const isKey = (number) => Number(number < this.data.keyAttributes);
    const pairs = [...values]
      .filter(([number]) => this.shown.has(number))
      .sort(([first], [second]) => isKey(first) - isKey(second))
      .map(([number, text]) =>
        element("div", "", element("dt", "", this.data.attributes[number]), element("dd", "", text)));
    return element(
      "tr",
      fate ?? (this.fates ? "unread" : ""),
      element("td", "sort", ...mark, key(this.index.sort)),
      element("td", "kind", badge),
      element("td", "", element("dl", "", ...pairs)),
    );
  }
}
