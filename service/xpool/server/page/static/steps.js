// The later steps of a job, each with its own copy of the fields of a pooling.

import { button, el, fold } from "./dom.js";
import { Field } from "./field.js";
import { FIELDS, MOST_STEPS } from "./inputs.js";

const OPTIONS = Object.values(FIELDS).filter((one) => one.ofStep);

/** As the service names the fields of a step: "then.window" is the second step's. */
export const prefixOf = (depth) => "then.".repeat(depth);

export class LaterSteps {
  #steps = [];

  /** It keeps its fields in the form's `fields`. */
  constructor(fields, grid) {
    Object.assign(this, { fields, grid });
    this.adder = button("Add a step", () => this.#change(1), ".link");
    this.adder.title = "Pool the result again";
    this.remover = button("Remove the last step", () => this.#change(-1), ".link");
    this.buttons = el("div.actions", {}, this.adder, this.remover);
    this.element = el("div.later-steps", {}, this.buttons);
    this.count = 0;
  }

  get count() {
    return this.#steps.length;
  }

  set count(count) {
    while (this.count < count) this.#add();
    for (const { element, own } of this.#steps.splice(count)) {
      element.remove();
      for (const field of own) this.fields.delete(field.name);
    }
    this.adder.hidden = count + 1 >= MOST_STEPS;
    this.remover.hidden = !count;
  }

  #add() {
    const depth = this.count + 1;
    const own = OPTIONS.map((one) => new Field({ ...one, name: prefixOf(depth) + one.name }));
    for (const field of own) this.fields.set(field.name, field);
    const { true: main, false: rest } = Object.groupBy(own, (one) => one.option.section === "");
    const element = el(
      "fieldset",
      {},
      el("legend", {}, `Step ${depth + 1}`),
      this.grid(main, prefixOf(depth)),
      fold(["More options", el("span.tag")], this.grid(rest)),
    );
    this.buttons.before(element);
    this.#steps.push({ element, own });
  }

  #change(by) {
    this.count += by;
    const field = this.fields.get(`${prefixOf(this.count)}window`);
    field.control.focus();
    field.control.select();
    field.control.dispatchEvent(new Event("input", { bubbles: true }));
  }
}
