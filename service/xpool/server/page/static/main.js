// Starts the page, and shows the view that the address names: #job/ID, or else a new job.

import { composeFrom, resumeComposing, startComposing } from "./compose.js";
import { byId } from "./dom.js";
import { closeJob, openJob } from "./job.js";
import { markCurrentJob, refreshJobs } from "./jobs.js";
import { returnToWantedPage, showApp, startSession } from "./session.js";

function route({ movesFocus }) {
  const id = location.hash.match(/^#job\/([\w-]+)$/)?.[1];
  byId("compose").hidden = Boolean(id);
  byId("job").hidden = !id;
  document.title = "xpool";
  markCurrentJob();
  if (id) openJob(id, edit);
  else (closeJob(), resumeComposing());
  if (!movesFocus) return;
  byId(id ? "job" : "compose")
    .querySelector("h1")
    .focus();
  scrollTo(0, 0);
}

function edit(job) {
  composeFrom(job);
  location.hash = "new";
}

function submitted(job) {
  location.hash = `job/${job.jobID}`;
  refreshJobs();
}

window.addEventListener("jobs-listed", () => {
  if (!byId("app").hidden || returnToWantedPage()) return;
  const movesFocus = !byId("sign-in").hidden;
  showApp();
  route({ movesFocus });
});
window.addEventListener("hashchange", () => byId("app").hidden || route({ movesFocus: true }));
// A file that is dropped beside its field must not replace the page.
for (const name of ["dragover", "drop"]) {
  window.addEventListener(name, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
byId("to-jobs").onclick = () => byId("jobs-title").focus();
startSession(refreshJobs);
startComposing(submitted);
refreshJobs();
