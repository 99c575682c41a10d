// JSON in which a 64-bit whole number, such as a missing marker, keeps all its digits.

class LongInteger {
  #digits;

  constructor(digits) {
    this.#digits = digits;
  }

  toString() {
    return this.#digits;
  }

  toJSON() {
    return JSON.rawJSON?.(this.#digits) ?? this.#digits;
  }
}

/** The number that `text` stands for, unless a double would round its digits. */
export function exactNumber(text) {
  const value = Number(text);
  return /^-?[1-9]\d*$/.test(text) && !Number.isSafeInteger(value) ? new LongInteger(text) : value;
}

export const parse = (text) =>
  JSON.parse(text, (_, value, { source } = {}) =>
    typeof value === "number" && source ? exactNumber(source) : value,
  );
