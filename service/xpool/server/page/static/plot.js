// A line plot. All places are in percent of its box, so that it fits any width.

import { el } from "./dom.js";
import { measure } from "./words.js";

const TICKS = 4;
const MOST_DOTS = 40;
const LONGEST_LABEL = 19;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Its axes span all the plots that are `together`. */
export function linePlot(plot, together, name, variable) {
  const known = together.flatMap((one) => one.values).filter((value) => value !== null);
  if (!known.length) return el("p.quiet", {}, "Every value is missing.");
  const [across, up] = [scale(plot.positions, 0), scale(known, 0.05)];
  const quantity = plot.units && plot.units !== "1" ? `${variable} (${plot.units})` : variable;
  const levels = roundTicks(up);
  const digits = Math.max(...levels.map(([, label]) => label.length));
  const marked = plot.mark !== null && across.place(plot.mark);
  const drawing = svg(
    "svg",
    { role: "img", "aria-label": `${name} of ${variable} along ${plot.axis}` },
    svg("text", { x: `-${digits}ch`, dx: -6, y: -14 }, quantity),
    levels.map(([value, label]) => level(`${100 - up.place(value)}%`, label)),
    axis(plot, across),
    marked !== false && marked >= 0 && marked <= 100 && upright(marked, { class: "mark" }),
    line(plot, across, up),
  );
  const element = el("div.plot", {}, drawing);
  element.style.setProperty("--digits", digits);
  return element;
}

/** From the least to the greatest, with a margin. Halves keep the widest range from overflowing. */
function scale(values, margin) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const half = high / 2 - low / 2;
  const share = (value) => (half ? (value / 2 - low / 2) / half : 0.5);
  return { low, high, place: (value) => 100 * (margin + share(value) * (1 - 2 * margin)) };
}

/** Multiples of 1, 2 or 5 times a power of ten. */
function roundTicks({ low, high }) {
  const rough = high / TICKS - low / TICKS;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((one) => one * power).find((one) => one >= 0.7 * rough);
  if (!step) return [[low, measure(low)]];
  const first = Math.ceil(low / step);
  const values = Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, n) => (first + n) * step,
  );
  return values.map((value) => [value, measure(value, step)]);
}

const level = (y, label) => [
  svg("line", { x2: "100%", y1: y, y2: y }),
  svg("text", { x: -6, y, dy: "0.35em", "text-anchor": "end" }, label),
];

const upright = (x, attributes) =>
  svg("line", { x1: `${x}%`, x2: `${x}%`, y2: "100%", ...attributes });

function axis({ ticks, axis: title }, across) {
  const shown = ticks.length ? ticks : roundTicks(across);
  // In a narrow plot, only the first and the last date have room.
  const isOptional = (number) => ticks.length > 0 && number > 0 && number < ticks.length - 1;
  const marks = shown.map(([position, label], number) => {
    const x = across.place(position);
    const anchor = x < 5 ? "start" : x > 95 ? "end" : "middle";
    const text = label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 1)}…` : label;
    return svg(
      "g",
      isOptional(number) ? { class: "optional" } : {},
      upright(x, { y1: "97%" }),
      svg("text", { x: `${x}%`, y: "100%", dy: 16, "text-anchor": anchor }, text),
    );
  });
  return [
    svg("g", { class: "across" }, svg("line", { x2: "100%", y1: "100%", y2: "100%" }), marks),
    svg("text", { x: "50%", y: "100%", dy: 34, "text-anchor": "middle" }, title),
  ];
}

/** It breaks where a value is missing. One between two gaps shows only as a dot. */
function line({ positions, values }, across, up) {
  const has = (index) => (values[index] ?? null) !== null;
  const point = (index) =>
    [across.place(positions[index]), 100 - up.place(values[index])].map((one) => one.toFixed(3));
  const known = [...values.keys()].filter(has);
  const dots = known.filter(
    (index) => values.length <= MOST_DOTS || !(has(index - 1) || has(index + 1)),
  );
  const steps = known.map((index) => `${has(index - 1) ? "L" : "M"}${point(index)}`);
  return svg(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none" },
    svg("path", { class: "line", d: steps.join("") }),
    svg("path", { class: "dots", d: dots.map((index) => `M${point(index)}h0`).join("") }),
  );
}
