// Added to the Dask dashboard's pages. Once their websocket closes, they stand still but look live.

{
  const PAUSE = 2000;
  // Behind a proxy that passes no websockets, the page would otherwise reload without a rest.
  const PAUSE_IF_NEVER_OPEN = 20_000;
  let isFrozen = false;

  function showFrozen() {
    const cover = document.createElement("div");
    const words = cover.appendChild(document.createElement("p"));
    cover.role = "alert";
    cover.style =
      "position: fixed; inset: 0; z-index: 100000; background: #8888; pointer-events: none";
    words.style =
      "margin: 0; padding: 1em; background: #fff5dc; color: #8a5a00; font: 600 15px sans-serif; text-align: center";
    words.textContent = "This dashboard is not live: its connection is lost. Trying again…";
    document.body.append(cover);
  }

  /** Without a session, loading it again leads to the sign-in form. */
  async function reloadWhenBack() {
    const answer = await fetch(location.href, { cache: "no-store" }).catch(() => null);
    if ([200, 401, 403].includes(answer?.status)) location.reload();
    else setTimeout(reloadWhenBack, PAUSE);
  }

  // Bokeh's own events about its connection differ from version to version.
  window.WebSocket = class extends WebSocket {
    constructor(...values) {
      super(...values);
      if (!new URL(this.url).pathname.endsWith("/ws")) return;
      let pause = PAUSE_IF_NEVER_OPEN;
      this.addEventListener("open", () => (pause = PAUSE));
      this.addEventListener("close", () => {
        if (isFrozen) return;
        isFrozen = true;
        showFrozen();
        setTimeout(reloadWhenBack, pause);
      });
    }
  };
}
