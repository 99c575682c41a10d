// Inputs that have a second field: how the two values make one, and how that is taken apart.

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
    split: (value) => Array.isArray(value) && value,
  },
  source: {
    join: (variable, source) => ({ source, variable }),
    split: (value) => value.source && [value.variable, value.source],
  },
};

export function joinParts({ ...values }, fields) {
  for (const { name, role, partOf } of fields.filter((one) => one.partOf && values[one.name])) {
    const first = values[partOf] ?? (fields.find((one) => one.name === partOf).default || undefined);
    values[partOf] = ROLES[role].join(first, values[name]);
    delete values[name];
  }
  return values;
}

export function splitParts({ ...values }, fields) {
  for (const { name, role, partOf } of fields.filter((one) => one.partOf && values[one.partOf])) {
    [values[partOf], values[name]] = ROLES[role].split(values[partOf]) || [values[partOf]];
  }
  return values;
}
