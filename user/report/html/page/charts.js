/* The roofline, and memory over time. */
/* global drawing, figure, withTip, card, legend, PALETTE */
/* exported rooflineCard, memoryCard, chart, linearAxis */
"use strict";

const MARGIN = { left: 64, right: 16, top: 12, bottom: 38 };

/* An axis is its ticks, with their labels, and how it turns a value into a share of its length. */
function linearAxis(most, unit) {
  const base = unit === "bytes" ? 2 ** Math.floor(Math.log2(most / 2.5)) : 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map(factor => factor * base).find(size => most / size <= 6);
  const ticks = Array.from({ length: Math.floor(most / step) + 1 }, (unused, index) => index * step);
  return { ticks, label: value => value ? figure(value, unit) : "0", share: value => value / most };
}

function logAxis(values) {
  const low = Math.floor(Math.log10(Math.min(...values))), high = Math.ceil(Math.log10(Math.max(...values) * 1.3));
  const ticks = Array.from({ length: high - low + 1 }, (unused, index) => 10 ** (low + index));
  return { ticks, label: value => figure(value, "real"), share: value => (Math.log10(value) - low) / (high - low) };
}

function chart(width, height, across, up, label) {
  const x = value => MARGIN.left + across.share(value) * (width - MARGIN.left - MARGIN.right);
  const y = value => height - MARGIN.bottom - up.share(value) * (height - MARGIN.top - MARGIN.bottom);
  const svg = drawing("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  for (const tick of across.ticks) {
    svg.append(drawing("line", { class: "grid", x1: x(tick), x2: x(tick), y1: MARGIN.top, y2: height - MARGIN.bottom }),
      drawing("text", { x: x(tick), y: height - MARGIN.bottom + 15, "text-anchor": "middle" }, across.label(tick)));
  }
  for (const tick of up.ticks) {
    svg.append(drawing("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(tick), y2: y(tick) }),
      drawing("text", { x: MARGIN.left - 6, y: y(tick) + 4, "text-anchor": "end" }, up.label(tick)));
  }
  svg.append(drawing("text", { x: width / 2, y: height - 4, "text-anchor": "middle" }, label));
  return { svg, x, y };
}

function rooflineCard(rows, roofs) {
  const points = rows
    .filter(point => point.flops_per_byte > 0 && point.gflops_per_s > 0 && point.efficiency !== null)
    .filter((point, index, all) => point.total_ns >= all[0].total_ns / 200).slice(0, 80);
  if (!points.length) return null;
  const ridge = roofs.gflops / roofs.gb, names = [...new Set(points.map(point => point.name))].slice(0, PALETTE.length - 1);
  const across = logAxis([ridge / 3, ridge * 3, ...points.map(point => point.flops_per_byte)]);
  const up = logAxis([roofs.gflops, across.ticks[0] * roofs.gb, ...points.map(point => point.gflops_per_s)]);
  const { svg, x, y } = chart(1300, 380, across, up, "GFLOP/s, against the FLOPs done for each byte moved");
  const first = across.ticks[0], last = across.ticks[across.ticks.length - 1];
  const colourOf = name => PALETTE[names.includes(name) ? names.indexOf(name) : PALETTE.length - 1];
  svg.append(drawing("polyline", { class: "roof", points: [[first, first * roofs.gb], [ridge, roofs.gflops], [last, roofs.gflops]].map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }),
    drawing("text", { class: "strong", x: x(last) - 6, y: y(roofs.gflops) - 7, "text-anchor": "end" }, `compute roof: ${figure(roofs.gflops, "real")} GFLOP/s`),
    drawing("text", { class: "strong", x: x(ridge) - 24, y: y(roofs.gflops) - 2, "text-anchor": "end" }, `memory roof: ${figure(roofs.gb, "real")} GB/s`));
  for (const point of points) {
    const dot = drawing("circle", { cx: x(point.flops_per_byte), cy: y(point.gflops_per_s), r: 3 + 13 * Math.sqrt(point.total_ns / points[0].total_ns), fill: colourOf(point.name), "fill-opacity": 0.7 });
    svg.append(withTip(dot, () => `${point.name} ${point.shape}\n${figure(point.total_ns, "ns")}, at ${figure(point.efficiency, "share")} of its roof`));
  }
  const hint = `A larger dot took more time. One under the slope is held by memory, and one under the flat by arithmetic. The roofs are for ${roofs.threads} thread${roofs.threads > 1 ? "s" : ""} in fp32 from memory. Other types and data in a cache have their own, which a dot's tip goes by.`;
  return card("roofline-chart", "Roofline", "estimated", [hint], svg, legend(names.map(name => [name, colourOf(name)])));
}

/* Runs of [time, bytes] steps. A level holds until the next point, and a null is a gap. */
function stretchesOf(points, end) {
  const stretches = [[]];
  for (let at = 0; at < points.length; at += 2) {
    const until = at + 2 < points.length ? points[at + 2] : end;
    if (points[at + 1] === null) stretches.push([]);
    else stretches[stretches.length - 1].push([points[at], points[at + 1]], [until, points[at + 1]]);
  }
  return stretches.filter(stretch => stretch.length);
}

function levelAt(points, time) {
  let level = null;
  for (let at = 0; at < points.length && points[at] <= time; at += 2) level = points[at + 1];
  return level;
}

function memoryCard(pool, duration, index) {
  const peak = Math.max(...pool.points.filter((value, at) => at % 2));
  const { svg, x, y } = chart(650, 240, linearAxis(duration, "ns"), linearAxis(peak * 1.08, "bytes"), "time since the start");
  const path = (points, isArea) => stretchesOf(points, duration).map(stretch => {
    const line = stretch.map(([time, bytes]) => `${x(time)},${y(bytes)}`).join("L");
    return isArea ? `M${x(stretch[0][0])},${y(0)}L${line}V${y(0)}Z` : `M${line}`;
  }).join("");
  /* Resident pages have types only for the part with stacks, which would mislead beside the whole. */
  const types = index || !pool.name.startsWith("Resident") ? pool.types : [];
  let below = [];
  const layers = types.map(type => (below = type.points.map((value, at) => at % 2 && value !== null ? value + (below[at] || 0) : value)));
  layers.forEach((layer, place) => svg.insertBefore(drawing("path", { d: path(layer, true), fill: PALETTE[place] }), svg.querySelector("path")));
  if (!layers.length) svg.append(drawing("path", { d: path(pool.points, true), fill: PALETTE[0], "fill-opacity": 0.25 }));
  svg.append(drawing("path", { d: path(pool.points, false), fill: "none", stroke: layers.length ? "var(--faint)" : PALETTE[0], "stroke-width": layers.length ? 0.6 : 1.5 }));
  withTip(svg, event => {
    const box = svg.getBoundingClientRect(), time = ((event.clientX - box.left) / box.width * 650 - x(0)) / (x(duration) - x(0)) * duration;
    const parts = [{ name: "in all", points: pool.points }, ...types].map(part => `${part.name}: ${figure(levelAt(part.points, time), "bytes")}`);
    return time >= 0 && time <= duration && [`at ${figure(time, "ns")}`, ...parts].join("\n");
  });
  const gaps = pool.points.includes(null) ? ", and blank where it was not traced" : "";
  return card(`memory-${index}`, pool.name, null, [`peak ${figure(peak, "bytes")}${gaps}`], svg, legend(types.map((type, place) => [type.name, PALETTE[place]])));
}
