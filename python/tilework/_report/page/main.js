// The summary, and the wiring between the views.

const total = (items, figure) => items.reduce((sum, item) => sum + figure(item), 0);

function figure(title, value, note, { onclick, share } = {}) {
  const parts = [element("span", "", title), element("strong", "", value), element("span", "", note)];
  const made = element(onclick ? "button" : "div", "panel", ...parts);
  made.onclick = onclick;
  if (share !== undefined) {
    made.append(element("div", "meter", element("div")));
    made.querySelector(".meter div").style.width = `${100 * share}%`;
  }
  return made;
}

/** The chips of one mesh work at the same time, so the slowest of them counts. */
function cardTime(ops) {
  const ofChips = new Map();
  for (const { chip, roofline_ns } of ops) ofChips.set(chip, (ofChips.get(chip) ?? 0) + roofline_ns);
  const ofMeshes = new Map();
  for (const [chip, time] of ofChips) {
    const mesh = chip.name.match(/^chip \d+ of (mesh \d+)$/)?.[1] ?? chip;
    ofMeshes.set(mesh, Math.max(ofMeshes.get(mesh) ?? 0, time));
  }
  return total([...ofMeshes.values()], (time) => time);
}

class Report {
  constructor() {
    Object.assign(this, readRecording());
    const chooseRow = ({ position }) => position !== undefined && this.choose(position);
    this.tables = {
      ops: opTable(this.ops, chooseRow),
      chips: chipTable(this.chips, chooseRow),
      padding: paddingTable(this.chips, chooseRow),
      avoidable: avoidableTable(this.findings, chooseRow),
    };
    this.opRows = this.tables.ops.rows;
    this.showTitle();
    this.showFigures();
    for (const tab of byId("tabs").children) {
      tab.onclick = () => this.openTab(tab.getAttribute("aria-controls"));
    }
    byId("filter").oninput = () => this.openTab(this.tab);
    this.openTab("ops");
    if (!this.ops.length) {
      for (const id of ["maps", "inspector"]) byId(id).hidden = true;
      byId("timeline").parentElement.hidden = true;
      return;
    }

    this.timeline = new Timeline(this.ops, (position) => this.choose(position));
    this.memory = new MemoryView();
    this.choose(this.showFailure() ?? positionOfLargest(this.ops, "l1"));
    const redraw = () => this.choose(this.position);
    addEventListener("resize", redraw);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  choose(position) {
    this.position = position;
    inspect(this.ops[position], position);
    this.timeline.show(position);
    this.memory.show(this.ops[position]);
    this.tables.ops.show(this.opRows[position]);
  }

  openTab(name) {
    this.tab = name;
    for (const tab of byId("tabs").children) {
      const id = tab.getAttribute("aria-controls");
      tab.ariaSelected = String(id === name);
      byId(id).hidden = id !== name;
    }
    const table = this.tables[name];
    table.filter(byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean));
    table.show(table.chosen);
  }

  showTitle() {
    const models = [...new Set(this.chips.filter((chip) => chip.is_plan).map(({ name }) => name))];
    const script = this.ops.findLast((op) => op.site.place)?.site.shortPlace.replace(/:\d+$/, "");
    const name = models.slice(0, 3).join(", ") || script || "Recording";
    const cards = this.chips.map(({ card }) =>
      card.has_limits ? `${card.name}, ${card.grid.join(" × ")} cores` : "a card without limits",
    );
    document.title = `${name} · Tilework report`;
    byId("title").textContent = name;
    const facts = ["Tilework report", ...new Set(cards), plural(this.ops.length, "op")];
    byId("subtitle").textContent = facts.join(" · ");
  }

  /** Gives the position of the first op that failed, if one did. */
  showFailure() {
    const failed = this.ops.filter((op) => op.failure);
    if (!failed.length) return undefined;
    const [{ site, failure, position }] = failed;
    const others = failed.length > 1 ? ` (and ${plural(failed.length - 1, "more op")})` : "";
    byId("failure").textContent = `${site.name} failed at ${site.place}${others}. ${failure.split("\n")[0]}`;
    byId("failure").hidden = false;
    byId("failure").onclick = () => this.choose(position);
    return position;
  }

  peakFigure(title, memory, sizeOf) {
    const peak = `${memory}_peak`;
    const chip = this.chips[positionOfLargest(this.chips, peak)];
    const onclick = () => this.ops.length && this.choose(positionOfLargest(this.ops, memory));
    if (!chip?.card.has_limits) return figure(title, bytes(chip?.[peak] ?? 0), "", { onclick });
    const share = chip[peak] / sizeOf(chip.card);
    const note = `${percent(share)} of ${bytes(sizeOf(chip.card))}`;
    return figure(title, bytes(chip[peak]), note, { onclick, share });
  }

  showFigures() {
    const { ops } = this;
    const atPeak = ops.length ? liveBuffers(ops[positionOfLargest(ops, "dram")], "DRAM") : [];
    const taken = total(atPeak, (buffer) => buffer.taken);
    const padding = taken - total(atPeak, ({ spec }) => spec.value_bytes);
    const [up, down] = [total(ops, (op) => op.uploaded), total(ops, (op) => op.downloaded)];
    const moved = total(ops, (op) => op.received);
    const opens = (name) => ({
      onclick: () => {
        this.openTab(name);
        byId(name).scrollIntoView({ block: "nearest" });
      },
    });
    byId("figures").append(
      this.peakFigure("DRAM peak", "dram", (card) => card.dram_size),
      this.peakFigure("L1 peak on one core", "l1", (card) => card.l1_end - card.l1_base),
      figure("Time on the card", `≥ ${duration(cardTime(ops))}`,
        `a lower bound; ${flops(total(ops, (op) => op.flops))}`),
      figure("Host transfers", bytes(up + down), `${bytes(up)} in, ${bytes(down)} out`),
      ...(moved ? [figure("Between chips", bytes(moved), `over ${plural(this.chips.length, "chip")}`, opens("chips"))] : []),
      figure("Padding", bytes(padding), `${percent(padding / (taken || 1))} of DRAM at its peak`, opens("padding")),
      figure("Avoidable work", plural(this.findings.length, "finding"),
        bytes(total(this.findings, (finding) => finding.bytes)), opens("avoidable")),
    );
  }
}

new Report();
