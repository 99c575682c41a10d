// Building elements. Strings only ever become text nodes, so names from files cannot be markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((one) => one || one === 0);

/** `el("p.quiet", {title}, "text")`: a tag with classes, its properties, and its children. */
export function el(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  element.append(...present(children));
  return element;
}

export function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

export const button = (text, onclick, style = "") =>
  el(`button${style}`, { type: "button", onclick }, text);

export const notice = (kind, text) =>
  el(`p.notice.${kind}`, kind === "error" ? { role: "alert" } : {}, text);

export const fold = (title, ...children) =>
  el("details", {}, el("summary", {}, title), ...children);

export const labelled = (text, control) => el("label.inline", {}, el("span", {}, text), control);

export function select(names, chosen, onchange) {
  const options = names.map((name) => new Option(name, name, false, name === chosen));
  return el("select", { onchange }, options);
}

/** A list of [name, value] pairs. Those without a value are left out. */
export const facts = (pairs) =>
  el(
    "dl.facts",
    {},
    pairs.map(([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)]),
  );
