// The view that makes a new job: each change asks the service for a plan.

import { call, get, latestOnly, withQuery } from "./api.js";
import { copyable, curlCommand } from "./curl.js";
import { clearDataset, showDataset } from "./dataset.js";
import { byId, el, fill, notice } from "./dom.js";
import {
  checkFields,
  clearErrors,
  clearTarget,
  fields,
  form,
  placeErrors,
  readRequest,
  resetOptions,
  tidy,
  writeRequest,
} from "./form.js";
import { markPlanStale, showInPlan, showPlan } from "./plan.js";

const TYPING_PAUSE = 350;
const [source, group] = [fields.get("source"), fields.get("group")];
const [nextLook, nextPlan] = [latestOnly(), latestOnly()];
const run = byId("run");
const curl = copyable("The same with curl");
let selection = {};
let lookedAt;
let shownDims;
let isReadable = false;
let submission = {};

export function startComposing(onSubmitted) {
  fill(byId("plan-curl"), curl);
  form.oninput = ({ target }) => {
    if (target.name && target !== source.control && target !== group.control) plan(TYPING_PAUSE);
  };
  form.onchange = ({ target }) => {
    if (target === source.control || target === group.control) lookAnew(target === source.control);
    else if (fields.get(target.name)?.option.isData) plan();
  };
  // Enter in a field that names data means "look at this", not "run the job".
  form.onkeydown = (event) => {
    const field = fields.get(event.target.name);
    if (event.key !== "Enter" || !(field === group || field?.option.isData)) return;
    event.preventDefault();
    field.control.dispatchEvent(new Event("change", { bubbles: true }));
  };
  byId("reset-options").onclick = () => {
    resetOptions();
    plan();
  };
  for (const link of document.querySelectorAll('a[href="#new"]')) {
    link.onclick = () => {
      clearTarget();
      plan();
    };
  }
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!run.ariaDisabled) submit(onSubmitted);
  };
  look();
}

export function composeFrom({ processID, inputs }) {
  // With other inputs it is another result, so replacing the target takes a new tick.
  writeRequest(processID, { ...inputs, overwrite: undefined });
  selection = {
    dims: inputs.dims ?? undefined,
    variables: inputs.variables ? [inputs.variables].flat() : undefined,
  };
  look();
}

const whereToLook = () => JSON.stringify([source.value, group.value]);

function lookAnew(isOtherFile) {
  if (whereToLook() === lookedAt && isReadable) return;
  if (isOtherFile && whereToLook() !== lookedAt) group.value = undefined;
  selection = {};
  look();
}

async function look() {
  const signal = nextLook();
  [lookedAt, isReadable] = [whereToLook(), false];
  clearErrors();
  plan();
  if (!source.value) return clearDataset();
  if (!selection.dims) clearDataset(el("p.quiet", {}, "Reading…"));
  try {
    await describe(selection.dims, signal);
    isReadable = true;
    plan();
  } catch (error) {
    if (!signal.aborted) cannotRead(error);
  }
}

async function describe(dims, signal) {
  const query = { source: source.value, group: group.value, dims };
  const found = await get(withQuery("datasets", query), signal);
  shownDims = found.dims;
  showDataset(found, selection, choose);
}

/** A window may name the dimensions, and they decide which variables are pooled. */
async function followWindow(inputs, planned, signal) {
  if (selection.dims) return;
  const { source, group, window, size, resolution, like, bbox, variables, then } = inputs;
  // A plan has the dimensions of its last step, by the names that like has for them.
  const grid = like ? { size: 1 } : { size, resolution, bbox };
  const body = { inputs: { source, group, window, variables, ...grid } };
  const { dims } = then || like ? await call("POST", "plans", { body, signal }) : planned;
  if (String(dims.toSorted()) !== String(shownDims?.toSorted())) await describe(dims, signal);
}

function cannotRead(error) {
  const isAboutGroups = /Set group|no group|Leave group/.test(error.message);
  clearDataset();
  (isAboutGroups ? group : source).complain(error.message);
}

function choose(change) {
  // Other dimensions pool other variables.
  selection = "dims" in change ? change : { ...selection, ...change };
  if ("dims" in change) look();
  else plan();
}

async function plan(pause = 0) {
  const signal = nextPlan();
  tidy();
  const request = readRequest(selection);
  fill(curl.code, curlCommand(request));
  byId("plan-curl").hidden = !isReadable;
  if (!isReadable)
    return showInPlan(el("p.quiet", {}, "Choose data to see what the job would make."));
  markPlanStale();
  await new Promise((resolve) => setTimeout(resolve, pause));
  try {
    checkFields();
    const planned = await call("POST", "plans", { body: request, signal });
    clearErrors();
    showPlan(planned, Boolean(request.inputs.then));
    // The plan stands even if the table cannot follow.
    await followWindow(request.inputs, planned, signal).catch(() => {});
  } catch (error) {
    if (!signal.aborted) refuse(error);
  }
}

function refuse(error) {
  clearErrors();
  const marked = placeErrors(error);
  // The fields may be out of sight.
  const messages = marked.map((field) => `${field.option.label}: ${field.error.textContent}`);
  showInPlan((marked.length ? messages : [error.message]).map((text) => notice("error", text)));
  return marked;
}

async function submit(onSubmitted) {
  if (!source.value) {
    source.complain("Choose data first: browse, upload a file, or type a path.");
    return source.control.focus();
  }
  nextPlan();
  const body = readRequest(selection);
  run.ariaDisabled = "true";
  try {
    checkFields();
    const job = await call("POST", "jobs", { body, headers: { "Idempotency-Key": keyFor(body) } });
    submission = {};
    // The next job must not replace this one's result unasked.
    clearTarget();
    onSubmitted(job);
  } catch (error) {
    refuse(error)[0]?.control.focus();
  } finally {
    run.ariaDisabled = null;
  }
}

/** Pressing again after a lost answer must not make a second job. */
function keyFor(body) {
  const text = JSON.stringify(body);
  if (submission.text !== text) {
    submission = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  }
  return submission.key;
}

/** Files and workers may have changed while another view was shown. */
export function resumeComposing() {
  if (isReadable || !source.value) plan();
  else look();
}
