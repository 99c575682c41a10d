// The controls of a field that names data: a path, a browser of the data roots, and uploads.

import { call, latestOnly, upload } from "./api.js";
import { button, el, fill } from "./dom.js";
import { pick } from "./picker.js";
import { bytes } from "./words.js";

export function dataControls(field) {
  const { control } = field;
  const status = el("div.upload", { role: "status" });
  const nextUpload = latestOnly();
  const forget = () => (nextUpload(), fill(status));

  function choose(source) {
    control.value = source;
    control.dispatchEvent(new Event("change", { bubbles: true }));
  }

  async function send(file) {
    // Until the file has arrived, a job must not run on what was chosen before.
    choose("");
    const signal = nextUpload();
    const bar = el("progress", { max: 1, value: 0, "aria-label": "Upload" });
    field.complain("");
    fill(status, el("span", {}, `Uploading ${file.name}`), bar, button("Stop", forget, ".link"));
    try {
      const { source, size } = await upload(file, (share) => (bar.value = share), signal);
      choose(source);
      const remove = button("Remove from the service", () => removeUpload(source), ".link");
      fill(status, el("span", {}, `Uploaded ${file.name} (${bytes(size)})`), remove);
    } catch (error) {
      if (signal.aborted) return;
      fill(status);
      field.complain(error.message);
    }
  }

  async function removeUpload(source) {
    try {
      await call("DELETE", `uploads/${source.replace("upload:", "")}`);
      choose("");
      control.focus();
    } catch (error) {
      field.complain(error.message);
    }
  }

  const files = el("input", { type: "file", hidden: true, id: `${control.id}-file` });
  files.onchange = () => {
    if (files.files.length) send(files.files[0]);
    files.value = "";
  };
  control.addEventListener("change", forget);
  control.addEventListener("replaced", forget);
  const row = el(
    "div.chooser",
    {},
    control,
    button("Browse…", () => pick(choose)),
    button("Upload…", () => files.click()),
    files,
  );
  acceptDrops(row, send, (message) => field.complain(message));
  return [row, status];
}

function acceptDrops(element, send, complain) {
  element.ondragover = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    element.classList.add("dropping");
  };
  element.ondragleave = () => element.classList.remove("dropping");
  element.ondrop = (event) => {
    const { files, items } = event.dataTransfer;
    element.classList.remove("dropping");
    if (!files.length) return;
    event.preventDefault();
    if (files.length > 1) complain("Drop one file at a time.");
    else if (items[0].webkitGetAsEntry()?.isDirectory) complain("Zip a Zarr store to upload it.");
    else send(files[0]);
  };
}
