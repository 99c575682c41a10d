// Signing in and out. The token is traded for a cookie that scripts cannot read.

import { call, get } from "./api.js";
import { byId, fill } from "./dom.js";
import { recall, remember } from "./memory.js";

let me;

export const isAdministrator = () => me?.administrator;
/** Whether jobs of several users are in view. */
export const showsOwners = () => me?.administrator && me.has_users;

/** What the page holds is one user's, so it starts afresh for another. */
export async function identify(signal) {
  const earlier = me;
  me = await get("me", signal);
  if (earlier && earlier.name !== me.name) location.replace(location.pathname);
  fill(byId("user"), `Signed in as ${me.name}`);
  byId("user").hidden = !me.has_users;
  byId("dashboard").hidden = !me.administrator;
}

export const hasSignedIn = () => recall("signed in") === "yes";

export function startSession(onSignedIn) {
  // Where the link that the service prints leads.
  if (location.hash === "#signed-in") {
    remember("signed in", "yes");
    history.replaceState(null, "", location.pathname);
  }
  window.addEventListener("signed-out", askForToken);
  byId("sign-in-form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await call("POST", "login", { body: { token: byId("token").value.trim() } });
    } catch (error) {
      fill(byId("token-error"), error.message);
      return byId("token").select();
    }
    event.target.reset();
    fill(byId("token-error"));
    remember("signed in", "yes");
    onSignedIn();
  };
  byId("sign-out").onclick = async () => {
    await call("POST", "logout");
    remember("signed in", "no");
    // Nothing of what was shown stays in the page.
    location.reload();
  };
}

export function showApp() {
  byId("sign-in").hidden = true;
  byId("app").hidden = byId("links").hidden = false;
  byId("sign-out").hidden = !hasSignedIn();
}

function askForToken() {
  if (!byId("sign-in").hidden) return;
  byId("picker").close();
  byId("sign-in").hidden = false;
  byId("app").hidden = byId("links").hidden = true;
  byId("token").focus();
}
