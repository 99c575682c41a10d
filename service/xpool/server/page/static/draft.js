// What the form holds, kept for this tab and its user so that it outlasts a reload.

let key;

/** A browser may be set to refuse storage. */
function stored(action) {
  try {
    return key && action(sessionStorage);
  } catch {
    return null;
  }
}

export function openDraft(user) {
  key = `xpool ${location.pathname} draft of ${user}`;
  return stored((storage) => JSON.parse(storage.getItem(key)));
}

export const saveDraft = (draft) =>
  stored((storage) => storage.setItem(key, JSON.stringify(draft)));

export function dropDraft() {
  stored((storage) => storage.removeItem(key));
  key = undefined;
}
