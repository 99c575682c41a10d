// The menu that says what gives a step its grid. Only the fields that go with it are shown.

import { el } from "./dom.js";
import { FIELDS, GRIDS } from "./inputs.js";

export class GridMenu {
  /** `prefix` begins the names of the step's fields, which are among `fields`. */
  constructor(fields, prefix) {
    this.field = (name) => fields.get(prefix + name);
    const id = `${prefix}grid`;
    const entries = GRIDS.map((name) => new Option(FIELDS[name].label, name));
    this.control = el("select", { id, name: id }, new Option("By the window", ""), entries);
    // Before the form hears of it, and asks for a plan.
    this.control.oninput = () => this.#suitWindow();
    const menu = el("div.field", {}, el("label", { htmlFor: id }, "Grid"), this.control);
    this.own = GRIDS.map(this.field);
    const elements = this.own.map((one) => one.element);
    this.element = el("div.grid-menu.wide", {}, menu, elements);
  }

  /** After the step's fields were filled with these inputs. */
  follow(inputs) {
    this.control.value = GRIDS.find((name) => inputs[name]) ?? "";
    if (!inputs.window) this.#suitWindow();
  }

  /** After the fields have been shown or hidden for the process. */
  tidy() {
    const chosen = this.control.value;
    this.element.hidden = this.field("window").element.hidden;
    this.field("window").control.placeholder = chosen && "Optional";
    for (const name of GRIDS) this.field(name).element.hidden ||= name !== chosen;
    this.field("align").element.hidden ||= chosen !== "resolution";
    this.field("overlap").element.hidden ||= !chosen;
  }

  /** The window that a new form has would cut the same dimensions as the grid. */
  #suitWindow() {
    const { control, text, option } = this.field("window");
    const [stale, fresh] = this.control.value ? [option.initial, ""] : ["", option.initial];
    if (text === stale) control.value = fresh;
  }
}
