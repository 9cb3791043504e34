/* What each thread did when: its state, and below that its operators and other calls, nested. */
/* global element, figure, withTip, card, legend, PALETTE */
/* exported timelineCard */
"use strict";

const STATE_COLOURS = { Running: "#3fb27f", Runnable: "#f2994a", Blocked: "#aab2c0", Stopped: "#e8637a" };
const INK = "#788396"; /* legible in either theme */
const LABEL_PIXELS = 170, LINE_PIXELS = 16, AXIS_PIXELS = 20, MAX_DEPTH = 4;

/* A line for each thread, lane and depth that has anything. */
function linesOf(timeline) {
  const lines = new Map();
  let open = [], last = "";
  for (let at = 0; at < timeline.slices.length; at += 5) {
    const [thread, lane, name, start, length] = timeline.slices.slice(at, at + 5);
    open = `${thread} ${lane}` === last ? open.filter(end => end > start) : [];
    last = `${thread} ${lane}`;
    const key = (thread * 8 + lane) * 8 + (lane ? open.length : 0);
    if (!lane || open.length < MAX_DEPTH) {
      if (!lines.has(key)) lines.set(key, { thread, lane, slices: [] });
      lines.get(key).slices.push({ name: timeline.names[name], start, length, colour: lane ? PALETTE[name % PALETTE.length] : STATE_COLOURS[timeline.names[name]] });
    }
    open.push(start + length);
  }
  return [...lines.keys()].sort((a, b) => a - b).map(key => lines.get(key));
}

function timelineCard(timeline, durationNs) {
  const lines = linesOf(timeline), whole = durationNs / 1000, view = { start: 0, length: whole };
  if (!lines.length) return null;
  const canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": "Timeline. Plus and minus zoom, and the arrows move.", style: `height:${AXIS_PIXELS + lines.length * LINE_PIXELS}px` });
  const shown = element("span", { class: "faint last", id: "span" });
  const width = () => canvas.clientWidth - LABEL_PIXELS;
  const shareAt = event => (event.offsetX - LABEL_PIXELS) / width();

  function drawLine(pen, line, top) {
    for (const slice of line.slices) {
      const left = Math.max((slice.start - view.start) / view.length, 0) * width();
      const pixels = Math.min((slice.start + slice.length - view.start) / view.length, 1) * width() - left;
      if (pixels <= 0) continue;
      pen.fillStyle = slice.colour;
      pen.fillRect(LABEL_PIXELS + left, top, Math.max(pixels, 0.4), LINE_PIXELS - 2);
      pen.fillStyle = "#141922";
      if (pixels > 44) pen.fillText(slice.name.slice(0, pixels / 7 - 1), LABEL_PIXELS + left + 3, top + 11);
    }
  }

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px monospace";
    pen.fillStyle = INK;
    const decimals = Math.max(Math.ceil(-Math.log10(view.length / 8e6)) + 1, 0);
    for (let tick = 0; tick < 8; tick++) {
      pen.fillText(`| ${((view.start + view.length * tick / 8) / 1e6).toFixed(decimals)} s`, LABEL_PIXELS - 3 + width() * tick / 8, 12);
    }
    lines.forEach((line, index) => {
      const top = AXIS_PIXELS + index * LINE_PIXELS;
      pen.fillStyle = INK;
      if (!index || lines[index - 1].thread !== line.thread) pen.fillText(timeline.threads[line.thread], 0, top + 11, LABEL_PIXELS - 8);
      drawLine(pen, line, top);
    });
    shown.textContent = `showing ${figure(view.length * 1000, "ns")}`;
  }

  function change(factor, around, shift) {
    const length = Math.min(Math.max(view.length * factor, 50), whole);
    view.start = Math.min(Math.max(view.start + (view.length - length) * around + shift * length, 0), whole - length);
    view.length = length;
    draw();
  }

  canvas.onkeydown = event => {
    const step = { "+": [0.5, 0.5, 0], "=": [0.5, 0.5, 0], "-": [2, 0.5, 0], ArrowLeft: [1, 0, -0.2], ArrowRight: [1, 0, 0.2], Escape: [Infinity, 0, 0] }[event.key];
    if (step) change(...step);
  };
  canvas.ondblclick = event => change(0.25, shareAt(event), 0);
  canvas.onpointermove = event => event.buttons && change(1, 0, -event.movementX / width());
  canvas.addEventListener("wheel", event => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    change(event.deltaY < 0 ? 0.7 : 1.4, shareAt(event), 0);
  }, { passive: false });
  withTip(canvas, event => {
    const line = lines[Math.floor((event.offsetY - AXIS_PIXELS) / LINE_PIXELS)], time = view.start + shareAt(event) * view.length;
    const slice = line && shareAt(event) >= 0 && line.slices.find(each => each.start <= time && time <= each.start + each.length + view.length / width());
    return slice && `${slice.name}\n${figure(slice.length * 1000, "ns")}`;
  });
  new ResizeObserver(draw).observe(canvas);

  const omissions = [timeline.least_ns && `anything under ${figure(timeline.least_ns, "ns")}`, timeline.other_threads && `${timeline.other_threads} quieter threads`].filter(part => part);
  const buttons = [["Zoom in", 0.5], ["Zoom out", 2]].map(([text, factor]) => element("button", { onclick: () => change(factor, 0.5, 0) }, text));
  const hint = `Double-click or Ctrl-scroll to zoom, and drag to move.${omissions.length ? ` It leaves out ${omissions.join(", and ")}.` : ""}`;
  return card("timeline-chart", null, null, [element("span", { class: "faint" }, hint), shown, ...buttons], canvas, legend(Object.entries(STATE_COLOURS)));
}
