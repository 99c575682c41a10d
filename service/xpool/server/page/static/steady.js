// If the layout moves between a press and its release, the click is lost. So changes wait.

let released = Promise.resolve();
let release = () => {};

export const untilReleased = () => released;

function press({ button, target }) {
  // A menu that opens keeps the release to itself.
  if (button || target.closest("select")) return;
  release();
  released = new Promise((resolve) => (release = resolve));
}

window.addEventListener("mousedown", press, true);
for (const name of ["mouseup", "dragend", "contextmenu", "blur"]) {
  window.addEventListener(name, () => release());
}
