// The view of one job.

import { call, jobPath, latestOnly } from "./api.js";
import { copyable, curlCommand } from "./curl.js";
import { button, byId, el, facts, fill, notice } from "./dom.js";
import { badge, isActive, updateJob } from "./jobs.js";
import { hidePreview } from "./preview.js";
import { offerResult } from "./result.js";
import { isAdministrator, showsOwners } from "./session.js";
import { timeLeftEstimator, watch } from "./watching.js";
import { duration, jobSubtitle, jobTitle, moment, secondsBetween } from "./words.js";

const next = latestOnly();
const [actions, notices] = [byId("job-actions"), byId("job-notices")];

export function closeJob() {
  next();
  hidePreview();
}

export function openJob(id, onEdit) {
  closeJob();
  const signal = next();
  const timeLeft = timeLeftEstimator();
  let shown;
  for (const part of ["title", "summary", "details"]) fill(byId(`job-${part}`));
  byId("job-state").hidden = byId("job-details").hidden = true;

  function show(job) {
    if (signal.aborted || Date.parse(job.updated) < Date.parse(shown?.updated)) return;
    updateJob(job);
    showProgress(job, timeLeft(job));
    if (job.status !== shown?.status) showStatus(job, { show, onEdit, signal });
    else if (job.warnings.length !== shown.warnings.length) showNotices(job);
    shown = job;
  }
  const gone = () => {
    fill(byId("job-title"), "No such job");
    fill(byId("job-summary"), "It may have been removed. Choose another from the list.");
  };
  watch(id, show, gone, signal);
}

function showProgress(job, timeLeft) {
  const bar = byId("job-progress");
  bar.hidden = !isActive(job);
  bar.value = job.progress;
  const took = job.started && job.finished && duration(secondsBetween(job.started, job.finished));
  const words = {
    running: [`${job.progress}%`, job.message, timeLeft],
    successful: [took && `in ${took}`, job.message !== "Done" && job.message],
    failed: [took && `in ${took}`],
  }[job.status] ?? [job.message];
  fill(byId("job-message"), words.filter(Boolean).join(" · "));
}

function showStatus(job, context) {
  const hadFocus = actions.contains(document.activeElement);
  const name = jobTitle(job);
  document.title = `${name} · xpool`;
  fill(byId("job-title"), name);
  fill(byId("job-summary"), jobSubtitle(job));
  fill(byId("job-status"), badge({ status: job.status }));
  fill(actions, buttons(job, context));
  showNotices(job);
  showDetails(job);
  byId("job-state").hidden = byId("job-details").hidden = false;
  if (hadFocus) byId("job-title").focus();
  hidePreview();
  if (job.status === "successful") offerResult(job, context.signal);
}

function showNotices(job) {
  const failure = job.status === "failed" && notice("error", job.message);
  fill(
    notices,
    failure,
    job.warnings.map((warning) => notice("warning", warning)),
  );
}

function buttons(job, { show, onEdit }) {
  const send = (method, rest) =>
    call(method, jobPath(job.jobID, rest)).then(show, (error) =>
      notices.append(notice("error", error.message)),
    );
  const remove = () => confirm("Delete this job's result from the service?") && send("DELETE");
  return [
    isActive(job) && button("Cancel", () => send("POST", "/cancel")),
    isActive(job) &&
      isAdministrator() &&
      el("a.button", { href: "dashboard/", target: "_blank" }, "Watch the workers"),
    button("Edit as new job", () => onEdit(job)),
    job.status === "successful" && !job.inputs.target && button("Delete result", remove),
  ];
}

function showDetails(job) {
  const inputs = Object.entries(job.inputs).map(([name, value]) => [
    name,
    typeof value === "string" ? value : JSON.stringify(value),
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
