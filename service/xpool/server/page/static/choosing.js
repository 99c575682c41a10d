// The controls of a field that names data: a path, a browser of the data roots, and uploads.

import { call, get, latestOnly, upload } from "./api.js";
import { button, el, fill } from "./dom.js";
import { pick } from "./picker.js";
import { untilReleased } from "./steady.js";
import { bytes } from "./words.js";

export function dataControls(field) {
  const { control } = field;
  const status = el("div.upload", { role: "status" });
  const nextUpload = latestOnly();
  const forget = () => (nextUpload(), fill(status));
  // The field's own mark is for what it holds, which a file that is refused does not change.
  const complain = (message) => fill(status, el("p.field-error", { role: "alert" }, message));

  function choose(source) {
    control.value = source;
    control.dispatchEvent(new Event("change", { bubbles: true }));
  }

  async function send(file) {
    if (!file.size) return complain(`'${file.name}' is empty. Copy or download it again.`);
    // Until the file has arrived, a job must not run on what was chosen before.
    choose("");
    const signal = nextUpload();
    const bar = el("progress", { max: 1, value: 0, "aria-label": "Upload" });
    fill(status, el("span", {}, `Uploading ${file.name}`), bar, button("Stop", forget, ".link"));
    try {
      choose((await upload(file, (share) => (bar.value = share), signal)).source);
    } catch (error) {
      if (!signal.aborted) complain(error.message);
    }
  }

  /** The field has only an upload's ID, so its name stands below. */
  async function nameUpload() {
    const signal = nextUpload();
    const listed = control.value.startsWith("upload:") && get("uploads", signal).catch(() => {});
    const found = listed && (await listed)?.uploads.find((one) => one.source === field.text);
    await untilReleased();
    if (signal.aborted) return;
    if (!found) return fill(status);
    const remove = button("Remove from the service", () => removeUpload(found.source), ".link");
    fill(status, el("span", {}, `Uploaded ${found.name} (${bytes(found.size)})`), remove);
  }

  async function removeUpload(source) {
    try {
      await call("DELETE", `uploads/${source.replace("upload:", "")}`);
      choose("");
      control.focus();
    } catch (error) {
      complain(error.message);
    }
  }

  const files = el("input", { type: "file", hidden: true, id: `${control.id}-file` });
  files.onchange = () => {
    if (files.files.length) send(files.files[0]);
    files.value = "";
  };
  control.addEventListener("change", nameUpload);
  control.addEventListener("replaced", nameUpload);
  const row = el(
    "div.chooser",
    {},
    control,
    button("Browse…", () => pick(choose)),
    button("Upload…", () => files.click()),
    files,
  );
  acceptDrops(row, send, complain);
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
