// From what people type to a job's inputs, and back. The service judges the values:
// text that is not understood goes to it as it is, and its refusal says what would do.

const split = (text) => text.split(/\s*[,;]\s*/).filter(Boolean);

export const plain = { read: (text) => text, write: String };

export const number = {
  read(text) {
    const digits = text.normalize("NFKC").replace(/^−/, "-").replace(/^\+/, "");
    if (!/^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(digits)) return text;
    const value = Number(digits);
    // A 64-bit marker would be rounded on its way through a double.
    const isLong = /^-?[1-9]\d*$/.test(digits) && !Number.isSafeInteger(value);
    if (isLong) return JSON.rawJSON?.(digits) ?? digits;
    return Number.isFinite(value) ? value : text;
  },
  write: String,
};

/** One number, rows and columns, or four widths: "3", "2x3", "[2, 3]", "1 1 0 2". */
export const sizes = {
  read(text) {
    const parts = text
      .normalize("NFKC")
      .split(/[\s,;x×*()[\]]+/i)
      .filter(Boolean)
      .map(number.read);
    if (!parts.length || parts.some((part) => typeof part !== "number")) return text;
    if (parts.length === 4) return [parts.slice(0, 2), parts.slice(2)];
    return parts.length === 1 ? parts[0] : parts;
  },
  write(value) {
    if (!Array.isArray(value)) return String(value);
    if (!value.some(Array.isArray)) return value.join("x");
    return value.flatMap((one) => (Array.isArray(one) ? one : [one, one])).join(", ");
  },
};

const entriesOf = (text) => split(text).map((entry) => entry.match(/^(.+?)\s*[=:]\s*([^=:]+)$/));

/** "time=1, lat=512" */
export const mapping = {
  read(text) {
    const entries = entriesOf(text);
    if (!entries.every(Boolean)) return text;
    return Object.fromEntries(entries.map(([, name, value]) => [name, number.read(value)]));
  },
  /** An object holds a name once, so the service could not tell. */
  mistake(text) {
    const names = entriesOf(text).flatMap((entry) => entry?.[1] ?? []);
    const repeated = names.find((name, place) => names.indexOf(name) < place);
    return repeated && `'${repeated}' is named more than once. Give each name once.`;
  },
  write: (value) =>
    Object.entries(value)
      .map((entry) => entry.join("="))
      .join(", "),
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
