// A request as a command for a terminal.

import { button, el, fold } from "./dom.js";
import { needsToken } from "./session.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** One input to a line. */
function body({ process, inputs }) {
  const lines = Object.entries(inputs).map(
    ([name, value]) => `    "${name}": ${JSON.stringify(value)}`,
  );
  return `{"process": "${process}", "inputs": {\n${lines.join(",\n")}\n  }}`;
}

const isLoopback = /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname);

export const curlCommand = (request) =>
  [
    `curl ${quoted(new URL("jobs", document.baseURI).href)}`,
    // curl would send even these, with the token, to the proxy in http_proxy.
    ...(isLoopback ? ["--noproxy '*'"] : []),
    ...(needsToken() ? ['-H "Authorization: Bearer $XPOOL_TOKEN"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${quoted(body(request))}`,
  ].join(" \\\n  ");

/** A fold with text to copy, which is in its `code` property. */
export function copyable(title, text = "") {
  const code = el("pre", { tabIndex: 0 }, text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch {
      // Only pages served over HTTPS or from this machine get the clipboard.
      if (!document.execCommand("copy")) return;
    }
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1500);
  });
  return Object.assign(fold(title, code, copy), { code });
}
