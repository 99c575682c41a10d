// Calls to the service. Every URL is relative, so that the page works under a path prefix.

import { parse } from "./json.js";

const UNREACHABLE = "The service does not answer. Check that it runs, and try again.";
// No answer at all, a proxy's for a service that is away, or the service's own for an outage.
const OUTAGES = [0, 502, 503, 504];
let isLost = false;

class Refusal extends Error {
  constructor(status, problem) {
    super(problem?.detail ?? (status ? `The service answered ${status}. Try again.` : UNREACHABLE));
    this.status = status;
    this.isOutage = OUTAGES.includes(status);
    this.fields = problem?.errors ?? {};
  }
}

export const jobPath = (id, rest = "") => `jobs/${encodeURIComponent(id)}${rest}`;

/** A list gives its name once for each item. Absent values are left out. */
export function withQuery(path, values) {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => [name, one]),
  );
  return `${path}?${new URLSearchParams(pairs)}`;
}

export async function call(method, path, { body, headers, signal } = {}) {
  let [status, text] = [0, ""];
  try {
    const response = await fetch(path, {
      method,
      signal,
      cache: "no-store",
      body: body && JSON.stringify(body),
      headers: {
        Accept: "application/json",
        ...(body && { "Content-Type": "application/json" }),
        ...headers,
      },
    });
    [status, text] = [response.status, await response.text()];
  } catch {
    // Unless it was aborted, it counts as an answer with the status 0.
  }
  signal?.throwIfAborted();
  return answer(status, text, path);
}

export const get = (path, signal) => call("GET", path, { signal });

/** Unlike fetch, XMLHttpRequest tells how much has been sent. */
export async function upload(file, onProgress, signal) {
  const request = new XMLHttpRequest();
  request.open("POST", withQuery("uploads", { name: file.name }));
  request.setRequestHeader("Content-Type", "application/octet-stream");
  request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
  signal.onabort = () => request.abort();
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(file);
  });
  signal.throwIfAborted();
  return answer(request.status, request.responseText, "uploads");
}

/** For work of which only the latest matters: each call aborts the signal that it gave before. */
export function latestOnly() {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return controller.signal;
  };
}

/** If an outage caused the error, calls `recover` when the service answers again. */
export function afterOutage(error, recover, signal) {
  if (error.isOutage)
    window.addEventListener("reconnected", () => recover(), { once: true, signal });
}

function answer(status, text, path) {
  const wasLost = isLost;
  isLost = OUTAGES.includes(status);
  if (wasLost && !isLost) window.dispatchEvent(new Event("reconnected"));
  const document = parsed(text);
  if (status >= 200 && status < 300) return document;
  if (status === 401 && path !== "login") window.dispatchEvent(new Event("signed-out"));
  throw new Refusal(status, document);
}

function parsed(text) {
  try {
    return parse(text);
  } catch {
    return null; // An empty answer, or a proxy's error page.
  }
}
