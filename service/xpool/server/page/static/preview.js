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
  let sliders = [];
  let builtFor;
  let isLoading = false;

  /** One request at a time: a slider that is dragged must not flood the workers. */
  async function load(change) {
    choice = { ...choice, ...change };
    if (isLoading) return;
    const asked = choice;
    [isLoading, pictures.ariaBusy] = [true, "true"];
    try {
      show(await get(withQuery(jobPath(job.jobID, "/preview"), asked), signal), asked);
    } catch (error) {
      if (signal.aborted) return;
      // A coarser level may lack the slice.
      if (error.status === 422 && asked.index) choice = { ...choice, index: undefined };
      else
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

  function show(preview, asked) {
    if (asked.variable !== choice.variable) return;
    if (asked === choice) setControls(preview);
    sliders.forEach((one, axis) => one.relabel(preview.slice[axis]));
    fill(
      pictures,
      figures(preview, job),
      preview.notes.map((note) => notice("warning", note)),
    );
  }

  /** The answer to the latest choice sets every slider, so none can differ from the pictures. */
  function setControls(preview) {
    // The controls stay while they fit, and so does the keyboard's focus on them.
    if (!controls.firstChild) controls.append(...menus(preview, chooseVariable, load));
    const layout = JSON.stringify(preview.slice.map(({ dim, size }) => [dim, size]));
    if (layout !== builtFor) setSliders(preview.slice, layout);
    sliders.forEach(({ range }, axis) => (range.value = preview.slice[axis].index));
  }

  function setSliders(slice, layout) {
    const onMove = () => load({ index: sliders.map(({ range }) => range.valueAsNumber) });
    for (const old of sliders) old.remove();
    [sliders, builtFor] = [slice.map((one) => slider(one, onMove)), layout];
    controls.append(...sliders);
  }

  /** Until it is known which dimensions the variable has, there is nothing to slide along. */
  function chooseVariable(variable) {
    setSliders([]);
    load({ variable, index: undefined });
  }

  fill(controls);
  fill(pictures, el("p.quiet", {}, "Drawing…"));
  panel.hidden = false;
  load();
}

function menus({ variable, variables, level, levels }, chooseVariable, load) {
  const onVariable = ({ target }) => chooseVariable(target.value);
  const onLevel = ({ target }) => load({ level: target.value });
  const numbers = Array.from({ length: levels ?? 0 }, (_, number) => String(number));
  return [
    labelled("Variable", select(variables, variable, onVariable)),
    ...(levels ? [labelled("Level", select(numbers, String(level), onLevel))] : []),
  ];
}

function slider({ dim, size }, oninput) {
  const range = el("input", { type: "range", min: 0, max: size - 1, "aria-label": dim, oninput });
  const output = el("output");
  const element = el("div.inline.slider", {}, el("span", {}, dim), size > 1 && range, output);
  const relabel = ({ label, index }) =>
    (output.textContent = range.ariaValueText = label || `index ${index}`);
  return Object.assign(element, { range, relabel });
}
