// Numbers, times and jobs as people read them.

import { FIELDS } from "./inputs.js";
import { factors, isMap, sizes } from "./typed.js";

const STATUSES = {
  accepted: "Queued",
  running: "Running",
  successful: "Finished",
  failed: "Failed",
  dismissed: "Stopped",
};
const GONE = {
  deleted: "Deleted",
  expired: "Expired",
  replaced: "Replaced",
  dismissed: "Dismissed",
};
// The inputs that a title or a summary has.
const TOLD = ["name", "source", "window", "stride", "size", "resolution", "like", "factor", "then"];
const LONGEST_VALUE = 80;

export const statusName = (job) => GONE[job.result_gone] ?? STATUSES[job.status];
export const shortId = (id) => id.slice(0, 8);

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

export function timeLeft({ seconds_left: seconds }) {
  if (seconds === undefined) return "";
  return seconds < 2 ? "nearly done" : `about ${duration(seconds)} left`;
}

export const secondsBetween = (start, end) => (Date.parse(end) - Date.parse(start)) / 1000;

export function moment(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], { timeStyle: "medium", dateStyle: today ? undefined : "medium" });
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

/** What people call an upload or a job's result. Any other text has no such name. */
function keptName(text, { upload_names: names }) {
  const [, kind, id] = text.match(/^(upload|job):(?:\w{8}-)?(\w+)/) ?? [];
  return kind && (names[text] ?? `${kind === "job" ? "Result of" : "Upload"} ${shortId(id)}`);
}

function folderAndName(path) {
  const [, folder, name = path] = path.match(/^(.*)\/([^/]+)\/*$/) ?? [];
  return { folder, name };
}

function sourceName(source, job) {
  const [first, ...others] = [source].flat();
  // A glob such as *.nc says little without its folder.
  const name =
    keptName(first, job) ?? first.match(/[^/]+\/\*[^/]*$/)?.[0] ?? folderAndName(first).name;
  return others.length ? `${name} and ${others.length} more` : name;
}

export const jobTitle = (job) => job.name ?? sourceName(job.inputs.source, job);

/** The line under a title. It has the source, if the title is the job's name. */
export const jobSubtitle = (job) =>
  job.name ? `${sourceName(job.inputs.source, job)}: ${summary(job)}` : summary(job);

export const stepsOf = (step) => [step, ...(step.then ? stepsOf(step.then) : [])];

function reductions({ reduction = FIELDS.reduction.default }) {
  const names = typeof reduction === "object" ? Object.values(reduction).flat() : [reduction];
  return [...new Set(names)].join(", ");
}

function sides(value, count) {
  if (Number.isInteger(value)) return Array(count).fill(value).join("×");
  return Array.isArray(value) ? value.join("×") : sizes.write(value);
}

function grid({ size, resolution, like, dims }, job) {
  if (like) return ` on the grid of ${sourceName(like, job)}`;
  if (size) return ` on ${sides(size, dims?.length ?? 2)} cells`;
  return resolution ? ` at resolution ${sides(resolution, 1)}` : "";
}

function pooling(step, job) {
  const { window, stride, dims } = step;
  const count = dims?.length ?? (Number.isInteger(window) ? 2 : 1);
  const steps = stride ? `, stride ${sides(stride, count)}` : "";
  return `${window ? `${sides(window, count)} ` : ""}${reductions(step)}${grid(step, job)}${steps}`;
}

export function summary(job) {
  const { processID, inputs } = job;
  const { factor = FIELDS.factor.default } = inputs;
  if (processID === "pyramid") {
    return `Pyramid of ${reductions(inputs)}, factor ${factors.write(factor)}`;
  }
  const steps = stepsOf(inputs)
    .map((step) => pooling(step, job))
    .join(", then ");
  return `${processID === "backward" ? "Gradient of " : ""}${steps}`;
}

/** All that a job's title and summary leave out, so that jobs which differ do not read alike. */
export function particulars(job) {
  const { source } = job.inputs;
  const where = Array.isArray(source) ? ["from", source] : ["in", folderAndName(source).folder];
  const options = stepsOf(job.inputs).flatMap((step, place) =>
    Object.entries(step)
      .filter(([name, value]) => (name === "reduction" ? isMap(value) : !TOLD.includes(name)))
      .map(([name, value]) => [`${place ? "then " : ""}${inputName(name)}`, value]),
  );
  return [where, ...options]
    .filter(([, value]) => value !== undefined && value !== null)
    .map(([name, value]) => (value === true ? name : `${name} ${shortened(written(value, job))}`));
}

const inputName = (name) => (name === "bbox" ? "box" : name.replaceAll("_", " "));

function written(value, job) {
  if (Array.isArray(value)) return value.map((one) => written(one, job)).join(", ");
  if (isMap(value)) return sizes.write(value, (one) => written(one, job));
  return keptName(String(value), job) ?? String(value);
}

/** Paths and lists differ at their ends more often than in the middle. */
function shortened(text) {
  const [letters, half] = [[...text], LONGEST_VALUE / 2];
  if (letters.length <= LONGEST_VALUE) return text;
  return [...letters.slice(0, half), "…", ...letters.slice(-half)].join("");
}
