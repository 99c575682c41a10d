// The view that makes a new job. After each change the service plans it, and reads its source anew.

import { call, get, latestOnly, withQuery } from "./api.js";
import { bareRequest } from "./bare.js";
import { copyable, curlCommand } from "./curl.js";
import { clearDataset, showDataset, variablesIn } from "./dataset.js";
import { byId, el, fill } from "./dom.js";
import { openDraft, saveDraft } from "./draft.js";
import {
  checkFields,
  clearTarget,
  fields,
  form,
  readRequest,
  readTexts,
  resetOptions,
  tidy,
  writeRequest,
  writeTexts,
} from "./form.js";
import { markRefusals } from "./marks.js";
import { markPlanStale, showPlan } from "./plan.js";
import { userName } from "./session.js";
import { untilReleased } from "./steady.js";

const [TYPING_PAUSE, RETRY_PAUSE] = [350, 1000];
// Refusals then describe values as the fields take them, and not as JSON.
const AS_TYPED = { Prefer: "syntax=text" };
// Unlike other notices of an outage, it is still true when the service is back.
const UNANSWERED = {
  fields: {},
  message: "The job may not have started. Press Run job again: it will not run twice.",
};
const [source, group] = [fields.get("source"), fields.get("group")];
const next = latestOnly();
const run = byId("run");
const curl = copyable("The same with curl");

/** The table's `dims`, `variables` and `unticked`, and the source and group that they are `of`. */
let selection = {};
/** The latest answers. Each has the `document` or the `refusal`, and what was `asked`. */
let [looked, planned, submitted] = [{}, {}, {}];
/** The dimensions that the window names, where they are not the usual ones. */
let followed;

export function startComposing(onSubmitted) {
  fill(byId("plan-curl"), curl);
  form.oninput = ({ target }) => {
    if (target === source.control || target === group.control) keepDraft();
    else if (target.name) refresh(TYPING_PAUSE);
  };
  form.onchange = ({ target }) => namesData(target) && refresh();
  // Enter in a field that names data means "look at this", not "run the job".
  form.onkeydown = (event) => {
    if (event.key !== "Enter" || !namesData(event.target)) return;
    event.preventDefault();
    event.target.dispatchEvent(new Event("change", { bubbles: true }));
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    if (!run.ariaDisabled) submit(onSubmitted);
  };
  byId("reset-options").onclick = () => (resetOptions(), refresh());
  document.querySelector('a.button[href="#new"]').onclick = () => (clearTarget(), refresh());
  // Files may have changed while another window was in use, or the service was away.
  window.addEventListener("focus", () => form.checkVisibility() && refresh());
  window.addEventListener("reconnected", () => form.checkVisibility() && refresh(RETRY_PAUSE));
  // By then the user is known.
  window.addEventListener("jobs-listed", restoreDraft, { once: true, capture: true });
}

function restoreDraft() {
  const draft = openDraft(userName());
  if (draft) writeTexts(draft.texts);
  selection = draft?.selection ?? {};
}

export function composeFrom({ processID, inputs }) {
  // With other inputs it is another result, so replacing the target takes a new tick.
  writeRequest(processID, { ...inputs, overwrite: undefined });
  const variables = inputs.variables ? [inputs.variables].flat() : undefined;
  selection = { dims: inputs.dims ?? undefined, variables, of: place() };
  [looked, planned, followed] = [{}, {}];
}

export const resumeComposing = () => refresh();

const namesData = ({ name }) => name === group.name || fields.get(name)?.option.isData;
const place = () => [source.text, group.text];
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const request = () => readRequest({ dims: selection.dims, variables: selection.variables });
const keepDraft = () => saveDraft({ texts: readTexts(), selection });
const query = () => ({
  source: source.value,
  group: group.value,
  dims: selection.dims ?? followed,
});

/** What was chosen in one file means nothing in another. */
function followSource() {
  if (isSame(selection.of, place())) return;
  if (selection.of && selection.of[0] !== source.text) group.value = undefined;
  [selection, looked, planned, followed] = [{ of: place() }, {}, {}];
}

function choose(change) {
  selection = { ...selection, ...change };
  selection.variables = variablesIn(looked.document, selection.unticked);
  refresh();
}

async function refresh(pause = 0) {
  const signal = next();
  followSource();
  keepDraft();
  if (submitted.refusal !== UNANSWERED || !isSame(submitted.asked, request())) {
    submitted.refusal = undefined;
  }
  try {
    await show(signal, { isStale: true });
    if (!source.value) return;
    await new Promise((resolve) => setTimeout(resolve, pause));
    const looksFirst = !looked.document || !isSame(looked.asked, query());
    if (looksFirst) await look(signal);
    await plan(signal);
    await followWindow(signal);
    if (!looksFirst || !isSame(looked.asked, query())) await look(signal);
    if (!isSame(planned.asked, request())) await plan(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

async function answerTo(asked, send, signal) {
  const answer = await send(asked).then(
    (document) => ({ asked, document }),
    (refusal) => ({ asked, refusal }),
  );
  signal.throwIfAborted();
  return answer;
}

async function look(signal) {
  const describe = (asked) => get(withQuery("datasets", asked), signal);
  // The plan refuses dimensions that will not do, and the menus must stay to choose others.
  const withAnyDims = (asked) =>
    describe(asked).catch((refusal) =>
      refusal.fields?.dims ? describe({ ...asked, dims: undefined }) : Promise.reject(refusal),
    );
  const answer = await answerTo(query(), withAnyDims, signal);
  // The table outlasts a lost connection.
  const isAboutData = Object.keys(answer.refusal?.fields ?? {}).length > 0;
  looked = isAboutData ? answer : { document: looked.document, ...answer };
  if (selection.unticked && looked.document) {
    selection.variables = variablesIn(looked.document, selection.unticked);
  }
  await show(signal, { isStale: !isSame(planned.asked, request()) });
}

const askForPlan = (body, signal) => call("POST", "plans", { body, headers: AS_TYPED, signal });

async function plan(signal) {
  const send = async (body) => (checkFields(), askForPlan(body, signal));
  planned = await answerTo(request(), send, signal);
  await show(signal);
}

/** A window may name the dimensions, and they decide which variables are pooled. */
async function followWindow(signal) {
  if (selection.dims || !looked.document) return;
  const { then, like, variables } = planned.asked.inputs;
  // The ticks are among the variables of the dimensions before, so they must not decide.
  const isTicked = Boolean(selection.unticked && variables);
  // A plan has the dimensions of its last step, by the names that like has for them.
  const own = !then && !like && planned.document;
  const bare = bareRequest(planned.asked, isTicked ? undefined : variables);
  const asksAgain = !own || isTicked;
  const answer = asksAgain && (await answerTo(bare, (body) => askForPlan(body, signal), signal));
  if (answer.refusal?.isOutage) return;
  const dims = (answer.document ?? own)?.dims;
  if (!isSame(dims?.toSorted(), looked.document.dims?.toSorted())) followed = dims;
}

/** Draws all from the latest answers, so that none of them can leave a mark behind. */
async function show(signal, { isStale } = {}) {
  await untilReleased();
  signal?.throwIfAborted();
  tidy();
  if (looked.document) showDataset(looked.document, selection, choose);
  else clearDataset(source.value && !looked.asked && el("p.quiet", {}, "Reading…"));
  // Files that each get a result need not join into one dataset.
  const mustJoin = !planned.document && !fields.get("target").text.includes("{");
  const refusals = [mustJoin && looked.refusal, planned.refusal, submitted.refusal];
  const { marked, messages } = markRefusals(refusals.filter(Boolean));
  fill(curl.code, curlCommand(request()));
  byId("plan-curl").hidden = !(looked.document ?? planned.document);
  const waiting = source.value ? "Planning…" : "Choose data to see what the job would make.";
  showPlan(planned.document, messages, waiting, Boolean(planned.asked?.inputs.then));
  if (isStale && source.value) markPlanStale();
  return marked;
}

async function submit(onSubmitted) {
  run.ariaDisabled = "true";
  followSource();
  // Which variables are meant depends on the dimensions.
  if (selection.unticked && !isSame(looked.asked, query())) await refresh();
  const body = request();
  // Pressing again after a lost answer must not make a second job.
  if (!isSame(submitted.asked, body)) submitted = { asked: body, key: randomKey() };
  try {
    checkFields();
    const headers = { ...AS_TYPED, "Idempotency-Key": submitted.key };
    const job = await call("POST", "jobs", { body, headers });
    next();
    submitted = {};
    // The next job must not replace this one's result unasked.
    clearTarget();
    keepDraft();
    onSubmitted(job);
  } catch (refusal) {
    submitted.refusal = refusal.isOutage && refusal.status !== 503 ? UNANSWERED : refusal;
    (await show())[0]?.control?.focus();
  } finally {
    run.ariaDisabled = null;
  }
}

const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
