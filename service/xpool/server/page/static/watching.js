// Following one job until it ends, also through restarts of the service.

import { get, jobPath } from "./api.js";
import { isActive } from "./jobs.js";
import { parse } from "./json.js";
import { duration, secondsBetween } from "./words.js";

const RETRY_PAUSE = 2000;

export async function watch(id, onJob, onGone, signal) {
  while (!signal.aborted) {
    try {
      const job = await get(jobPath(id), signal);
      onJob(job);
      if (!isActive(job) || (!document.hidden && (await follow(id, onJob, signal)))) return;
    } catch (error) {
      if (error.status === 404) onGone();
      if (error.status === 404 || error.status === 401) return;
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_PAUSE));
  }
}

/** Whether the job ended before its stream did. */
function follow(id, onJob, signal) {
  return new Promise((resolve) => {
    const events = new EventSource(jobPath(id, "/events"));
    const stop = (hasEnded) => (events.close(), resolve(hasEnded));
    events.onmessage = ({ data }) => {
      const job = parse(data);
      onJob(job);
      if (!isActive(job)) stop(true);
    };
    events.onerror = () => stop(false);
    signal.addEventListener("abort", () => stop(false));
    // A browser opens only six connections to a service, for all its tabs together.
    document.addEventListener("visibilitychange", () => stop(false), { once: true });
  });
}

/** From each of a job's documents in turn, its time left. Only the service's clock counts. */
export function timeLeftEstimator() {
  let first;
  return (job) => {
    const done = shareDone(job);
    if (job.status !== "running" || !done) return "";
    if (!first || done < shareDone(first) || job.started !== first.started) first = job;
    // A resumed job starts with blocks done, so the pace seen here is better, once there is one.
    const isSeen = done > shareDone(first) && secondsBetween(first.updated, job.updated) >= 5;
    const [since, from] = isSeen ? [first.updated, shareDone(first)] : [job.started, 0];
    const left = (secondsBetween(since, job.updated) * (1 - done)) / (done - from);
    return left < 2 ? "nearly done" : `about ${duration(left)} left`;
  };
}

/** A long job may take many minutes over its first percent, so blocks are the finer measure. */
function shareDone({ message, progress }) {
  const [, done, all] = message.match(/(\d+) of (\d+) blocks/) ?? [];
  return all > 0 ? done / all : progress / 100;
}
