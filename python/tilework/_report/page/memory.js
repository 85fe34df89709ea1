// Where the buffers lie at the chosen op: by address in one bank, and by core.

// A card without limits has its L1 buffers at the far end of a vast range.
const WIDEST_UNLIMITED_HOLE = 256 * 1024;

function blockOfBuffer(buffer, op) {
  const { spec, site, address } = buffer;
  const text = `${spec.text}, ${spec.memory}, ${spec.sharding}\nfrom ${site.name} ${site.place}`;
  return { address, size: spec.bank_bytes, role: roleOf(buffer, op), text };
}

/** Adds the holes between blocks, and up to `end`. */
function withHoles(blocks, end) {
  const all = [];
  let reached = 0;
  for (const block of [...blocks.sort((a, b) => a.address - b.address), { address: end }]) {
    if (block.address > reached) {
      all.push({ address: reached, size: block.address - reached, role: "sunken", text: "free" });
    }
    if (block.size) all.push(block);
    reached = Math.max(reached, block.address + (block.size ?? 0));
  }
  return all;
}

class AddressMap {
  constructor(name) {
    this.canvas = byId(`${name}-map`);
    this.caption = byId(`${name}-caption`);
    this.blocks = [];
    addTooltip(this.canvas, ({ offsetX }) => {
      const block = this.blocks.findLast(({ x }) => x <= offsetX);
      return block && `${block.text}\n${bytes(block.size)} of each bank at address ${block.address}`;
    });
  }

  draw(blocks, end, card) {
    const { context, width, height } = beginDrawing(this.canvas);
    const shown = ({ size, role }) =>
      role === "sunken" && !card.has_limits ? Math.min(size, WIDEST_UNLIMITED_HOLE) : size;
    this.blocks = withHoles(blocks, end);
    const scale = width / this.blocks.reduce((sum, block) => sum + shown(block), 0);
    let x = 0;
    for (const block of this.blocks) {
      Object.assign(block, { x, width: shown(block) * scale });
      x += block.width;
    }
    // The op's own buffers go last and get two pixels, so that none is lost among large ones.
    for (const role of ["sunken", "firmware", "tensor", "circular", "temporary", "input", "output"]) {
      context.fillStyle = color(role);
      const least = role === "sunken" || role === "tensor" ? 0 : 2;
      for (const block of this.blocks.filter((each) => each.role === role)) {
        const drawn = Math.max(block.width - (block.width > 3 ? 1 : 0), least);
        context.fillRect(Math.min(block.x, width - drawn), 0, drawn, height - 16);
      }
    }
    context.fillStyle = color("muted");
    for (const share of card.has_limits ? [0, 0.25, 0.5, 0.75, 1] : []) {
      context.textAlign = share === 0 ? "left" : share === 1 ? "right" : "center";
      context.fillText(bytes(Math.round(share * end)), share * width, height - 3);
    }
  }

  describe(title, text) {
    this.caption.replaceChildren(element("b", "", title), ` ${text}`);
  }
}

function circularBlocks({ running, chip }) {
  if (!running) return [];
  let address = chip.card.l1_base;
  return (running.is_estimate ? [["an estimate", running.size]] : running.parts).map(([name, size]) => {
    address += size;
    return { address: address - size, size, role: "circular", text: `circular buffers: ${name}` };
  });
}

const covers = (ranges, x, y) =>
  ranges.some(([left, top, right, bottom]) => left <= x && x <= right && top <= y && y <= bottom);

class MemoryView {
  constructor() {
    this.l1 = new AddressMap("l1");
    this.dram = new AddressMap("dram");
    addTooltip(byId("cores"), ({ target }) => target.closest(".core")?.ariaLabel);
  }

  show(op) {
    const inL1 = liveBuffers(op, "L1");
    this.showL1(op, inL1);
    this.showDram(op);
    this.showCores(op, inL1);
  }

  showL1(op, buffers) {
    const { card } = op.chip;
    const firmware = { address: 0, size: card.l1_base, role: "firmware", text: "firmware" };
    const blocks = [firmware, ...circularBlocks(op), ...buffers.map((b) => blockOfBuffer(b, op))];
    this.l1.draw(blocks, card.l1_end, card);
    const [start, size] = card.ranges.L1;
    const holes = this.l1.blocks
      .filter(({ role }) => role === "sunken")
      .map((hole) => Math.min(hole.size, start + size - hole.address));
    const room = card.has_limits ? `; the largest hole is ${bytes(Math.max(0, ...holes))}` : "";
    this.l1.describe("L1", `of one core, at its fullest in this op: ${plural(buffers.length, "buffer")}${room}`);
  }

  showDram(op) {
    const { chip } = op;
    chip.dramReach ??= chip.buffers
      .filter(({ spec }) => spec.memory === "DRAM")
      .reduce((most, { address, spec }) => Math.max(most, address + spec.bank_bytes), 1024);
    const buffers = liveBuffers(op, "DRAM");
    this.dram.draw(buffers.map((b) => blockOfBuffer(b, op)), chip.dramReach, chip.card);
    this.dram.describe(
      "DRAM",
      `of one of ${chip.card.dram_banks} banks, as far as the run reaches: ${plural(buffers.length, "buffer")}`,
    );
  }

  showCores(op, buffers) {
    const { grid, l1_base, l1_end, has_limits } = op.chip.card;
    const full = has_limits ? l1_end - l1_base : Math.max(1, op.chip.l1_peak);
    const cells = [];
    let busy = 0;
    for (let core = 0; core < grid[0] * grid[1]; core++) {
      const [x, y] = [core % grid[0], Math.floor(core / grid[0])];
      const { size = 0, is_estimate, cores = [] } = op.running ?? {};
      const held = { circular: is_estimate || covers(cores, x, y) ? size : 0 };
      Object.assign(held, { input: 0, temporary: 0, output: 0, tensor: 0 });
      for (const buffer of buffers) {
        held[roleOf(buffer, op)] += buffer.spec.core_pages[core] * buffer.spec.page_size;
      }
      const cell = element("div", "core");
      for (const [role, size] of Object.entries(held).filter(([, size]) => size > 0)) {
        const bar = element("div", role === "circular" && is_estimate ? "circular estimate" : role);
        bar.style.width = `max(1px, ${(100 * size) / full}%)`;
        cell.append(bar);
      }
      const tensors = held.input + held.temporary + held.output + held.tensor;
      cell.ariaLabel = `Core (${x}, ${y})\ntensors ${bytes(tensors)}, circular buffers ${bytes(held.circular)}`;
      busy += held.input + held.temporary + held.output + held.circular > 0;
      cells.push(cell);
    }
    byId("cores").style.gridTemplateColumns = `repeat(${grid[0]}, 1fr)`;
    byId("cores").replaceChildren(...cells);
    byId("cores-caption").textContent = op.running?.is_estimate
      ? "L1 of each, estimated"
      : `L1 of each; ${busy} of ${cells.length} in use`;
  }
}
