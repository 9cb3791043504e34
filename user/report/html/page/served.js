/* What a page has only when `opscope view` serves it: Perfetto, and following a growing capture. */
/* global element */
/* exported servedActions */
"use strict";

const PERFETTO = "https://ui.perfetto.dev";
const POLL_MS = 3000;

/* The trace goes from window to window, and never leaves the browser. */
function openInPerfetto(title) {
  const perfetto = window.open(PERFETTO);
  if (!perfetto) return;
  const trace = fetch("trace.pftrace").then(response => response.arrayBuffer());
  const timer = setInterval(() => perfetto.postMessage("PING", PERFETTO), 100);
  addEventListener("message", async function listen(event) {
    if (event.origin !== PERFETTO || event.data !== "PONG") return;
    clearInterval(timer);
    removeEventListener("message", listen);
    perfetto.postMessage({ perfetto: { buffer: await trace, title } }, PERFETTO);
  });
}

/* Reloading forgets a zoom or a search, so it stops once the reader starts to look around. */
function servedActions(data) {
  const follow = element("input", { type: "checkbox", checked: "" });
  const timer = setInterval(async () => {
    try {
      if (follow.checked && await (await fetch("state")).text() !== data.served) location.reload();
    } catch (error) {
      clearInterval(timer);
    }
  }, POLL_MS);
  for (const kind of ["click", "input"]) document.querySelector("main").addEventListener(kind, () => { follow.checked = false; });
  return [element("label", {}, follow, " Follow the capture"),
    element("a", { href: "trace.pftrace", download: "opscope.pftrace" }, "Save the trace"),
    element("button", { id: "perfetto", onclick: () => openInPerfetto(data.title) }, "Open in Perfetto")];
}
