// What this browser knows and the service does not. A browser may be set to refuse storage,
// and then it lasts only until the page is loaded again.

const known = new Map();
const keyOf = (name) => `xpool ${location.pathname} ${name}`;

export function recall(name) {
  try {
    return known.get(name) ?? localStorage.getItem(keyOf(name));
  } catch {
    return null;
  }
}

export function remember(name, text) {
  known.set(name, text);
  try {
    localStorage.setItem(keyOf(name), text);
  } catch {
    // It is in the map.
  }
}
