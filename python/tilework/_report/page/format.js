// Figures as text, and what every view needs of the page. Text is only ever set as text.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toPrecision(value >= 1000 ? 4 : 3))} ${units[unit]}`;
}

const bytes = (value) => scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const duration = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const flops = (value) => scaled(value, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const percent = (share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)} %`;
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function color(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Clears a canvas, and gives a context that draws in CSS pixels. */
function beginDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return { context, width, height };
}

/** `describe` gives the text for a pointer event, or nothing. */
function addTooltip(target, describe) {
  const tooltip = byId("tooltip");
  target.addEventListener("pointerleave", () => (tooltip.hidden = true));
  target.addEventListener("pointermove", (event) => {
    tooltip.textContent = describe(event) ?? "";
    tooltip.hidden = !tooltip.textContent;
    const left = Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24);
    const top = Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight - 8);
    Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
  });
}
