// The data that html.py writes, as objects. The calls of a compiled model share their ops.

const ON_HOST = -1;

function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, index) => {
    const row = { index };
    for (const name of names) row[name] = columns[name][index];
    return row;
  });
}

function readSite([name, fileNumber, line, args], files) {
  const [file, lines] = files[fileNumber];
  const place = file ? `${file}:${line}` : "";
  return { name, line, lines, args, place, shortPlace: place.split("/").at(-1) };
}

function readSpec(spec) {
  const layout = spec.layout === "TILE" ? "tiles" : "rows";
  const sharding = spec.memory_layout.toLowerCase().replace("_", " ");
  return { ...spec, sharding, text: `${spec.dtype} [${spec.shape.join(", ")}] ${layout}` };
}

function readChip(chip, { sites, specs, programs, texts }) {
  const cores = chip.card.grid[0] * chip.card.grid[1];
  chip.buffers = rowsOf(chip.buffers);
  for (const buffer of chip.buffers) {
    const spec = (buffer.spec = specs[buffer.spec]);
    buffer.site = sites[buffer.site];
    buffer.taken = spec.bank_bytes * (spec.memory.startsWith("L1") ? cores : chip.card.dram_banks);
    if (buffer.died < 0) buffer.died = Infinity;
  }
  const readTensor = ([spec, buffer]) => ({
    spec: specs[spec],
    buffer: chip.buffers[buffer],
    memory: buffer === ON_HOST ? "host" : specs[spec].memory,
  });
  chip.ops = rowsOf(chip.ops);
  for (const op of chip.ops) {
    op.chip = chip;
    op.site = sites[op.site];
    op.inputs = op.inputs.map(readTensor);
    op.outputs = op.outputs.map(readTensor);
    op.programs = op.programs.map((number) => programs[number]);
    op.running = programs[op.running];
    op.failure = texts[op.failure];
    op.warning = texts[op.warning];
    op.fidelity = texts[op.fidelity];
    op.roofline_ns = Math.max(op.compute_ns, op.dram_ns);
  }
}

function readRecording() {
  const data = JSON.parse(byId("data").textContent);
  data.sites = data.sites.map((site) => readSite(site, data.files));
  data.specs = data.specs.map(readSpec);
  for (const chip of data.chips) readChip(chip, data);

  // An op's position is its place in the whole run; one that ran again keeps its first.
  const ops = [];
  for (const [chip, first, count] of data.order) {
    for (const op of data.chips[chip].ops.slice(first, first + count)) {
      op.position ??= ops.length;
      ops.push(op);
    }
  }
  for (const finding of data.findings) finding.op = data.chips[finding.chip].ops[finding.op];
  return { chips: data.chips, findings: data.findings, ops };
}

/** The buffers in "DRAM" or "L1" at the moment of an op when that memory is fullest. */
function liveBuffers(op, memory) {
  const moment = memory === "DRAM" ? op.dram_moment : op.l1_moment;
  return op.chip.buffers.filter(
    ({ born, died, spec }) => born <= moment && moment < died && spec.memory.startsWith(memory),
  );
}

/** The name of a buffer's colour. */
function roleOf(buffer, op) {
  if (op.outputs.some((tensor) => tensor.buffer === buffer)) return "output";
  if (op.inputs.some((tensor) => tensor.buffer === buffer)) return "input";
  return buffer.first === op.index ? "temporary" : "tensor";
}

function positionOfLargest(ops, figure) {
  let found = 0;
  ops.forEach((op, position) => op[figure] > ops[found][figure] && (found = position));
  return found;
}
