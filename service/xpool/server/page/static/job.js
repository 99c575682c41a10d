// The view of one job.

import { afterOutage, call, jobPath, latestOnly } from "./api.js";
import { copyable, curlCommand } from "./curl.js";
import { button, byId, el, facts, fill, notice } from "./dom.js";
import { badge, hasResult, isActive, updateJob } from "./jobs.js";
import { withLabels } from "./labels.js";
import { hidePreview } from "./preview.js";
import { offerResult } from "./result.js";
import { isAdministrator, showsOwners } from "./session.js";
import { watch } from "./watching.js";
import {
  duration,
  jobSubtitle,
  jobTitle,
  moment,
  secondsBetween,
  statusName,
  timeLeft,
} from "./words.js";

const WHY_GONE = {
  deleted: "The job finished, and its result was deleted.",
  expired: "The job finished, and its result was removed for its age.",
  replaced: "The job finished, and a later job has written to its target.",
  dismissed: "The job finished, and was dismissed. Its target was left as it is.",
};
const [next, nextStatus] = [latestOnly(), latestOnly()];
const [actions, notices] = [byId("job-actions"), byId("job-notices")];

export function closeJob() {
  next();
  nextStatus();
  hidePreview();
}

export function openJob(id, onEdit) {
  closeJob();
  const signal = next();
  let shown;
  for (const part of ["title", "summary", "details"]) fill(byId(`job-${part}`));
  byId("job-state").hidden = byId("job-details").hidden = true;

  function show(job) {
    if (signal.aborted || Date.parse(job.updated) < Date.parse(shown?.updated)) return;
    updateJob(job);
    if (job.updated !== shown?.updated) showProgress(job);
    if (!shown || statusName(job) !== statusName(shown))
      showStatus(job, { show, onEdit, signal: nextStatus() });
    else if (job.warnings.length !== shown.warnings.length) showNotices(job);
    shown = job;
  }
  const gone = () => {
    fill(byId("job-title"), "No such job");
    fill(byId("job-summary"), "It may have been removed. Choose another from the list.");
  };
  watch(id, show, gone, signal);
}

function showProgress(job) {
  const bar = byId("job-progress");
  bar.hidden = !isActive(job);
  bar.value = job.progress;
  const took = job.started && job.finished && duration(secondsBetween(job.started, job.finished));
  const words = {
    running: [`${job.progress}%`, job.message, timeLeft(job)],
    successful: [took && `in ${took}`, job.message !== "Done" && job.message],
    failed: [took && `in ${took}`],
  }[job.status] ?? [job.message];
  fill(byId("job-message"), WHY_GONE[job.result_gone] ?? words.filter(Boolean).join(" · "));
}

function showStatus(job, context) {
  const hadFocus = actions.contains(document.activeElement);
  const name = jobTitle(job);
  document.title = `${name} · xpool`;
  fill(byId("job-title"), name);
  fill(byId("job-summary"), jobSubtitle(job));
  fill(byId("job-status"), badge(job));
  fill(actions, buttons(job, context));
  showNotices(job);
  showDetails(job);
  byId("job-state").hidden = byId("job-details").hidden = false;
  if (hadFocus) byId("job-title").focus();
  hidePreview();
  if (hasResult(job)) offerResult(job, context.signal);
}

function showNotices(job) {
  const failure = job.status === "failed" && notice("error", withLabels(job.message));
  fill(
    notices,
    failure,
    job.warnings.map((warning) => notice("warning", withLabels(warning))),
  );
}

function buttons(job, { show, onEdit, signal }) {
  const failure = notice("error");
  function complain(error) {
    if (signal.aborted) return;
    fill(failure, error.message);
    notices.append(failure);
    afterOutage(error, () => failure.remove(), signal);
  }
  const send = (method, rest) => call(method, jobPath(job.jobID, rest)).then(show, complain);
  const remove = () => confirm("Delete this job's result from the service?") && send("DELETE");
  return [
    isActive(job) && button("Cancel", () => send("POST", "/cancel")),
    isActive(job) &&
      isAdministrator() &&
      el("a.button", { href: "dashboard/", target: "_blank" }, "Watch the workers"),
    button("Edit as new job", () => onEdit(job)),
    hasResult(job) && !job.inputs.target && button("Delete result", remove),
  ];
}

function showDetails(job) {
  const named = (source) =>
    source in job.upload_names ? `${job.upload_names[source]} (${source})` : source;
  const inputs = Object.entries(job.inputs).map(([name, value]) => [
    name,
    (typeof value === "string" ? value : JSON.stringify(value)).replace(/upload:[\w-]+/g, named),
  ]);
  const request = { process: job.processID, inputs: job.inputs };
  fill(
    byId("job-details"),
    el("h2", {}, "Details"),
    facts([
      ["Job", el("code", {}, job.jobID)],
      ...(showsOwners() ? [["Owner", job.owner]] : []),
      ["Submitted", moment(job.created)],
      ...inputs,
    ]),
    copyable("The same with curl", curlCommand(request)),
  );
}
