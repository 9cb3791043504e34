/* What every part of the page is built from. Names from a target only ever become text nodes. */
/* exported element, drawing, figure, withTip, showTip, card, legend, PALETTE */
"use strict";

const PALETTE = ["#4c8df6", "#f2994a", "#3fb27f", "#b07ce8", "#e8637a", "#2fb5c7", "#c9b03a", "#a0785a", "#8a94a6"];

function filled(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node[key] = value;
    else if (value !== null) node.setAttribute(key, value);
  }
  node.append(...children.filter(child => child));
  return node;
}

function element(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function drawing(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function scaled(value, step, units) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index + 1 < units.length; index++) value /= step;
  return `${index ? value.toPrecision(3) : Math.round(value)} ${units[index]}`;
}

function figure(value, unit) {
  if (value === null || Number.isNaN(value)) return "\u2013";
  switch (unit) {
    case "ns": return scaled(value, 1000, ["ns", "\u00b5s", "ms", "s"]);
    case "bytes": return scaled(value, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
    case "share": return `${(100 * value).toFixed(1)}%`;
    case "count": return Math.round(value).toLocaleString("en");
    case "real": return Math.abs(value) >= 100 ? value.toFixed(0) : String(Number(value.toPrecision(3)));
    default: return String(value);
  }
}

function showTip(text, event) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20), 0)}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4)}px`;
}

function withTip(node, textAt) {
  node.addEventListener("pointermove", event => showTip(textAt(event), event));
  node.addEventListener("pointerleave", () => showTip(""));
  return node;
}

function card(id, title, status, tools, ...children) {
  const tag = status && status !== "exact" && element("span", { class: "tag" }, status);
  return element("div", { class: "card", id },
    element("div", { class: "tools" }, title && element("h3", {}, title), tag, ...tools), ...children);
}

function legend(entries) {
  return element("div", { class: "legend" }, ...entries.map(([name, colour]) =>
    element("span", {}, element("i", { style: `background:${colour}` }), name)));
}
