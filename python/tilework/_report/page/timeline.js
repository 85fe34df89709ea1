// DRAM and L1 at each op. Where ops share a pixel, it shows the fullest of them.

const AXIS_WIDTH = 62;

class Timeline {
  constructor(ops, choose) {
    this.canvas = byId("timeline");
    Object.assign(this, { ops, first: 0, end: ops.length, chosen: 0, drag: null });
    addTooltip(this.canvas, (event) => this.describe(this.positionAt(event)));
    byId("zoom-out").onclick = () => this.zoom(0, ops.length);
    this.canvas.onpointerdown = (event) => {
      this.drag = { from: event.offsetX, to: event.offsetX };
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => {
      if (!this.drag) return;
      this.drag.to = event.offsetX;
      this.draw();
    };
    this.canvas.onpointercancel = () => (this.drag = null);
    this.canvas.onpointerup = (event) => {
      if (!this.drag) return;
      const { from, to } = this.drag;
      this.drag = null;
      if (Math.abs(to - from) < 5) choose(this.positionAt(event));
      else this.zoom(this.opsAt(Math.min(from, to))[0], this.opsAt(Math.max(from, to))[1]);
    };
  }

  get plotWidth() {
    return this.canvas.clientWidth - AXIS_WIDTH;
  }

  /** The first and the end of the positions in one column of pixels. */
  opsAt(x) {
    const perPixel = (this.end - this.first) / this.plotWidth;
    const column = clamp(Math.floor(x) - AXIS_WIDTH, 0, this.plotWidth - 1);
    const first = this.first + Math.floor(column * perPixel);
    return [first, Math.max(first + 1, this.first + Math.floor((column + 1) * perPixel + 1e-6))];
  }

  fullestAt(x, figure) {
    const [first, end] = this.opsAt(x);
    return first + positionOfLargest(this.ops.slice(first, end), figure);
  }

  positionAt(event) {
    return this.fullestAt(event.offsetX, event.offsetY < this.canvas.clientHeight / 2 ? "dram" : "l1");
  }

  xOf(position) {
    return AXIS_WIDTH + ((position + 0.5 - this.first) / (this.end - this.first)) * this.plotWidth;
  }

  describe(position) {
    const { site, dram, l1 } = this.ops[position];
    return `${position}  ${site.name}\nDRAM ${bytes(dram)}, L1 ${bytes(l1)}\n${site.place}`;
  }

  zoom(first, end) {
    Object.assign(this, { first, end });
    byId("zoom-out").hidden = end - first === this.ops.length;
    this.draw();
  }

  show(position) {
    this.chosen = position;
    const count = this.end - this.first;
    const isInView = position >= this.first && position < this.end;
    const first = isInView ? this.first : clamp(position - (count >> 1), 0, this.ops.length - count);
    this.zoom(first, first + count);
  }

  draw() {
    const { context, height } = beginDrawing(this.canvas);
    const bottom = height - 18;
    const chartHeight = bottom / 2 - 20;
    this.drawChart(context, "dram", "DRAM, all banks", bottom / 2 - 4, chartHeight);
    this.drawChart(context, "l1", "L1, one core", bottom, chartHeight);
    this.drawOpNumbers(context, height - 3);

    context.fillStyle = color("text");
    if (this.chosen >= this.first && this.chosen < this.end) {
      context.fillRect(this.xOf(this.chosen) - 0.5, 14, 1.5, bottom - 10);
    }
    if (this.drag) {
      context.globalAlpha = 0.12;
      context.fillRect(this.drag.from, 0, this.drag.to - this.drag.from, bottom);
    }
  }

  drawChart(context, figure, title, base, height) {
    const columns = Array.from(
      { length: this.plotWidth },
      (_, x) => this.ops[this.fullestAt(AXIS_WIDTH + x, figure)],
    );
    const most = Math.max(1, ...columns.map((op) => op[figure]));
    const card = this.ops[this.chosen].chip.card;
    const size = figure === "dram" ? card.dram_size : card.l1_end - card.l1_base;
    const showsLimit = size < 3 * most;
    const top = showsLimit ? Math.max(size, most) : most;

    context.textAlign = "right";
    for (const share of [0, 0.5, 1]) {
      context.fillStyle = color("line");
      context.fillRect(AXIS_WIDTH, Math.round(base - share * height), this.plotWidth, 1);
      context.fillStyle = color("muted");
      context.fillText(bytes(Math.round(share * top)), AXIS_WIDTH - 7, base - share * height + 4);
    }
    const [tensor, circular, danger] = ["tensor", "circular", "danger"].map(color);
    columns.forEach((op, x) => {
      const whole = (op[figure] / top) * height;
      const buffers = figure === "l1" ? ((op.running?.size ?? 0) / top) * height : 0;
      context.fillStyle = circular;
      context.fillRect(AXIS_WIDTH + x, base - whole, 1, buffers);
      context.fillStyle = op.failure ? danger : tensor;
      context.fillRect(AXIS_WIDTH + x, base - whole + buffers, 1, whole - buffers);
    });
    if (showsLimit) {
      const y = Math.round(base - (size / top) * height);
      context.fillStyle = danger;
      context.fillRect(AXIS_WIDTH, y, this.plotWidth, 1);
      context.fillText("limit", AXIS_WIDTH + this.plotWidth, y - 4);
    }
    context.textAlign = "left";
    context.fillStyle = color("text");
    context.fillText(title, AXIS_WIDTH, base - height - 5);
  }

  drawOpNumbers(context, y) {
    const rough = Math.max(1, ((this.end - this.first) * 90) / this.plotWidth);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
    context.textAlign = "center";
    context.fillStyle = color("muted");
    for (let at = Math.ceil(this.first / step) * step; at < this.end; at += step) {
      if (this.xOf(at) < this.canvas.clientWidth - 20) context.fillText(at, this.xOf(at), y);
    }
    context.textAlign = "right";
    context.fillText("op", AXIS_WIDTH - 14, y);
  }
}
