// A source and a result side by side, with their legends.

import { el } from "./dom.js";
import { linePlot } from "./plot.js";
import { count, measure, shape } from "./words.js";

const MOST_STRETCH = 6;
const CUT = "Only the middle is shown, since the whole would take long to read.";
const THINNED = "Thinned to fit.";

export function figures(preview, job) {
  const { source, result, level, variable, shared_scale } = preview;
  const title = { backward: "Gradient", pyramid: `Level ${level}` }[job.processID] ?? "Result";
  const pictures = [source, result].filter((one) => one?.image);

  function pictured(name, picture) {
    const other = pictures.find((one) => one !== picture);
    const element = figure(
      [name, cells(picture)],
      [frame(picture, other, `${name} of ${variable}`), !shared_scale && legend(picture)],
      [picture === source && place(preview.source_slice), limits(picture, other)],
    );
    // Both take the source's proportions, since they cover the same ground.
    element.style.setProperty("--ratio", proportions(picture, pictures[0].shape));
    return element;
  }

  function plotted(name, plot) {
    const length = plot.cells[1] - plot.cells[0];
    const isCut = length < plot.size;
    return figure(
      [name, `${isCut ? `${length} of ` : ""}${plot.size} values`],
      linePlot(plot, shared_scale ? [source, result] : [plot], name, variable),
      [isCut && `${CUT} `, plot.thinned && THINNED],
    );
  }

  const shown = Object.entries({ Source: source, [title]: result }).map(
    ([name, one]) => one && (one.image ? pictured : plotted)(name, one),
  );
  return [el("div.figures", {}, shown), shared_scale && source.image && legend(source)];
}

const figure = ([name, size], content, hints) =>
  el(
    "figure",
    {},
    el("figcaption", {}, el("b", {}, name), el("span.quiet", {}, size)),
    content,
    el("p.hint", {}, hints),
  );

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
    area(picture) < 1 && CUT,
    picture.thinned && THINNED,
    showsMore(picture, other) && "The outline marks the other picture's part.",
  ]
    .filter(Boolean)
    .join(" ");
}

function swatches(classes, more) {
  const items = classes.map(({ value, name, colour }) => {
    const swatch = el("i");
    swatch.style.background = colour;
    return el("li", {}, swatch, el("span", {}, el("b", {}, `${value}`), name && ` ${name}`));
  });
  return el(
    "ul.legend.swatches",
    { "aria-label": "Classes" },
    items,
    more > 0 && el("li.quiet", {}, `and ${count(more)} more`),
    el("li.missing", {}, el("i"), "Missing"),
  );
}

function legend({ bar, units, classes, more_classes }) {
  if (classes.length) return swatches(classes, more_classes);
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
