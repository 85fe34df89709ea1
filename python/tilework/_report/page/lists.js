// The rows and columns of the tables.

const textColumn = (title, width, style, text) => ({ title, width, style, text });

function numberColumn(title, width, key, format, help) {
  const text = (row) => (key(row) ? format(key(row), row) : "");
  return { title, width, style: "number", key, text, help };
}

const sourceColumn = (siteOf) => textColumn("Source", "minmax(165px, 1.5fr)", "link", (row) => siteOf(row).shortPlace);
const tensorText = ({ spec, memory }) => `${spec.text}, ${memory}`;

function opTable(ops, choose) {
  const rows = ops.map((op, position) => ({ op, position }));
  const marked = (size, { op }) => (op.is_estimate ? "~" : "") + bytes(size);
  const columns = [
    { title: "#", width: "58px", style: "number", key: (row) => row.position, text: (row) => row.position },
    textColumn("Op", "minmax(110px, 1fr)", "name", ({ op }) => op.site.name.replace(/^ttnn\./, "")),
    textColumn("Result", "minmax(200px, 2.4fr)", "", ({ op }) =>
      op.failure ? "failed" : op.outputs.map(tensorText).join("; "),
    ),
    numberColumn("DRAM", "78px", ({ op }) => op.dram, bytes, "The peak over all banks while the op ran"),
    numberColumn("L1", "82px", ({ op }) => op.l1, marked, "The peak on one core while the op ran"),
    numberColumn("Host I/O", "80px", ({ op }) => op.uploaded + op.downloaded, bytes, "To and from the host"),
    numberColumn("Time ≥", "74px", ({ op }) => op.roofline_ns, duration, "A lower bound of its time on the card"),
    sourceColumn(({ op }) => op.site),
  ];
  const words = ({ op }) =>
    [
      op.chip.name,
      op.site.name,
      op.site.place,
      ...op.inputs.map(tensorText),
      ...op.outputs.map(tensorText),
      op.is_estimate ? "estimate" : "",
      op.failure ? "failed" : "",
    ].join(" ");
  return new Table("ops", { columns, rows, words, choose, empty: "No op reached a device." });
}

/** One row for all the buffers of one spec that one line made. */
function chipTable(chips, choose) {
  const rows = chips.filter(({ ops }) => ops.length).map((chip) => ({ chip, position: chip.ops[0].position }));
  const sum = (key) => ({ chip }) => total(chip.ops, key);
  const columns = [
    textColumn("Chip", "minmax(160px, 1fr)", "name", ({ chip }) => chip.name),
    numberColumn("Ops", "78px", ({ chip }) => chip.ops.length, String),
    numberColumn("DRAM", "90px", ({ chip }) => chip.dram_peak, bytes, "The peak over all banks"),
    numberColumn("L1", "90px", ({ chip }) => chip.l1_peak, bytes, "The peak on one core"),
    numberColumn("Host I/O", "90px", sum((op) => op.uploaded + op.downloaded), bytes, "To and from the host"),
    numberColumn("Received", "90px", sum((op) => op.received), bytes, "From the other chips of its mesh"),
  ];
  const words = ({ chip }) => chip.name;
  return new Table("chips", { columns, rows, words, choose, empty: "No op reached a device." });
}

function paddingRows(chips) {
  const rows = [];
  for (const chip of chips) {
    const bySpec = new Map();
    for (const { spec, site, first, taken } of chip.buffers) {
      if (taken <= spec.value_bytes) continue;
      if (!bySpec.has(spec)) bySpec.set(spec, new Map());
      const bySite = bySpec.get(spec);
      const key = `${site.name} ${site.place}`;
      if (!bySite.has(key)) {
        const op = chip.ops[first];
        bySite.set(key, { spec, site, taken, op, position: op?.position, count: 0 });
        rows.push(bySite.get(key));
      }
      bySite.get(key).count++;
    }
  }
  return rows.sort((a, b) => b.taken - b.spec.value_bytes - (a.taken - a.spec.value_bytes));
}

function paddingTable(chips, choose) {
  const times = (factor) => `${factor.toFixed(1)}×`;
  const columns = [
    textColumn("Buffer", "minmax(200px, 2.4fr)", "", ({ spec }) => `${spec.text}, ${spec.memory}`),
    textColumn("Made by", "minmax(90px, 1fr)", "name", ({ site }) => site.name.replace(/^ttnn\./, "")),
    numberColumn("Count", "62px", (row) => row.count, String),
    numberColumn("Values", "78px", ({ spec }) => spec.value_bytes, bytes, "Of each buffer"),
    numberColumn("+ tiles", "78px", ({ spec }) => spec.stored_bytes - spec.value_bytes, bytes,
      "Padding up to whole tiles"),
    numberColumn("+ banks", "78px", ({ spec, taken }) => taken - spec.stored_bytes, bytes,
      "Alignment, short shards, and banks that hold nothing but lose the same addresses"),
    numberColumn("Factor", "70px", ({ spec, taken }) => taken / spec.value_bytes, times),
    sourceColumn((row) => row.site),
  ];
  const words = ({ spec, site }) => `${spec.text} ${spec.memory} ${site.name} ${site.place}`;
  const rows = paddingRows(chips);
  return new Table("padding", { columns, rows, words, choose, empty: "No buffer is padded." });
}

function avoidableTable(findings, choose) {
  const rows = findings.map((finding) => ({ ...finding, position: finding.op.position }));
  const columns = [
    textColumn("Kind", "160px", "name", (row) => row.kind),
    textColumn("What happened", "minmax(300px, 5fr)", "prose", (row) => row.message),
    numberColumn("Times", "62px", (row) => row.count, String),
    numberColumn("Bytes", "78px", (row) => row.bytes, bytes, "Moved, written or held, all times together"),
    sourceColumn(({ op }) => op.site),
  ];
  const words = (row) => `${row.kind} ${row.message} ${row.op.site.place}`;
  const empty = "No host round trips, no layout changes that cancel, and no tensors held too long.";
  return new Table("avoidable", { columns, rows, words, choose, empty, rowHeight: 60 });
}
