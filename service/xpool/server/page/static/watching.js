// Following one job for as long as it can change, also through restarts of the service.

import { get, jobPath } from "./api.js";
import { hasResult, isActive } from "./jobs.js";
import { parse } from "./json.js";

const PAUSE = 2000;

export async function watch(id, onJob, onGone, signal) {
  while (!signal.aborted) {
    try {
      const job = await get(jobPath(id), signal);
      onJob(job);
      // A result may yet be deleted or replaced, which no stream tells.
      if (!isActive(job) && !hasResult(job)) return;
      if (isActive(job) && !document.hidden) await follow(id, onJob, signal);
      if (hasResult(job) && document.hidden) {
        await new Promise((resolve) => onVisibilityChange(resolve, signal));
        continue;
      }
    } catch (error) {
      if (error.status === 404) onGone();
      if (error.status === 404 || error.status === 401) return;
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
  }
}

const onVisibilityChange = (act, signal) =>
  document.addEventListener("visibilitychange", act, { once: true, signal });

/** Until the job or its stream ends. */
function follow(id, onJob, signal) {
  return new Promise((resolve) => {
    const events = new EventSource(jobPath(id, "/events"));
    const stop = () => (events.close(), resolve());
    events.onmessage = ({ data }) => {
      const job = parse(data);
      onJob(job);
      if (!isActive(job)) stop();
    };
    events.onerror = stop;
    signal.addEventListener("abort", stop);
    // A browser opens only six connections to a service, for all its tabs together.
    onVisibilityChange(stop, signal);
  });
}
