// What the form holds, kept for this tab so that it outlasts a reload.

const KEY = `xpool ${location.pathname} draft`;

/** A browser may be set to refuse storage. */
function stored(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}

export const loadDraft = () => stored((storage) => JSON.parse(storage.getItem(KEY)));
export const saveDraft = (draft) =>
  stored((storage) => storage.setItem(KEY, JSON.stringify(draft)));
export const dropDraft = () => stored((storage) => storage.removeItem(KEY));
