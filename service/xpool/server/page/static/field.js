// One field of the form: its control, its hint, and its error.

import { dataControls } from "./choosing.js";
import { button, el, fill } from "./dom.js";
import * as readers from "./typed.js";

export class Field {
  /** `option` is one of the fields that the service describes in inputs.js. */
  constructor(option) {
    this.option = option;
    this.name = option.name;
    this.reader = readers[option.reader];
    this.isCheck = typeof option.default === "boolean";
    const id = `field-${option.name}`;
    const control = this.isCheck ? el("input", { type: "checkbox" }) : makeControl(option);
    this.control = Object.assign(control, { id, name: option.name });
    control.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
    this.error = el("p.field-error", { id: `${id}-error` });
    const label = el("label", { htmlFor: id }, option.label);
    const hint = el("p.hint", { id: `${id}-hint` }, option.hint);
    const body = option.isData ? dataControls(this) : control;
    const examples = Object.entries(option.examples).map(([title, text]) =>
      button(title, () => this.#type(text), ".link"),
    );
    const below = [examples.length > 0 && el("div.examples", {}, examples), this.error, hint];
    this.element = this.isCheck
      ? el("div.field.check.wide", {}, body, label, this.error, hint)
      : el(option.isData ? "div.field.wide" : "div.field", {}, label, body, below);
    this.value = undefined;
  }

  get text() {
    return this.control.value.trim();
  }

  /** Undefined while the service's default holds, which is then not sent. */
  get value() {
    const { default: usual, choices } = this.option;
    if (this.isCheck) return this.control.checked === usual ? undefined : !usual;
    const { text } = this;
    return text && !(choices.length && text === usual) ? this.reader.read(text) : undefined;
  }

  set value(value) {
    const { default: usual, choices, initial } = this.option;
    if (this.isCheck) this.control.checked = value ?? usual;
    else if (value === undefined || value === null)
      this.control.value = choices.length ? usual : initial;
    else this.control.value = this.reader.write(value);
  }

  /** Show only what the process takes. */
  suit(process) {
    const lacks = ({ only }) => only.length > 0 && !only.includes(process);
    this.element.hidden = lacks(this.option);
    this.option.choices.forEach((choice, place) => {
      const entry = this.control.options[place];
      entry.hidden = entry.disabled = lacks(choice);
      // A format gives way, but a reduction stays and is refused: another would change the values.
      if (entry.selected && entry.disabled && !this.option.default) this.value = undefined;
    });
  }

  #type(text) {
    this.control.value = text;
    this.control.dispatchEvent(new Event("input", { bubbles: true }));
  }

  complain(message) {
    if (message === this.error.textContent) return;
    fill(this.error, message);
    this.control.ariaInvalid = message ? "true" : null;
    const section = this.element.closest("details");
    if (message && section) section.open = true;
  }
}

function makeControl({ choices, placeholder }) {
  const entries = choices.map(({ label, value }) => new Option(label, value));
  if (entries.length) return el("select", {}, entries);
  return el("input", { type: "text", placeholder, spellcheck: false, autocapitalize: "off" });
}
