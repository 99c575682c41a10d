// The dialog that browses the data roots, the uploads and the results of jobs.

import { afterOutage, get, latestOnly, withQuery } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { bytes, jobTitle, moment, summary } from "./words.js";

const MANY = 15;
const [dialog, up, prefix, list] = ["", "-up", "-prefix", "-entries"].map((id) =>
  byId(`picker${id}`),
);
const next = latestOnly();
let onChosen;
let here = "";

export function pick(choose) {
  onChosen = choose;
  dialog.showModal();
  enter(here);
}

async function enter(path) {
  prefix.value = "";
  if (await show(withQuery("folders", { path }), folderView)) focusFirst();
}

async function show(url, view) {
  const signal = next();
  try {
    const { title, parent, rows, note } = view(await get(url, signal));
    fill(byId("picker-path"), title);
    up.disabled = parent === null;
    up.onclick = () => enter(parent);
    fill(list, rows);
    fill(byId("picker-note"), note);
    return true;
  } catch (error) {
    if (signal.aborted) return;
    fill(byId("picker-note"), error.message);
    afterOutage(error, () => dialog.open && show(url, view), signal);
    here = "";
  }
}

function folderView(folder) {
  here = folder.path;
  prefix.hidden = !prefix.value && folder.entries.length < MANY;
  const rows = folder.entries.map(({ name, path, kind, size }) =>
    row(kind, name, { folder: "", store: "Zarr store" }[kind] ?? bytes(size), path),
  );
  const more = folder.truncated ? " or more" : "";
  rows.unshift(
    ...folder.series.map(({ path, pattern, count }) =>
      row("series", `Join all ${pattern} into one`, `${count}${more} files`, path),
    ),
  );
  if (folder.has_slices) rows.unshift(row("series", "Stack the TIFFs as slices", "", folder.path));
  if (folder.is_store) rows.unshift(row("store", "Use this Zarr store", "", folder.path));
  const empty = prefix.value ? "No name begins so." : "There is nothing here.";
  return {
    title: { "": "Data roots", ".": "Data root" }[folder.path] ?? folder.path,
    parent: folder.parent,
    rows,
    note: folder.truncated ? "There are more. Type how the name begins." : !rows.length && empty,
  };
}

function resultsView({ jobs }) {
  prefix.hidden = true;
  const rows = jobs.map((job) => {
    const name = `${jobTitle(job)}: ${summary(job)}`;
    return row("store", name, moment(job.created), `job:${job.jobID}`);
  });
  return {
    title: "Results of jobs",
    parent: here,
    rows,
    note: !rows.length && "No job has finished.",
  };
}

function uploadsView({ uploads }) {
  prefix.hidden = true;
  const rows = uploads.map(({ name, size, created, source }) =>
    row("file", name, `${bytes(size)} · ${moment(created)}`, source),
  );
  return { title: "Uploads", parent: here, rows, note: !rows.length && "Nothing is uploaded." };
}

function row(kind, name, detail, path) {
  const onclick = () => (kind === "folder" ? enter(path) : (dialog.close(), onChosen(path)));
  const parts = [el("span.name", {}, name), el("span.quiet", {}, detail)];
  return el("li", {}, el(`button.entry.${kind}`, { type: "button", onclick }, parts));
}

function focusFirst() {
  (list.querySelector("button") ?? (up.disabled ? byId("picker-close") : up)).focus();
}

prefix.oninput = () => show(withQuery("folders", { path: here, prefix: prefix.value }), folderView);
byId("picker-close").onclick = () => dialog.close();
for (const [id, url, view] of [
  ["picker-uploads", "uploads", uploadsView],
  ["picker-results", "jobs?status=successful&result_gone=false", resultsView],
]) {
  byId(id).onclick = async () => (await show(url, view)) && focusFirst();
}
list.onkeydown = (event) => {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  if (!side) return;
  event.preventDefault();
  event.target.closest("li")?.[side]?.firstChild.focus();
};
