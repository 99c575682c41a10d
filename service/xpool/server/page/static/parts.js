// Inputs that have a second field: how the two values make one, and how that is taken apart.

import { FIELDS } from "./inputs.js";

const PARTS = Object.values(FIELDS).filter((one) => one.partOf);
const ROLES = {
  per_variable: {
    join: (rest, map) => (typeof map === "string" ? map : { "*": rest, ...map }),
    split(value) {
      const { "*": rest, ...map } = value;
      return typeof value === "object" && [rest, map];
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
  for (const { name, role, partOf } of PARTS.filter((one) => values[one.partOf])) {
    [values[partOf], values[name]] = ROLES[role].split(values[partOf]) || [values[partOf]];
  }
  return values;
}
