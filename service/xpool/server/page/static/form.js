// The fields together: reading a request from them, filling them in, and placing errors.

import { byId, el, fill, fold } from "./dom.js";
import { Field } from "./field.js";
import { fromInputs, GROUP, SECTIONS, SOURCE, toInputs } from "./options.js";

export const form = byId("compose");
export const fields = new Map();

const build = (options) =>
  options.map((option) => fields.set(option.name, new Field(option)).get(option.name).element);

function section({ title, fields: options }) {
  const grid = el("div.fields", {}, build(options));
  return title ? fold([title, el("span.tag")], grid) : grid;
}

fill(byId("source-field"), build([SOURCE]));
fill(byId("group-field"), section({ title: "A group inside the file", fields: [GROUP] }));
fill(byId("option-fields"), SECTIONS.map(section));
const folds = [...form.querySelectorAll("details")];

/** `selection` has the inputs that are chosen in the table of variables. */
export function readRequest(selection) {
  const shown = [...fields.values()].filter((field) => !field.element.hidden);
  const values = shown.map((field) => [field.name, field.value]);
  const given = [...values, ...Object.entries(selection)].filter(
    ([, value]) => value !== undefined,
  );
  return { process: form.elements.process.value, inputs: toInputs(Object.fromEntries(given)) };
}

/** A refusal of what a request could not even say, or undefined. */
export function findMistakes() {
  const found = [...fields.values()]
    .map(({ name, option, control }) => [name, option.kind?.mistake?.(control.value.trim())])
    .filter(([, message]) => message);
  const [chosen, rest] = [fields.get("reduction").value, fields.get("reductions").value?.["*"]];
  if (chosen && rest && chosen !== String(rest).toLowerCase()) {
    found.push(["reductions", `'*' is ${rest} here, but Reduction is ${chosen}. Give one.`]);
  }
  return found.length ? { fields: Object.fromEntries(found) } : undefined;
}

export function writeRequest(process, inputs) {
  form.elements.process.value = process;
  const values = fromInputs(inputs);
  for (const field of fields.values()) write(field, values[field.name]);
}

export function resetOptions() {
  const options = [...fields.values()].filter((one) => byId("option-fields").contains(one.element));
  for (const field of options) write(field, undefined);
}

export function clearTarget() {
  for (const name of ["target", "overwrite"]) write(fields.get(name), undefined);
}

function write(field, value) {
  field.value = value;
  field.control.dispatchEvent(new Event("replaced"));
}

/** Hide what the process does not take, and say how many options are set in each fold. */
export function tidy() {
  for (const field of fields.values()) field.suit(form.elements.process.value);
  byId("group-field").hidden = !fields.get("source").value;
  for (const section of folds) {
    const inside = [...fields.values()].filter(
      (one) => section.contains(one.element) && !one.element.hidden,
    );
    const set = inside.filter((field) => field.value !== undefined).length;
    section.hidden = !inside.length;
    fill(section.querySelector(".tag"), set ? `${set} set` : "");
  }
}

export function clearErrors() {
  for (const field of fields.values()) field.complain("");
  byId("selection-error")?.replaceChildren();
}

/** Put a refusal beside the fields that it is about. Returns those fields. */
export function placeErrors({ fields: named, message }) {
  const messages = Object.keys(named).length ? Object.entries(named) : [[blamed(message), message]];
  return messages.flatMap(([name, text]) => {
    if (["variables", "dims"].includes(name)) byId("selection-error")?.append(text);
    const field = fieldOf(name);
    if (!field || field.element.hidden) return [];
    field.complain(text);
    return [field];
  });
}

function fieldOf(input) {
  const perVariable = fields.get("reductions");
  return input === "reduction" && perVariable.value !== undefined ? perVariable : fields.get(input);
}

/** A refusal that needed the data has no list of fields, but it quotes a path or names an input. */
function blamed(message) {
  const paths = ["grad", "target", "weights_source"].filter((name) => fields.get(name).value);
  const quoted = paths.find((name) => message.includes(`'${fields.get(name).value}'`));
  if (quoted) return quoted;
  const words =
    message
      .replace(/(?<!\w)'[^']*'/g, "")
      .toLowerCase()
      .match(/\w+/g) ?? [];
  const isSet = (word) => fieldOf(word)?.value !== undefined && !["source", "group"].includes(word);
  return words[0] === "variables" ? words[0] : words.find(isSet);
}
