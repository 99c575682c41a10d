// The request whose plan tells which dimensions a job's first step pools.

import { isMap } from "./typed.js";

/** With only what decides them, so that little else can be refused. */
export function bareRequest({ process, inputs }, variables) {
  const { source, group, window, factor } = inputs;
  const grid = inputs.like ? 1 : (inputs.size ?? inputs.resolution);
  const size = grid && oneCellAlong(grid);
  return {
    process: process === "pyramid" ? process : "pool",
    inputs: { source, group, window, factor, size, variables, reduction: "count" },
  };
}

function oneCellAlong(grid) {
  if (isMap(grid)) return Object.fromEntries(Object.keys(grid).map((dim) => [dim, 1]));
  return Array.isArray(grid) ? grid.map(() => 1) : 1;
}
