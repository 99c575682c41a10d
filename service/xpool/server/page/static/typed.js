// From what people type to a job's inputs, and back. The service judges the values:
// text that is not understood goes to it as it is, and its refusal says what would do.

import { exactNumber, parse } from "./json.js";

const split = (text) => text.split(/\s*[,;]\s*/).filter(Boolean);

export const plain = { read: (text) => text, write: String };

export const number = {
  read(text) {
    const digits = text.normalize("NFKC").replace(/^−/, "-").replace(/^\+/, "");
    if (!/^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(digits)) return text;
    return Number.isFinite(Number(digits)) ? exactNumber(digits) : text;
  },
  write: String,
};

const oneOrMore = (items) => (items.length === 1 ? items[0] : items);
const isJson = (text) => text.startsWith("{");
export const isMap = (value) => Object.getPrototypeOf(value ?? 0) === Object.prototype;

export const list = { read: split, write: (value) => [value].flat().join(", ") };
export const names = { ...list, read: (text) => oneOrMore(split(text)) };

function readJson(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

/** An object holds a name once, so the service could not tell. */
function repeatedIn(entries) {
  const names = entries.flatMap(([name]) => name || []);
  const repeated = names.find((name, place) => names.indexOf(name) < place);
  return repeated && `'${repeated}' is named more than once. Give each name once.`;
}

/** Each item's name and value. One without a name has "". */
const entriesOf = (text, pattern = /^(.+?)\s*=\s*([^=]*)$/) =>
  split(text).map((item) => item.match(pattern)?.slice(1) ?? ["", item]);

function readMap(text, read, pattern) {
  if (isJson(text)) return readJson(text);
  const entries = entriesOf(text, pattern);
  if (!entries.every(([name]) => name)) return text;
  return Object.fromEntries(entries.map(([name, value]) => [name, read(value)]));
}

const writeMap = (map, write = String) =>
  Object.entries(map)
    .map(([name, value]) => `${name}=${write(value)}`)
    .join(", ");

const NAMED = /^(.+?)\s*[=:]\s*([^=:]+)$/;

/** "time=1, lat=512" */
export const mapping = {
  read: (text) => readMap(text, number.read, NAMED),
  mistake: (text) => repeatedIn(entriesOf(text, NAMED)),
  write: (value) => writeMap(value),
};

/** "2", "auto", or "y=2, x=2 / z=2, y=2, x=2" */
export const factors = {
  read(text) {
    if (/^[[{]/.test(text)) return readJson(text);
    if (!text.includes("=")) return number.read(text);
    return oneOrMore(text.split(/\s*\/\s*/).map(mapping.read));
  },
  mistake: (text) => text.split("/").map(mapping.mistake).find(Boolean),
  write: (value) =>
    [value]
      .flat()
      .map((one) => (isMap(one) ? writeMap(one) : one))
      .join(" / "),
};

/** Brackets make a list of one. */
function several(text) {
  const names = text.match(/[^[\]()'",;+\s]+/g) ?? [""];
  return /[([]/.test(text) ? names : oneOrMore(names);
}

const writeSeveral = (value) =>
  Array.isArray(value) ? (value[1] ? value.join("+") : `[${value}]`) : value;

/** "p90", "min, max", or "ice=max, rain=sum+p90" */
export const reductions = {
  read(text) {
    if (isJson(text)) return readJson(text);
    if (!/[=:]/.test(text)) return several(text);
    return readMap(text.replace(/[,;](?=[^=:,;]*\w[^=:,;]*([,;]|$))/g, "+"), several, NAMED);
  },
  mistake: mapping.mistake,
  write: (value) => (isMap(value) ? writeMap(value, writeSeveral) : writeSeveral(value)),
};

export const numbers = {
  ...list,
  read: (text) => (text.match(/[^[\](),;\s]+/g) ?? []).map(number.read),
};

/** "disc", or rows of weights as JSON. */
export const footprint = {
  read: (text) => (text.startsWith("[") ? readJson(text) : text),
  write: (value) => (Array.isArray(value) ? JSON.stringify(value) : value),
};

// Between the sides of a window. An x inside a word, as in max, is a letter.
const BETWEEN = /[,;*×]|(?<=[\d.\s])x|x(?=[\d\s]|all|same)|(?<=\d)\s+(?=[-−]?\d)/i;
const BRACKETS = /[([]|,?\s*[)\]]/g;

/** One value, one for each dimension in turn, or a map: "3", "2x3", "time=1D". */
export const sizes = {
  read(text, read = number.read) {
    if (text.includes("=") || isJson(text)) return readMap(text, read);
    const parts = text.normalize("NFKC").replace(BRACKETS, "").split(BETWEEN);
    if (!parts.every((part) => part.trim())) return text;
    const items = parts.map((part) => read(part.trim()));
    return /,\s*[)\]]/.test(text) || items.some(Array.isArray) ? items : oneOrMore(items);
  },
  mistake: (text) => repeatedIn(entriesOf(text)),
  write(value, write = String) {
    if (isMap(value)) return writeMap(value, write);
    if (!Array.isArray(value)) return String(value);
    if (value.length === 1) return `(${write(value[0])},)`;
    const isPlain = value.length < 4 && value.every(Number.isInteger);
    return value.map((one) => write(one)).join(isPlain ? "x" : ", ");
  },
};

const ONE_OR_TWO = /^((?=.*\d,\d)[^.=([{]*|\d+,\d{3}\.\d*)$/;

/** Like sizes, but "1,5" and "1,000.5" stay text, since each may be one number. */
export const lengths = {
  ...sizes,
  read: (text) => (ONE_OR_TWO.test(text) ? text : sizes.read(text)),
  write: (value) => (Array.isArray(value) && value[1] ? value.join("x") : sizes.write(value)),
};

const readWidth = (text) => oneOrMore(text.split(/\s*:\s*/).map(number.read));

/** Like sizes, with "6:0" for before and after. Four numbers are top, bottom, left and right. */
export const widths = {
  ...sizes,
  read(text) {
    const value = sizes.read(text, readWidth);
    const isSides = Array.isArray(value) && value.length === 4 && !text.includes(":");
    return isSides ? [value.slice(0, 2), value.slice(2)] : value;
  },
  write(value) {
    const isFour = Array.isArray(value) && value.length === 4;
    const sides = (one) => (isFour && Number.isInteger(one) ? [one, one] : [one].flat());
    return sizes.write(value, (one) => sides(one).join(":"));
  },
};

/** A number only if nothing is lost, since 007 may be a station's name. */
const readLabel = (text) =>
  /^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,6})\.\d{0,6}[1-9])$/.test(text) ? Number(text) : text;

/** "time=2020-06..2020-08, level=500, 850" */
export const labels = {
  read(text) {
    if (isJson(text)) return readJson(text);
    const lists = [];
    for (const [name, value] of entriesOf(text)) {
      if (name) lists.push([name, []]);
      if (!lists.length) return text;
      lists.at(-1)[1].push(readLabel(value.replace(/^[[\] ]+|[[\] ]+$/g, "")));
    }
    return Object.fromEntries(lists.map(([name, items]) => [name, oneOrMore(items)]));
  },
  mistake: (text) => !isJson(text) && sizes.mistake(text),
  /** A label may hold a comma, which only JSON can tell from those between labels. */
  write(value) {
    const [text, json] = [writeMap(value, list.write), JSON.stringify(value)];
    return JSON.stringify(labels.read(text)) === json ? text : json;
  },
};

/** A path, or a JSON list of them. A file manager copies a path with quotes around it. */
export const location = {
  read(text) {
    try {
      if (/^\[\s*"/.test(text)) return JSON.parse(text);
    } catch {
      // A glob may begin with a bracket too.
    }
    return text.replace(/^"(.+)"$/, "$1");
  },
  write: (value) => (Array.isArray(value) ? JSON.stringify(value) : value),
};
