// The choice of a variable, a slice and a level, and their pictures.

import { afterOutage, get, jobPath, latestOnly, withQuery } from "./api.js";
import { button, byId, el, fill, labelled, notice, select } from "./dom.js";
import { figures } from "./pictures.js";

const [panel, controls, pictures] = ["preview", "preview-controls", "pictures"].map(byId);
const next = latestOnly();

export function hidePreview() {
  next();
  panel.hidden = true;
}

export function showPreview(job) {
  const signal = next();
  let choice = {};
  let labels = [];
  let builtFor;
  let isLoading = false;

  /** One request at a time: a slider that is dragged must not flood the workers. */
  async function load(change) {
    choice = { ...choice, ...change };
    if (isLoading) return;
    const asked = choice;
    [isLoading, pictures.ariaBusy] = [true, "true"];
    try {
      show(await get(withQuery(jobPath(job.jobID, "/preview"), asked), signal), asked === choice);
    } catch (error) {
      if (signal.aborted) return;
      fill(
        pictures,
        notice("warning", error.message),
        button("Try again", () => load()),
      );
      afterOutage(error, load, signal);
    }
    [isLoading, pictures.ariaBusy] = [false, null];
    if (asked !== choice) load();
  }

  function show(preview, isLatest) {
    if (isLatest && preview.variable !== builtFor) build(preview);
    if (preview.variable === builtFor) {
      preview.slice.forEach((one, axis) => labels[axis](one.label || `index ${one.index}`));
    }
    fill(
      pictures,
      figures(preview, job),
      preview.notes.map((note) => notice("warning", note)),
    );
  }

  function build(preview) {
    builtFor = preview.variable;
    const index = preview.slice.map((one) => one.index);
    const sliders = preview.slice.map((one, axis) =>
      slider(one, (value) => ((index[axis] = value), load({ index: [...index] }))),
    );
    labels = sliders.map((one) => one.relabel);
    // The menus stay, and so does the keyboard's focus on them.
    if (!controls.firstChild) controls.append(...menus(preview, load));
    for (const old of controls.querySelectorAll(".slider")) old.remove();
    controls.append(...sliders);
  }

  fill(controls);
  fill(pictures, el("p.quiet", {}, "Drawing…"));
  panel.hidden = false;
  load();
}

function menus({ variable, variables, level, levels }, load) {
  const onVariable = ({ target }) => load({ variable: target.value, index: undefined });
  const onLevel = ({ target }) => load({ level: target.value });
  const numbers = Array.from({ length: levels ?? 0 }, (_, number) => String(number));
  return [
    labelled("Variable", select(variables, variable, onVariable)),
    ...(levels ? [labelled("Level", select(numbers, String(level), onLevel))] : []),
  ];
}

function slider({ dim, size, index }, onMove) {
  const range = el("input", {
    type: "range",
    min: 0,
    max: size - 1,
    value: index,
    "aria-label": dim,
  });
  range.oninput = () => onMove(range.valueAsNumber);
  const output = el("output");
  const element = el("div.inline.slider", {}, el("span", {}, dim), size > 1 && range, output);
  const relabel = (text) => (output.textContent = range.ariaValueText = text);
  return Object.assign(element, { relabel });
}
