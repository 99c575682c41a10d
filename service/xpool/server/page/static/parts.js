// Inputs that have a second field: how the two values make one, and how that is taken apart.

import { FIELDS } from "./inputs.js";
import { isMap } from "./typed.js";

const PARTS = Object.values(FIELDS).filter((one) => one.partOf);
const ROLES = {
  several: {
    join: (first, more) =>
      first === FIELDS.reduction.default || isMap(more) ? more : [...new Set([first, more].flat())],
    split: (value, { choices }) =>
      !choices.some((one) => one.value === value) && [undefined, value],
  },
  per_variable: {
    join: (rest, map) => (isMap(map) ? { "*": rest, ...map } : map),
    split(value) {
      const { "*": rest, ...map } = value;
      return isMap(value) && [rest, map];
    },
  },
  columns: {
    join: (rows, columns) => [rows, columns],
    split: (value) => Array.isArray(value) && value.length === 2 && value,
  },
  per_dim: {
    join: (_, modes) => modes,
    split: (value) => typeof value === "object" && [undefined, value],
  },
  source: {
    join: (variable, source) => ({ source, variable }),
    split: (value) => value.source && [value.variable, value.source],
  },
};

export function joinParts({ ...values }) {
  for (const { name, role, partOf } of PARTS.filter((one) => values[one.name])) {
    const first = values[partOf] ?? (FIELDS[partOf].default || undefined);
    values[partOf] = ROLES[role].join(first, values[name]);
    delete values[name];
  }
  return values;
}

export function splitParts({ ...values }) {
  // A map's "*" may itself be a list, so maps are taken apart first.
  const isLater = ({ role }) => role === "several";
  for (const { name, role, partOf } of PARTS.toSorted((a, b) => isLater(a) - isLater(b))) {
    const whole = values[partOf];
    const parts = whole && ROLES[role].split(whole, FIELDS[partOf]);
    if (parts) [values[partOf], values[name]] = parts;
  }
  return values;
}
