// What a successful job offers: its download, its pictures, and a way to open it.

import { afterOutage, get, jobPath } from "./api.js";
import { copyable } from "./curl.js";
import { byId, el, notice } from "./dom.js";
import { showPreview } from "./preview.js";

const [actions, notices] = [byId("job-actions"), byId("job-notices")];

export async function offerResult(job, signal) {
  const path = jobPath(job.jobID, "/results");
  // Behind a proxy, the service may not know the address by which the browser reaches it.
  const relative = (url) => url.slice(url.lastIndexOf(path));
  try {
    const { result } = await get(`${path}?response=document`, signal);
    const href = relative(result.download);
    if (result.type === "application/json") {
      return actions.prepend(
        el("a.button", { href: jobPath(job.jobID, "/files") }, "List of files"),
      );
    }
    actions.prepend(el("a.button.primary", { href, download: "" }, "Download"));
    showPreview(job);
    if (result.type.includes("zarr")) {
      byId("job-details").append(copyable("Open it in Python", python(job)));
    }
  } catch (error) {
    if (signal.aborted) return;
    const failure = notices.appendChild(notice("error", error.message));
    afterOutage(error, () => (failure.remove(), offerResult(job, signal)), signal);
  }
}

function python({ jobID }) {
  const url = new URL(".", document.baseURI).href.replace(/\/$/, "");
  return `import xpool\n\nresult = xpool.Client(${JSON.stringify(url)}).job("${jobID}").open()`;
}
