// What the source holds, and the choice of its variables and dimensions.

import { button, byId, el, facts, fill, fold, labelled, notice, select } from "./dom.js";
import { bytes, shape } from "./words.js";

const TAGS = { copied: "Copied", left_out: "Left out" };
const panel = byId("dataset");

export const clearDataset = (...children) => fill(panel, children);

/** `chosen` has the job's `dims` and `variables`, which are undefined while the defaults hold. */
export function showDataset(found, chosen, onChange) {
  const data = found.variables.filter((one) => one.role !== "label");
  const labels = found.variables.filter((one) => one.role === "label");
  const boxes = new Map(data.map((one) => [one, checkbox(one, chosen.variables)]));
  const usable = [...boxes.values()].filter((box) => !box.disabled);
  const all = el("input", { type: "checkbox", "aria-label": "All variables" });
  const markAll = () => {
    all.checked = usable.every((box) => box.checked);
    all.indeterminate = !all.checked && usable.some((box) => box.checked);
  };
  const onTick = () => {
    markAll();
    const ticked = usable.filter((box) => box.checked).map((box) => box.value);
    onChange({ variables: all.checked ? undefined : ticked });
  };
  for (const box of usable) box.onchange = onTick;
  all.onchange = () => (usable.forEach((box) => (box.checked = all.checked)), onTick());
  markAll();

  const focused = panel.contains(document.activeElement) && document.activeElement.ariaLabel;
  fill(
    panel,
    !found.dims && found.warnings.map((one) => notice("warning", one)),
    data.some((one) => one.dims.length > 1) && dimensions(found, chosen, onChange),
    data.length > 0 && table(data, all, (one) => boxes.get(one)),
    el("p.field-error", { id: "selection-error" }),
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

function dimensions({ dims, sizes }, chosen, onChange) {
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
      if (pair.every(Boolean)) onChange({ dims: pair });
    });
    for (const option of menu.options) option.text = `${option.value} (${sizes[option.value]})`;
    if (!dims) menu.prepend(new Option("Choose…", "", true, true));
    return Object.assign(menu, { ariaLabel: text });
  });
  const pair = [labelled("Pool along", menus[0]), labelled("and", menus[1])];
  return el("div.controls", {}, pair, forget);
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
