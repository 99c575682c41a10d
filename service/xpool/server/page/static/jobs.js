// The list of jobs, which is kept up to date.

import { get, latestOnly } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { identify, showsOwners } from "./session.js";
import { jobSubtitle, jobTitle, moment, STATUSES } from "./words.js";

const [PAGE, MOST] = [20, 1000];
const [BUSY_PAUSE, IDLE_PAUSE] = [1500, 6000];
const list = byId("jobs");
const next = latestOnly();
const items = new Map();
let limit = PAGE;
let timer;

export const isActive = (job) => job.status === "accepted" || job.status === "running";

export function badge({ status, progress }) {
  const text =
    status === "running" && progress ? `${STATUSES[status]} ${progress}%` : STATUSES[status];
  return el(`span.badge.${status}`, {}, text);
}

/** Tells "jobs-listed" to the window after each answer, which also shows that access is granted. */
export async function refreshJobs() {
  const signal = next();
  clearTimeout(timer);
  let pause = BUSY_PAUSE;
  try {
    // Each time, since another tab may have signed in as someone else.
    await identify(signal);
    const { jobs, links } = await get(`jobs?limit=${limit}`, signal);
    showJobs(jobs, limit < MOST && links.some((link) => link.rel === "next"));
    if (!jobs.some(isActive)) pause = IDLE_PAUSE;
    showOffline("");
    window.dispatchEvent(new Event("jobs-listed"));
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 401) return showOffline("");
    showOffline(error.status ? error.message : "The service does not answer. Trying again…");
  }
  if (!document.hidden) timer = setTimeout(refreshJobs, pause);
}

export function updateJob(job) {
  const link = items.get(job.jobID)?.firstChild;
  if (!link) return;
  fill(
    link,
    el("span.name", {}, jobTitle(job)),
    badge(job),
    el("span.quiet.what", {}, showsOwners() && `${job.owner} · `, jobSubtitle(job)),
    el("time.quiet", { dateTime: job.created }, moment(job.created)),
  );
}

export function markCurrentJob() {
  for (const { firstChild: link } of items.values()) {
    link.ariaCurrent = link.hash === location.hash ? "page" : null;
  }
}

/** Items stay in place, so that the keyboard's focus does too. */
function showJobs(jobs, hasOlder) {
  const ids = new Set(jobs.map((job) => job.jobID));
  for (const [id, item] of items) if (!ids.has(id)) (item.remove(), items.delete(id));
  jobs.forEach((job, place) => {
    if (!items.has(job.jobID)) {
      items.set(job.jobID, el("li", {}, el("a", { href: `#job/${job.jobID}` })));
      list.insertBefore(items.get(job.jobID), list.children[place] ?? null);
    }
    const item = items.get(job.jobID);
    if (item.dataset.updated !== job.updated) updateJob(job);
    item.dataset.updated = job.updated;
  });
  markCurrentJob();
  byId("no-jobs").hidden = jobs.length > 0;
  byId("older-jobs").hidden = !hasOlder;
}

function showOffline(message) {
  const banner = byId("offline");
  if (banner.textContent !== message) fill(banner, message);
  banner.hidden = !message;
}

byId("older-jobs").onclick = () => {
  limit = Math.min(limit * 2, MOST);
  refreshJobs();
};
document.addEventListener("visibilitychange", () => document.hidden || refreshJobs());
