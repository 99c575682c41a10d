// The list of jobs, which is kept up to date.

import { get, latestOnly, withQuery } from "./api.js";
import { showBanner } from "./banner.js";
import { byId, el, fill } from "./dom.js";
import { identify, showsOwners } from "./session.js";
import { jobSubtitle, jobTitle, moment, particulars, shortId, statusName } from "./words.js";

const [PAGE, MOST] = [20, 1000];
const [BUSY_PAUSE, IDLE_PAUSE, TYPING_PAUSE] = [1500, 6000, 250];
const FILTERS = {
  All: {},
  Queued: { status: "accepted" },
  Running: { status: "running" },
  Finished: { status: "successful", result_gone: false },
  Failed: { status: "failed" },
  Stopped: { status: "dismissed", result_gone: false },
  "Result gone": { result_gone: true },
};
const [list, search, filter] = ["jobs", "job-search", "job-filter"].map(byId);
const next = latestOnly();
const items = new Map();
let limit = PAGE;
let timer;

export const isActive = (job) => job.status === "accepted" || job.status === "running";
export const hasResult = (job) => job.status === "successful" && !job.result_gone;
const showOffline = (text) => showBanner("offline", text);

export function badge(job, progress) {
  const text = [statusName(job), job.status === "running" && progress > 0 && ` ${progress}%`];
  return el(`span.badge.${job.result_gone ? "gone" : job.status}`, {}, text);
}

/** Tells "jobs-listed" to the window after each answer, which also shows that access is granted. */
export async function refreshJobs() {
  const signal = next();
  clearTimeout(timer);
  let pause = BUSY_PAUSE;
  try {
    // Each time, since another tab may have signed in as someone else.
    await identify(signal);
    const query = { limit, q: search.value.trim() || undefined, ...FILTERS[filter.value] };
    const { jobs, links } = await get(withQuery("jobs", query), signal);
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
  if (!link || link.dataset.updated === job.updated) return;
  link.dataset.updated = job.updated;
  fill(
    link,
    el("span.name", {}, jobTitle(job)),
    badge(job, job.progress),
    el("span.quiet.what", {}, showsOwners() && `${job.owner} · `, jobSubtitle(job)),
    el(
      "span.quiet.particulars",
      {},
      particulars(job).map((one) => el("span", {}, one)),
    ),
    el("time.quiet", { dateTime: job.created }, moment(job.created)),
    el("code.quiet", {}, shortId(job.jobID)),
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
    updateJob(job);
  });
  markCurrentJob();
  const isFiltered = search.value.trim() || filter.selectedIndex > 0;
  const emptiness = isFiltered ? "No job matches." : "Jobs that you run appear here.";
  showBanner("no-jobs", jobs.length ? "" : emptiness);
  byId("older-jobs").hidden = !hasOlder;
}

function filterAfter(pause) {
  next();
  limit = PAGE;
  clearTimeout(timer);
  timer = setTimeout(refreshJobs, pause);
}

fill(
  filter,
  Object.keys(FILTERS).map((name) => new Option(name)),
);
filter.onchange = () => filterAfter(0);
search.oninput = () => filterAfter(TYPING_PAUSE);
byId("older-jobs").onclick = () => {
  limit = Math.min(limit * 2, MOST);
  refreshJobs();
};
document.addEventListener("visibilitychange", () => document.hidden || refreshJobs());
