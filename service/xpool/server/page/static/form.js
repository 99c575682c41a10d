// The fields together: reading a request from them, filling them in, and placing errors.

import { byId, el, fill, fold } from "./dom.js";
import { Field } from "./field.js";
import { FIELDS, SECTIONS } from "./inputs.js";
import { joinParts, splitParts } from "./parts.js";

export const form = byId("compose");
export const fields = new Map();

const build = (options) =>
  options.map((option) => fields.set(option.name, new Field(option)).get(option.name).element);

function section(title, options = Object.values(FIELDS).filter((one) => one.section === title)) {
  // Each checkbox takes a whole row, so they come last.
  const isCheck = (one) => typeof one.default === "boolean";
  const grid = el("div.fields", {}, build(options.toSorted((a, b) => isCheck(a) - isCheck(b))));
  return title ? fold([title, el("span.tag")], grid) : grid;
}

const sections = SECTIONS.map((title) => section(title));
fill(byId("source-field"), build([FIELDS.source]));
fill(byId("group-field"), section("A group inside the file", [FIELDS.group]));
fill(byId("option-fields"), sections);
const perVariable = fields.get("reduction_per_variable");
const folds = [...form.querySelectorAll("details")];

/** `selection` has the inputs that are chosen in the table of variables. */
export function readRequest(selection) {
  const shown = [...fields.values()].filter((field) => !field.element.hidden);
  const values = shown.map((field) => [field.name, field.value]);
  const given = [...values, ...Object.entries(selection)].filter(
    ([, value]) => value !== undefined,
  );
  return { process: form.elements.process.value, inputs: joinParts(Object.fromEntries(given)) };
}

/** Throws a refusal for mistakes that the service cannot see, since the JSON loses them. */
export function checkFields() {
  const found = [...fields.values()]
    .map(({ name, reader, control }) => [name, reader.mistake?.(control.value.trim())])
    .filter(([, message]) => message);
  const [chosen, rest] = [fields.get("reduction").value, perVariable.value?.["*"]];
  if (chosen && rest && chosen !== String(rest).toLowerCase()) {
    found.push([perVariable.name, `'*' is ${rest} here, but Reduction is ${chosen}. Give one.`]);
  }
  if (found.length) throw { fields: Object.fromEntries(found) };
}

export function writeRequest(process, inputs) {
  form.elements.process.value = process;
  const values = splitParts(inputs);
  for (const field of fields.values()) write(field, values[field.name]);
}

export function resetOptions() {
  for (const field of fields.values()) if (field.option.section !== null) write(field, undefined);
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
export function placeErrors({ fields: byName, message }) {
  const messages = Object.entries(byName);
  if (!messages.length) messages.push([guessInput(message), message]);
  return messages.flatMap(([name, text]) => {
    if (["variables", "dims"].includes(name)) byId("selection-error")?.append(text);
    const field = fieldOf(name);
    if (!field || field.element.hidden) return [];
    field.complain(text);
    return [field];
  });
}

function fieldOf(input) {
  return input === "reduction" && perVariable.value !== undefined ? perVariable : fields.get(input);
}

/** A refusal that needed the data has no list of fields, but it quotes a path or names an input. */
function guessInput(message) {
  const isQuoted = ({ name, option, value }) =>
    option.reader === "location" && name !== "source" && message.includes(`'${value}'`);
  const quoted = [...fields.values()].find(isQuoted);
  if (quoted) return quoted.name;
  const words =
    message
      .replace(/(?<!\w)'[^']*'/g, "")
      .toLowerCase()
      .match(/\w+/g) ?? [];
  const isSet = (word) => fieldOf(word)?.value !== undefined && !["source", "group"].includes(word);
  return words[0] === "variables" ? words[0] : words.find(isSet);
}
