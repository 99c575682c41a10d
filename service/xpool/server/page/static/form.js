// The fields together: reading a request from them, filling them in, and keeping their texts.

import { byId, el, fill, fold } from "./dom.js";
import { Field } from "./field.js";
import { GridMenu } from "./grids.js";
import { FIELDS, GRIDS, SECTIONS } from "./inputs.js";
import { joinParts, splitParts } from "./parts.js";
import { LaterSteps, prefixOf } from "./steps.js";
import { stepsOf } from "./words.js";

export const form = byId("compose");
export const fields = new Map();

const build = (options) =>
  options.map((option) => fields.set(option.name, new Field(option)).get(option.name));

/** For the first field that gives each step a grid, its menu. */
const menus = new WeakMap();
const menuAt = (depth) => menus.get(fields.get(prefixOf(depth) + GRIDS[0]));

/** Each checkbox takes a whole row, so they come last. The menu of grids stands for their fields. */
function grid(own, prefix = "") {
  const first = own.find((one) => one.name === prefix + GRIDS[0]);
  const menu = first && menus.set(first, new GridMenu(fields, prefix)).get(first);
  const elements = own
    .toSorted((a, b) => a.isCheck - b.isCheck)
    .map((one) => (menu?.own.includes(one) ? one === first && menu.element : one.element));
  return el("div.fields", {}, elements);
}

function section(title, options = Object.values(FIELDS).filter((one) => one.section === title)) {
  const own = grid(build(options));
  return title ? fold([title, el("span.tag")], own) : own;
}

const sections = SECTIONS.map((title) => section(title));
const later = new LaterSteps(fields, grid);
fill(byId("source-field"), build([FIELDS.source])[0].element);
fill(byId("group-field"), section("A group inside the file", [FIELDS.group]));
fill(byId("option-fields"), sections, later.element);

const isShown = (field) => !field.element.hidden;

/** The fields of one step, by the names of their options. */
const fieldsAt = (depth) =>
  Object.keys(FIELDS)
    .map((name) => [name, fields.get(prefixOf(depth) + name)])
    .filter(([, field]) => field);

function readStep(depth, more = {}) {
  const shown = fieldsAt(depth).filter(([, field]) => isShown(field));
  const values = shown.map(([name, field]) => [name, field.value]);
  const then = !later.element.hidden && depth < later.count ? readStep(depth + 1) : undefined;
  const given = [...values, ...Object.entries({ ...more, then })].filter(
    ([, value]) => value !== undefined,
  );
  return joinParts(Object.fromEntries(given));
}

/** `selection` has the inputs that are chosen in the table of variables. */
export function readRequest(selection) {
  return { process: form.elements.process.value, inputs: readStep(0, selection) };
}

/** Throws a refusal for mistakes that the service cannot see, since the JSON loses them. */
export function checkFields() {
  const NO_SOURCE = "Choose data first: browse, upload a file, or type a path.";
  if (!fields.get("source").value) throw { fields: { source: NO_SOURCE } };
  const found = [...fields.values()]
    .filter(isShown)
    .map((field) => [field.name, field.reader.mistake?.(field.text) || conflictOf(field)])
    .filter(([, message]) => message);
  if (found.length) throw { fields: Object.fromEntries(found) };
}

/** Between a field and its menu, or a part of an input and the input's other fields. */
function conflictOf({ name, option: { role }, value }) {
  if (value === undefined && GRIDS.includes(name.split(".").at(-1))) {
    return "Fill this in, or set Grid to “By the window”.";
  }
  if (!role || value === undefined) return;
  const whole = name.slice(0, -role.length - 1);
  const [chosen, rest] = [fields.get(whole).value, value["*"]];
  if (role === "per_variable" && chosen && rest && chosen !== String(rest).toLowerCase()) {
    return `'*' is ${rest} here, but Reduction is ${chosen}. Give one.`;
  }
  if (role === "per_dim" && (chosen || fields.get(`${whole}_columns`).value)) {
    return "The menus also say what to pad with. Use them, or name each dimension here.";
  }
}

export function writeRequest(process, inputs) {
  form.elements.process.value = process;
  const steps = stepsOf(inputs);
  later.count = steps.length - 1;
  steps.map(splitParts).forEach((values, depth) => {
    for (const [name, field] of fieldsAt(depth)) write(field, values[name]);
    menuAt(depth).follow(values);
  });
}

export function resetOptions() {
  later.count = 0;
  for (const field of fields.values()) if (field.option.section !== null) write(field, undefined);
  menuAt(0).follow({});
}

export function clearTarget() {
  for (const name of ["target", "overwrite", "append", "skip_existing", "keep_going"]) {
    write(fields.get(name), undefined);
  }
}

function write(field, value) {
  field.value = value;
  field.control.dispatchEvent(new Event("replaced"));
}

/** Hide what the process does not take, and say how many options are set in each fold. */
export function tidy() {
  for (const field of fields.values()) field.suit(form.elements.process.value);
  for (let depth = 0; depth <= later.count; depth++) menuAt(depth).tidy();
  byId("group-field").hidden = !fields.get("source").value;
  later.element.hidden = !isShown(fields.get("window"));
  for (const section of form.querySelectorAll("details:has(.fields)")) {
    const inside = [...fields.values()].filter(
      (one) => section.contains(one.element) && isShown(one),
    );
    const set = inside.filter((field) => field.value !== undefined).length;
    section.hidden = !inside.length;
    fill(section.querySelector(".tag"), set ? `${set} set` : "");
  }
}

/** All as it was typed, whether it is valid or not. */
export function readTexts() {
  const texts = controls().map((one) => [one.name, one[propertyOf(one)]]);
  const { process } = form.elements;
  return { process: process.value, steps: later.count, texts: Object.fromEntries(texts) };
}

export function writeTexts({ process, steps, texts }) {
  [form.elements.process.value, later.count] = [process, steps];
  for (const one of controls().filter(({ name }) => name in texts)) {
    one[propertyOf(one)] = texts[one.name];
    one.dispatchEvent(new Event("replaced"));
  }
}

const controls = () => [...form.elements].filter((one) => one.name && one.type !== "radio");
const propertyOf = (control) => (control.type === "checkbox" ? "checked" : "value");
