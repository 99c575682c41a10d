// Signing in and out. The token is traded for a cookie that scripts cannot read.

import { afterOutage, call, get } from "./api.js";
import { showBanner } from "./banner.js";
import { byId, fill } from "./dom.js";
import { dropDraft } from "./draft.js";

const RETRY_PAUSE = 2000;
// Anyone can make a link that asks to be led on. No part may begin with . or %, which could climb.
const OWN_PAGES = /^(docs|dashboard(\/(\w[\w.%-]*)?)*)$/;
let me;
let signOutTimer;

const showNotice = (text) => showBanner("session-notice", text);

export const isAdministrator = () => me?.administrator;
export const userName = () => me.name;
export const needsToken = () => me?.admitted_by !== "account";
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
  byId("sign-out").hidden = me.admitted_by !== "session";
}

/** `refresh` asks the service until it answers, and shows the page to whoever is signed in. */
export function startSession(refresh) {
  window.addEventListener("signed-out", askForToken);
  byId("sign-in-form").onsubmit = async (event) => {
    event.preventDefault();
    try {
      await call("POST", "login", { body: { token: byId("token").value.trim() } });
    } catch (error) {
      fill(byId("token-error"), error.message);
      afterOutage(error, () => fill(byId("token-error")));
      if (error.isOutage) refresh();
      return byId("token").select();
    }
    event.target.reset();
    fill(byId("token-error"));
    refresh();
  };
  byId("sign-out").onclick = signOut;
}

/** Goes back to the page that sent the browser here to sign in, and tells whether it does. */
export function returnToWantedPage() {
  const wanted = new URLSearchParams(location.search).get("next");
  if (wanted === null) return false;
  history.replaceState(null, "", location.pathname + location.hash);
  if (!OWN_PAGES.test(wanted)) return false;
  if (wanted !== "docs" && !me.administrator) {
    showNotice("The dashboard is the administrator's.");
    return false;
  }
  location.replace(wanted);
  return true;
}

export function showApp() {
  byId("sign-in").hidden = true;
  byId("app").hidden = byId("links").hidden = false;
}

/** Only the service can end the session, since scripts cannot touch its cookie. */
async function signOut() {
  clearTimeout(signOutTimer);
  try {
    await call("POST", "logout");
  } catch (error) {
    if (error.isOutage) {
      signOutTimer = setTimeout(signOut, RETRY_PAUSE);
      return showNotice(
        "You are still signed in. Keep this tab open: it signs you out when the service is back.",
      );
    }
    if (error.status !== 401) return showNotice(`You are still signed in. ${error.message}`);
  }
  // Nothing of what was shown stays in the page.
  dropDraft();
  location.reload();
}

function askForToken() {
  if (!byId("sign-in").hidden) return;
  byId("picker").close();
  byId("sign-in").hidden = false;
  byId("app").hidden = byId("links").hidden = true;
  byId("token").focus();
}
