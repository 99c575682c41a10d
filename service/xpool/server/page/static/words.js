// Numbers, times and jobs as people read them.

import { FIELDS } from "./inputs.js";
import { recall } from "./memory.js";
import { factors, sizes } from "./typed.js";

export const STATUSES = {
  accepted: "Queued",
  running: "Running",
  successful: "Finished",
  failed: "Failed",
  dismissed: "Stopped",
};

export const count = (number) => number.toLocaleString("en");
export const shape = (sizes) => sizes.join(" × ");

export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.min(Math.floor(Math.log2(size || 1) / 10), units.length - 1);
  const scaled = size / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

export function duration(seconds) {
  if (seconds < 1) return "under a second";
  if (seconds < 90) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const secondsBetween = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;

export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "short", dateStyle: today ? undefined : "medium" });
}

/** With enough digits to tell apart numbers that lie `span` apart. */
export function measure(value, span) {
  const size = Math.abs(value);
  const extra = size && span ? Math.floor(Math.log10(size / span)) : 0;
  const isPlain = !size || (size >= 1e-3 && size < 1e6);
  const whole = isPlain ? Math.trunc(size).toString().length : 0;
  const rounded = Number(value.toPrecision(Math.min(Math.max(3, 3 + extra, whole), 17)));
  return (isPlain ? String(rounded) : rounded.toExponential()).replace(/^-/, "−");
}

export function sourceName(source) {
  const [first, ...others] = [source].flat();
  const [, kind, id] = first.match(/^(upload|job):(.{1,8})/) ?? [];
  const name = kind
    ? (recall(first) ?? `${kind === "job" ? "Result of" : "Upload"} ${id}`)
    : (first.split(/[\\/]/).findLast(Boolean) ?? first);
  return others.length ? `${name} and ${others.length} more` : name;
}

export const jobTitle = (job) => job.name ?? sourceName(job.inputs.source);

/** The line under a title. It has the source, if the title is the job's name. */
export const jobSubtitle = (job) =>
  job.name ? `${sourceName(job.inputs.source)}: ${summary(job)}` : summary(job);

export const stepsOf = (step) => [step, ...(step.then ? stepsOf(step.then) : [])];

function reductions({ reduction = FIELDS.reduction.default }) {
  const names = typeof reduction === "object" ? Object.values(reduction).flat() : [reduction];
  return [...new Set(names)].join(", ");
}

function sides(value, count) {
  if (Number.isInteger(value)) return Array(count).fill(value).join("×");
  return Array.isArray(value) ? value.join("×") : sizes.write(value);
}

function grid({ size, resolution, like, dims }) {
  if (like) return ` on the grid of ${sourceName(like)}`;
  if (size) return ` on ${sides(size, dims?.length ?? 2)} cells`;
  return resolution ? ` at resolution ${sides(resolution, 1)}` : "";
}

function pooling(step) {
  const { window, stride, dims } = step;
  const count = dims?.length ?? (Number.isInteger(window) ? 2 : 1);
  const steps = stride ? `, stride ${sides(stride, count)}` : "";
  return `${window ? `${sides(window, count)} ` : ""}${reductions(step)}${grid(step)}${steps}`;
}

export function summary({ processID, inputs }) {
  const { factor = FIELDS.factor.default } = inputs;
  if (processID === "pyramid") {
    return `Pyramid of ${reductions(inputs)}, factor ${factors.write(factor)}`;
  }
  const steps = stepsOf(inputs).map(pooling).join(", then ");
  return `${processID === "backward" ? "Gradient of " : ""}${steps}`;
}
