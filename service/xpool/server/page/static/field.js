// One field of the form: its control, its hint, and its error.

import { el, fill } from "./dom.js";
import { dataControls } from "./choosing.js";

export class Field {
  constructor(option) {
    this.option = option;
    this.name = option.name;
    this.isCheck = "checked" in option;
    const id = `field-${option.name}`;
    this.control = Object.assign(makeControl(option), { id, name: option.name });
    this.control.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
    this.error = el("p.field-error", { id: `${id}-error` });
    const label = el("label", { htmlFor: id }, option.label);
    const hint = el("p.hint", { id: `${id}-hint` }, option.hint);
    this.element = this.isCheck
      ? el("div.field.check", {}, this.control, label, this.error, hint)
      : el(
          "div.field",
          {},
          label,
          option.isData ? dataControls(this) : this.control,
          this.error,
          hint,
        );
    this.element.classList.toggle("wide", this.isCheck || Boolean(option.isData));
    this.value = undefined;
  }

  /** Undefined while the service's default holds. */
  get value() {
    const { checked, choices, kind } = this.option;
    if (this.isCheck) return this.control.checked === checked ? undefined : !checked;
    const text = this.control.value.trim();
    return text && text !== choices?.[0][0] ? kind.read(text) : undefined;
  }

  set value(value) {
    const { checked, choices, initial, kind } = this.option;
    if (this.isCheck) this.control.checked = value ?? checked;
    else if (value === undefined || value === null)
      this.control.value = initial ?? choices?.[0][0] ?? "";
    else this.control.value = kind.write(value);
  }

  /** Show only what the process takes. */
  suit(process) {
    const { only, choicesOnly } = this.option;
    this.element.hidden = Boolean(only) && !only.includes(process);
    for (const choice of choicesOnly ? this.control.options : []) {
      choice.hidden = choice.disabled = choicesOnly[choice.value]?.includes(process) === false;
      if (choice.selected && choice.disabled) this.value = undefined;
    }
  }

  complain(message) {
    fill(this.error, message);
    this.control.ariaInvalid = message ? "true" : null;
    const section = this.element.closest("details");
    if (message && section) section.open = true;
  }
}

function makeControl({ checked, choices, placeholder = "" }) {
  if (checked !== undefined) return el("input", { type: "checkbox" });
  if (choices)
    return el(
      "select",
      {},
      choices.map(([value, text]) => new Option(text, value)),
    );
  return el("input", { type: "text", placeholder, spellcheck: false, autocapitalize: "off" });
}
