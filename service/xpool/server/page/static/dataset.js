// What the source holds, and the choice of its variables and dimensions.

import { button, byId, el, facts, fill, fold, labelled, notice, select } from "./dom.js";
import { FIELDS } from "./inputs.js";
import { bytes, shape } from "./words.js";

const TAGS = { copied: "Copied", left_out: "Left out" };
const panel = byId("dataset");

let shown;

/** It is marked as a field is, and `selector` finds its controls. */
function selectionField(option, selector) {
  const error = el("p.field-error", { id: `${option.name}-error` });
  return {
    option,
    error,
    get control() {
      return panel.querySelector(selector);
    },
    complain(message) {
      fill(error, message);
      for (const one of panel.querySelectorAll(selector)) one.ariaInvalid = message ? "true" : null;
    },
  };
}

export const selectionFields = {
  dims: selectionField(FIELDS.dims, "select"),
  variables: selectionField(FIELDS.variables, "thead input"),
};

export function clearDataset(...children) {
  shown = undefined;
  fill(panel, children);
}

/** The job's input, which is undefined unless one of the variables that it could take is unticked. */
export function variablesIn(found, unticked) {
  const usable = found.variables.filter((one) => ["pooled", "copied"].includes(one.role));
  const ticked = usable.map((one) => one.name).filter((name) => !unticked.includes(name));
  return ticked.length < usable.length ? ticked : undefined;
}

/** `chosen` has the job's `dims` and `variables`, which are undefined while the defaults hold. */
export function showDataset(found, chosen, onChange) {
  // The folds and the keyboard's focus stay as they are.
  if (shown === (shown = JSON.stringify([found, chosen.dims]))) return;
  const data = found.variables.filter((one) => one.role !== "label");
  const labels = found.variables.filter((one) => one.role === "label");
  const boxes = new Map(data.map((one) => [one, checkbox(one, chosen.variables)]));
  const usable = [...boxes.values()].filter((box) => !box.disabled);
  const all = el("input", {
    type: "checkbox",
    "aria-label": "All variables",
    "aria-describedby": "variables-error",
  });
  const markAll = () => {
    all.checked = usable.every((box) => box.checked);
    all.indeterminate = !all.checked && usable.some((box) => box.checked);
  };
  // One that other dimensions leave out stays unticked for when it is back.
  const hidden = (chosen.unticked ?? []).filter(
    (name) => !usable.some((box) => box.value === name),
  );
  const change = (more) => {
    const unticked = usable.filter((box) => !box.checked).map((box) => box.value);
    onChange({ unticked: [...hidden, ...unticked], ...more });
  };
  const onTick = () => (markAll(), change());
  for (const box of usable) box.onchange = onTick;
  all.onchange = () => (usable.forEach((box) => (box.checked = all.checked)), onTick());
  markAll();

  const focused = panel.contains(document.activeElement) && document.activeElement.ariaLabel;
  fill(
    panel,
    !found.dims && found.warnings.map((one) => notice("warning", one)),
    data.some((one) => one.dims.length > 1) && dimensions(found, chosen, change),
    selectionFields.dims.error,
    data.length > 0 && table(data, all, (one) => boxes.get(one)),
    selectionFields.variables.error,
    labels.length > 0 && fold(`Coordinates and other labels (${labels.length})`, table(labels)),
    attributes(found),
  );
  [...panel.querySelectorAll("select")].find((one) => one.ariaLabel === focused)?.focus();
}

function checkbox({ name, role }, ticked) {
  const disabled = role === "left_out";
  const checked = !disabled && (ticked?.includes(name) ?? true);
  return el("input", { type: "checkbox", value: name, checked, disabled, "aria-label": name });
}

function dimensions({ dims: pooled, sizes, variables }, chosen, onChange) {
  // They may be numbers, or ones that the service refuses.
  const dims = chosen.dims?.every((dim) => Object.hasOwn(sizes, dim)) ? chosen.dims : pooled;
  const forget = chosen.dims && button("Automatic", () => onChange({ dims: undefined }), ".link");
  if (dims && dims.length !== 2) {
    const along = dims.map((dim) => `${dim} (${sizes[dim]})`).join(", ");
    return el("div.controls", {}, el("span.quiet", {}, "Pool along"), along, forget);
  }
  const menus = ["Rows", "Columns"].map((text, axis) => {
    const menu = select(Object.keys(sizes), dims?.[axis], () => {
      const pair = menus.map((one) => one.value);
      // Choosing the other axis's dimension swaps the two.
      if (pair[0] === pair[1]) menus[1 - axis].value = pair[1 - axis] = dims?.[axis] ?? "";
      else if (dims) pair[1 - axis] = partner(variables, pair, axis);
      if (pair.every(Boolean)) onChange({ dims: pair });
    });
    for (const option of menu.options) option.text = `${option.value} (${sizes[option.value]})`;
    if (!dims) menu.prepend(new Option("Choose…", "", true, true));
    menu.setAttribute("aria-describedby", "dims-error");
    return Object.assign(menu, { ariaLabel: text });
  });
  const pair = [labelled("Pool along", menus[0]), labelled("and", menus[1])];
  return el("div.controls", {}, pair, forget);
}

/** The other axis's dimension. On a staggered grid it changes too, to that of the same variables. */
function partner(variables, pair, axis) {
  const [chosen, other] = [pair[axis], pair[1 - axis]];
  const along = variables.filter((one) => one.role !== "label" && one.dims.includes(chosen));
  if (along.some((one) => one.dims.includes(other))) return other;
  const widest = along.toSorted((a, b) => b.dims.length - a.dims.length)[0];
  return widest?.dims.findLast((dim) => dim !== chosen) ?? other;
}

function table(variables, all, boxOf) {
  const reduces = variables.some((one) => one.reduction);
  const headings = ["Variable", reduces && "Automatic", "Dimensions", "Type", "Chunks", "Size"].map(
    (text) => text && el("th", { scope: "col" }, text),
  );
  const rows = variables.map((one) =>
    el(
      `tr.${one.role}`,
      {},
      all && el("td.tick", {}, boxOf(one)),
      el("th", { scope: "row" }, name(one)),
      reduces && el("td.fact", {}, one.reduction),
      el(
        "td.dims",
        {},
        one.dims.map((dim, axis) => [el("span", {}, `${dim} `, el("b", {}, one.shape[axis])), " "]),
      ),
      el("td.fact", {}, one.dtype),
      el("td.fact.chunks", {}, one.chunks ? shape(one.chunks) : "none"),
      el("td.fact", {}, bytes(one.bytes)),
    ),
  );
  const head = el("thead", {}, el("tr", {}, all && el("td.tick", {}, all), headings));
  return el("div.scroll", { tabIndex: 0 }, el("table.variables", {}, head, el("tbody", {}, rows)));
}

function name({ name, role, attributes }) {
  const meaning = [attributes.long_name ?? attributes.description, attributes.units].filter(
    Boolean,
  );
  const tag = TAGS[role] && el("span.tag", {}, TAGS[role]);
  return [name, " ", tag, meaning.length > 0 && el("small", {}, meaning.join(", "))];
}

function attributes(found) {
  const owners = [{ name: "The dataset", attributes: found.attributes }, ...found.variables];
  const lists = owners
    .map(({ name, attributes }) => [name, Object.entries(attributes)])
    .filter(([, pairs]) => pairs.length)
    .map(([name, pairs]) => [el("h3", {}, name), facts(pairs)]);
  return lists.length > 0 && fold("Attributes", el("div.scroll.padded", { tabIndex: 0 }, lists));
}
