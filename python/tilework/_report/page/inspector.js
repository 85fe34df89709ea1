// Everything about the chosen op.

function section(title, ...content) {
  return content.length ? [element("h3", "", title), ...content] : [];
}

/** Pairs without a value are left out. */
function definitions(pairs) {
  const items = pairs
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
  return items.length ? [element("dl", "", ...items)] : [];
}

function snippet({ line, lines }) {
  if (!(line in lines)) return [];
  const numbers = Array.from({ length: 9 }, (_, i) => line - 4 + i).filter((at) => at in lines);
  const indent = Math.min(...numbers.map((at) => lines[at].search(/\S/)).filter((at) => at >= 0));
  const rows = numbers.map((at) =>
    element("div", at === line ? "here" : "", element("span", "", at), lines[at].slice(indent)),
  );
  return [element("pre", "", ...rows)];
}

function operand({ spec, buffer, memory }, role) {
  const facts = [memory];
  if (buffer) {
    const shard = spec.shard_shape[1] ? ` as ${spec.shard_shape.join(" × ")}` : "";
    const factor = buffer.taken / buffer.spec.value_bytes;
    facts.push(spec.sharding + shard, `${bytes(buffer.taken)} at ${buffer.address}`);
    if (factor >= 1.05) facts.push(`${factor.toFixed(1)}× its values`);
  }
  return element("div", `operand ${role}`, spec.text, element("p", "muted", facts.join(" · ")));
}

function timeFacts(op) {
  const fidelity = op.fidelity ? ` at ${op.fidelity}` : "";
  return definitions([
    ["At least", op.roofline_ns && duration(op.roofline_ns)],
    ["Products", op.flops && `${flops(op.flops)}${fidelity}: ${duration(op.compute_ns)}`],
    ["DRAM traffic", op.traffic && `${bytes(op.traffic)}: ${duration(op.dram_ns)}`],
  ]);
}

function memoryFacts(op) {
  const largest = op.programs.reduce((a, b) => (b.size > a.size ? b : a), { size: 0, parts: [] });
  const among = op.programs.length > 1 ? `, the largest of ${op.programs.length} programs` : "";
  const parts = largest.parts.map(([name, size]) => `${name} ${bytes(size)}`).join(", ");
  return definitions([
    ["DRAM peak", bytes(op.dram)],
    ["L1 peak", bytes(op.l1) + (op.is_estimate ? ", with an estimate" : "")],
    ["Circular buffers", largest.size && `${largest.is_estimate ? "~" : ""}${bytes(largest.size)}${among}`],
    ["", parts],
    ["From the host", op.uploaded && bytes(op.uploaded)],
    ["To the host", op.downloaded && bytes(op.downloaded)],
    ["From other chips", op.received && bytes(op.received)],
  ]);
}

function inspect(op, position) {
  const { site, chip } = op;
  byId("inspector").replaceChildren(
    element("h2", "", site.name),
    element("p", "muted", `op ${position} · ${chip.name}`),
    ...(op.failure ? [element("p", "note danger", op.failure)] : []),
    ...(op.warning ? [element("p", "note", op.warning)] : []),
    ...(site.place ? section("Source", element("p", "link", site.place), ...snippet(site)) : []),
    ...section("Inputs", ...op.inputs.map((tensor) => operand(tensor, "input"))),
    ...section("Outputs", ...op.outputs.map((tensor) => operand(tensor, "output"))),
    ...section("Memory", ...memoryFacts(op)),
    ...section("Time on the card: a lower bound", ...timeFacts(op)),
    ...section("Arguments", ...definitions(site.args)),
  );
}
