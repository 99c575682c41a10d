// The notices at the top of the page.

import { byId, fill } from "./dom.js";

/** Without text it is hidden. The same text is left alone, or a screen reader would repeat it. */
export function showBanner(id, text) {
  const banner = byId(id);
  if (banner.textContent !== text) fill(banner, text);
  banner.hidden = !text;
}
