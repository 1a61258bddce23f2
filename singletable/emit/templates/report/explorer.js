/** The positions in runs such as [start, end, start, end]. */
function positionsIn(runs) {
  const positions = new Set();
  for (let at = 0; at < runs.length; at += 2) {
    for (let position = runs[at]; position < runs[at + 1]; position++) positions.add(position);
  }
  return positions;
}

/** "returned" or "discarded" for each position that all of these outcomes read. */
function fatesOf(outcomes) {
  const [first, ...others] = outcomes.map(([read]) => positionsIn(read));
  const discarded = outcomes.map(([, runs]) => positionsIn(runs));
  const fates = new Map();
  for (const position of first) {
    if (others.every((read) => read.has(position))) {
      fates.set(position, discarded.some((each) => each.has(position)) ? "discarded" : "returned");
    }
  }
  return fates;
}

/**
 * The controls above the table. A choice is a URLSearchParams, of names and values rather than
 * positions, so that a link outlives a change to the design or the sample.
 */
class Explorer {
  constructor(data) {
    this.data = data;
    this.table = new ItemsTable(data);
    this.panel = document.getElementById("explorer");
    this.patterns = document.getElementById("pattern");
    this.radios = [...document.querySelectorAll("#index-switch input")];
    this.patterns.addEventListener("change", () => {
      const pattern = data.patterns[this.patterns.value];
      this.choose(new URLSearchParams(pattern ? { pattern: pattern.name } : { index: this.index.name }));
    });
    this.radios.forEach((radio, number) =>
      radio.addEventListener("change", () => this.change("index", data.indexes[number].name)));
    this.panel.hidden = false;
    addEventListener("popstate", () => this.follow());
    // A link to the present address makes no new entry, and so looks like a return.
    addEventListener("click", ({ target }) => {
      if (target.closest(".try")?.href === location.href) this.arrive();
    });
    this.follow();
  }

  /** Each entry of the history keeps its choice, even one whose fragment names another section. */
  follow() {
    const linked = location.hash.startsWith(CHOICE);
    const visited = typeof history.state === "string";
    if (linked || visited || !this.choice) {
      const text = linked ? location.hash.slice(CHOICE.length) : visited ? history.state : "";
      const wanted = new URLSearchParams(text);
      this.show(wanted);
      this.reportMissing(wanted);
    }
    // On a return to an entry, the browser puts the window back where it was.
    if (linked && !visited) this.arrive();
    const completed = location.hash === "#sample" && this.choice.size;
    history.replaceState(`${this.choice}`, "", completed ? `${CHOICE}${this.choice}` : null);
  }

  /** A link to a choice names no element, so the browser moves neither the window nor the focus. */
  arrive() {
    this.panel.scrollIntoView();
    this.panel.focus({ preventScroll: true });
  }

  choose(wanted) {
    this.show(wanted);
    history.pushState(`${this.choice}`, "", this.choice.size ? `${CHOICE}${this.choice}` : "#sample");
  }

  /** Without text, the name leaves the choice. */
  change(name, text) {
    const wanted = new URLSearchParams(this.choice);
    if (text === undefined) wanted.delete(name);
    else wanted.set(name, text);
    this.choose(wanted);
  }

  /** Shows as much of a choice as this page has, and keeps that as `this.choice`. */
  show(wanted) {
    const pattern = this.data.patterns.find(({ name }) => name === wanted.get("pattern"));
    this.choice = new URLSearchParams();
    this.offerFields(pattern);
    const found = pattern ? this.runPattern(pattern, wanted) : this.findPartition(wanted);
    const home = found?.index ?? this.data.indexes[0];
    const index = (this.index = this.indexNamed(wanted.get("index")) ?? home);
    if (index !== home) this.choice.set("index", index.name);
    this.radios[this.data.indexes.indexOf(index)].checked = true;
    for (const select of this.panel.querySelectorAll("select")) {
      select.previousElementSibling.textContent = select.selectedOptions[0]?.text;
    }
    if (!found) {
      this.table.show(index, null);
      const size = `${counted(index.order.length, "item")} in ${counted(index.starts.length, "partition")}`;
      this.report(element("span", "", element("b", "", index.name), ` holds ${size}`));
    } else if (index === home) {
      this.table.show(index, found.fates);
      this.report(...found.words);
    } else {
      this.showElsewhere(found);
    }
  }

  indexNamed(wanted) {
    return this.data.indexes.find(({ name }) => name === wanted);
  }

  /** Marks the same items in an index other than the one in which they were found. */
  showElsewhere({ index: home, fates, words }) {
    const kept = [...fates].filter(([, fate]) => fate !== "discarded");
    const byItem = new Map(kept.map(([position, fate]) => [home.order[position], fate]));
    const here = new Map();
    this.index.order.forEach((item, position) => {
      if (byItem.has(item)) here.set(position, byItem.get(item));
    });
    this.table.show(this.index, here, "not marked");
    const held = `${this.index.name} holds ${here.size} of the ${counted(kept.length, "item")}`;
    const note = element("span", "elsewhere", `${held} found in ${home.name}.`);
    this.report(...words, ...(kept.length ? [note] : []));
  }

  findPartition(wanted) {
    const index = this.indexNamed(wanted.get("of"));
    const key = wanted.getAll("partition");
    const partition = index && partitionsOf(index).find(({ start }) =>
      JSON.stringify(partitionKey(this.data, index, start)) === JSON.stringify(key));
    if (!partition) return null;
    this.choice = partitionChoice(index, key);
    const positions = [...positionsIn([partition.start, partition.end])];
    const clear = Object.assign(element("button", "", "Clear"), { type: "button" });
    clear.addEventListener("click", () => {
      this.choose(new URLSearchParams({ index: this.index.name }));
      this.panel.focus({ preventScroll: true });
    });
    const size = element("b", "", `${counted(positions.length, "item")} in partition`);
    return {
      index,
      fates: new Map(positions.map((position) => [position, "chosen"])),
      words: [size, element("code", "", key.join(", ")), clear],
    };
  }

  /** A call is [arguments, outcome, [[bound, from it, up to it]]]. */
  runPattern(pattern, wanted) {
    this.choice.set("pattern", pattern.name);
    const index = this.data.indexes[pattern.index];
    const nothing = (className, text) =>
      ({ index, fates: new Map(), words: [element("b", className, text)] });
    if (!pattern.calls.length) return nothing("", "The sample has no item for this pattern");
    // Each argument offers what the ones before it leave.
    let left = pattern.calls;
    pattern.by.forEach((name, number) => {
      const texts = [...new Set(left.map(([values]) => values[number]))];
      const text = texts[this.offer(`by.${name}`, texts, wanted, 0)];
      left = left.filter(([values]) => values[number] === text);
    });
    const [, whole, bounds] = left[0];
    const outcomes = pattern.range ? this.boundedOutcomes(whole, bounds, wanted) : [whole];
    if (!outcomes) return nothing("discards", "A range needs its lower bound first");
    const fates = fatesOf(outcomes);
    const returned = [...fates.values()].filter((fate) => fate === "returned").length;
    const discarded = fates.size - returned;
    const words = [element("b", "returns", `Returns ${counted(returned, "item")}`)];
    if (discarded) {
      words.push(element("b", "discards", `Reads and discards ${counted(discarded, "item")}`));
    }
    if (pattern.one && returned > 1) words.push(element("b", "discards", "Raises MultipleFound"));
    return { index, fates, words: [...words, element("code", "", pattern.condition)] };
  }

  boundedOutcomes(whole, bounds, wanted) {
    const open = whole ? [undefined] : [];
    const texts = [...open, ...bounds.map(([text]) => text)];
    const from = this.offer("from", texts, wanted, 0);
    const to = this.offer("to", texts, wanted, whole ? 0 : texts.length - 1);
    const [lower, upper] = [from, to].map((place) => bounds[place - open.length]);
    if (upper && from > to) return null;
    return lower || upper ? [lower?.[1], upper?.[2]].filter(Boolean) : [whole];
  }

  /** The fields stay while their pattern does, so that the one in use keeps the focus. */
  offerFields(pattern) {
    this.patterns.value = pattern ? this.data.patterns.indexOf(pattern) : "";
    if (this.pattern === pattern) return;
    this.pattern = pattern;
    this.fields = new Map();
    const labels = pattern?.calls.length ? pattern.by.map((name) => [`by.${name}`, name]) : [];
    if (pattern?.calls.length && pattern.range) {
      labels.push(["from", `${pattern.range} from`], ["to", `${pattern.range} to`]);
    }
    document.getElementById("arguments").replaceChildren(...labels.map(([name, text], number) => {
      const select = Object.assign(element("select"), { id: `argument-${number}` });
      const field = { select, texts: [] };
      this.fields.set(name, field);
      select.addEventListener("change", () => this.change(name, field.texts[select.selectedIndex]));
      const label = Object.assign(element("label", "", text), { htmlFor: select.id });
      const copy = element("span");
      copy.setAttribute("aria-hidden", "true");
      return element("div", "field", label, element("div", "select", copy, select));
    }));
  }

  /** Selects the wanted text, or else the one at `usual`, and gives its place. */
  offer(name, texts, wanted, usual) {
    const field = this.fields.get(name);
    if (JSON.stringify(field.texts) !== JSON.stringify(texts)) {
      field.texts = texts;
      field.select.replaceChildren();
      for (const text of texts) field.select.append(new Option(text ?? "any"));
    }
    const place = texts.includes(wanted.get(name)) ? texts.indexOf(wanted.get(name)) : usual;
    field.select.selectedIndex = place;
    if (texts[place] !== undefined) this.choice.set(name, texts[place]);
    return place;
  }

  /** Otherwise the reader of a stale link would take another answer for the one that was sent. */
  reportMissing(wanted) {
    const isShown = ([name, text]) =>
      name === "index" ? text === this.index.name : this.choice.getAll(name).includes(text);
    if ([...wanted].every(isShown)) return;
    const text = "The link asks for something that this page does not have. That part is ignored.";
    document.getElementById("outcome").append(element("span", "stale", text));
  }

  report(...parts) {
    document.getElementById("outcome").replaceChildren(...parts);
  }
}

const sample = document.getElementById("sample-json");
if (sample) new Explorer(JSON.parse(sample.textContent));
