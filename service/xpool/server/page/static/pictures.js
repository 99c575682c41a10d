// A source and a result side by side, with their colour bars.

import { el } from "./dom.js";
import { measure, shape } from "./words.js";

const MOST_STRETCH = 6;

export function figures(preview, job) {
  const { source, result, level, variable } = preview;
  const title = { backward: "Gradient", pyramid: `Level ${level}` }[job.processID] ?? "Result";
  // Both take the source's proportions, since they cover the same ground.
  const whole = (source ?? result)?.shape;
  const sides = [
    ["Source", source, result],
    [title, result, source],
  ].filter(([, one]) => one);
  const shown = sides.map(([name, picture, other]) => {
    const figure = el(
      "figure",
      {},
      el("figcaption", {}, el("b", {}, name), el("span.quiet", {}, cells(picture))),
      frame(picture, other, `${name} of ${variable}`),
      !preview.shared_scale && legend(picture),
      el("p.hint", {}, picture === source && place(preview.source_slice), limits(picture, other)),
    );
    figure.style.setProperty("--ratio", proportions(picture, whole));
    return figure;
  });
  return [el("div.figures", {}, shown), preview.shared_scale && legend(source)];
}

/** The part that a picture shows, as shares of the whole: [start, length] down and across. */
const extent = ({ shape, rows, columns }) =>
  [rows, columns].map(([start, stop], axis) => [start / shape[axis], (stop - start) / shape[axis]]);

const area = (picture) => extent(picture).reduce((share, [, length]) => share * length, 1);
const showsMore = (picture, other) => other && area(picture) > 1.05 * area(other);

function proportions(picture, whole) {
  const [height, width] = extent(picture).map(([, length], axis) => length * whole[axis]);
  return Math.min(Math.max(width / height, 1 / MOST_STRETCH), MOST_STRETCH);
}

function frame(picture, other, alt) {
  const [[top, height], [left, width]] = extent(picture);
  const box = el("div.frame", {}, el("img", { src: picture.image, alt }));
  if (showsMore(picture, other)) {
    const [[y, down], [x, across]] = extent(other);
    const shares = {
      top: (y - top) / height,
      left: (x - left) / width,
      height: down / height,
      width: across / width,
    };
    const outline = box.appendChild(el("div.outline"));
    for (const [side, share] of Object.entries(shares)) outline.style[side] = `${100 * share}%`;
  }
  return box;
}

function cells(picture) {
  const part = [picture.rows, picture.columns].map(([start, stop]) => stop - start);
  return `${area(picture) < 1 ? `${shape(part)} of ` : ""}${shape(picture.shape)} cells`;
}

function place(positions) {
  const words = positions.map(({ dim, index, label }) => `${dim} ${label || `index ${index}`}`);
  return words.length > 0 && `At ${words.join(", ")}, inside the result's window. `;
}

function limits(picture, other) {
  return [
    area(picture) < 1 && "Only the middle is shown, since the whole would take long to read.",
    picture.thinned && "Thinned to fit.",
    showsMore(picture, other) && "The outline marks the other picture's part.",
  ]
    .filter(Boolean)
    .join(" ");
}

function legend({ bar, units }) {
  const missing = el("span.missing", {}, el("i"), bar ? "Missing" : "Every cell is missing");
  if (!bar) return el("div.legend", {}, missing);
  const [low, high] = [bar.low, bar.high].map((value) => measure(value, bar.high - bar.low));
  return el(
    "div.legend",
    {},
    el(
      "div.bar",
      {},
      el("img", { src: bar.image, alt: `Colour bar from ${low} to ${high}` }),
      el("span", {}, low),
      el("span.quiet", {}, units !== "1" && units),
      el("span", {}, high),
    ),
    missing,
  );
}
