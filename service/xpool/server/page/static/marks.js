// Refusals at the fields of the inputs that the service names in them.

import { selectionFields } from "./dataset.js";
import { fields } from "./form.js";
import { withLabels } from "./labels.js";

/** Clears all other marks. Returns the marked fields, and the messages for where they are out of sight. */
export function markRefusals(refusals) {
  const byInput = Object.assign({}, ...refusals.map((one) => one.fields));
  const unnamed = refusals.filter((one) => !Object.keys(one.fields).length);
  const messages = unnamed.map((one) => withLabels(one.message));
  const marks = new Map();
  for (const [input, text] of Object.entries(byInput)) {
    const [own, message] = [fieldsOf(input), withLabels(text)];
    const label = own[0]?.option.label;
    for (const field of own) marks.set(field, message);
    messages.push(label && !message.includes(label) ? `${label}: ${message}` : message);
  }
  for (const field of [...fields.values(), ...Object.values(selectionFields)]) {
    field.complain(marks.get(field) ?? "");
  }
  return { marked: [...marks.keys()], messages: [...new Set(messages)] };
}

/** Of an input's fields, those that are typed in, or else chosen, or else its first. */
function fieldsOf(input) {
  if (Object.hasOwn(selectionFields, input)) return [selectionFields[input]];
  const own = [...fields.values()].filter(
    ({ name, option, element }) =>
      !element.hidden && (name === input || name === `${input}_${option.role}`),
  );
  const filled = own.filter((one) => one.value !== undefined);
  // A menu offers nothing that is mistyped.
  const typed = filled.filter((one) => !one.option.choices.length);
  return [typed, filled, own.slice(0, 1)].find((some) => some.length) ?? [];
}
