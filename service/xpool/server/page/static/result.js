// What a successful job offers: its downloads, its pictures, and ways to open it.

import { afterOutage, get, jobPath } from "./api.js";
import { copyable } from "./curl.js";
import { byId, el, facts, fold, notice } from "./dom.js";
import { showPreview } from "./preview.js";
import { count } from "./words.js";

const [actions, notices] = [byId("job-actions"), byId("job-notices")];
const MOST_FILES = 200;
const quoted = JSON.stringify;

/** For each format, what to import and the call that opens its download as it is. */
const OPENERS = {
  netcdf: (name) => ["xarray as xr", `xr.open_dataset(${quoted(name)})`],
  zarr: (name, job) => [
    "xarray as xr",
    job.processID === "pyramid"
      ? `xr.open_datatree(${quoted(`zip::${name}`)}, engine="zarr")`
      : `xr.open_zarr(${quoted(`zip::${name}`)})`,
  ],
  "ome-zarr": (name) => ["zarr", `zarr.open_group(${quoted(`zip::${name}`)}, mode="r")`],
  geotiff: (name) => ["rioxarray", `rioxarray.open_rasterio(${quoted(name)})`],
  npy: (name) => ["numpy as np", `np.load(${quoted(name)})`],
};

export async function offerResult(job, signal) {
  try {
    const { result } = await get(jobPath(job.jobID, "/results?response=document"), signal);
    if (result.type === "application/json") {
      return notices.append(outcomes(await get(jobPath(job.jobID, "/files"), signal), job));
    }
    showPreview(job);
    const { downloads } = await get(jobPath(job.jobID, "/downloads"), signal);
    const [main, store] = downloads;
    if (store) actions.prepend(link("a.button", store, "Zarr as a zip"));
    actions.prepend(link("a.button.primary", main, "Download"));
    notices.append(copyable("Open the download in Python", locally(main, job)));
    if (result.type.includes("zarr")) {
      byId("job-details").append(copyable("Open it in Python", remotely(job)));
    }
  } catch (error) {
    if (signal.aborted) return;
    const failure = notices.appendChild(notice("error", error.message));
    afterOutage(error, () => (failure.remove(), offerResult(job, signal)), signal);
  }
}

/** Of a job with a result for each file. */
function outcomes({ files }, job) {
  const listed = files.slice(0, MOST_FILES).map((one) => [one.status, one.target]);
  const all = el(
    "a",
    { href: jobPath(job.jobID, "/files"), download: "files.json" },
    "All as JSON",
  );
  return fold(`Results (${count(files.length)})`, facts(listed), all);
}

const link = (tag, { href, name }, text) => el(tag, { href, download: "", title: name }, text);

function locally({ format, name }, job) {
  const [module, call] = OPENERS[format](name, job);
  return `import ${module}\n\nresult = ${call}`;
}

function remotely({ jobID }) {
  const url = new URL(".", document.baseURI).href.replace(/\/$/, "");
  return `import xpool\n\nresult = xpool.Client(${quoted(url)}).job("${jobID}").open()`;
}
