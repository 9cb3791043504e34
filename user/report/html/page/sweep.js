/* A sweep's plots: how latency scales with each axis, and what it costs. */
/* global drawing, figure, withTip, card, legend, chart, linearAxis, PALETTE */
/* exported scalingCards, frontierCard */
"use strict";

const AXES = [["cpus", "CPUs"], ["size", "size"], ["memory", "memory limit"], ["gpu", "GPU"]];
const valuesOf = (cells, key) => [...new Set(cells.map(cell => cell[key]))];
const milliseconds = value => figure(value * 1e6, "ns");

/* Its values are evenly spaced, in the plan's order. */
function listAxis(values) {
  return { ticks: values, label: String, share: value => (values.indexOf(value) + 0.5) / values.length };
}

function latencyChart(across, highestMs, label, slo) {
  const plot = chart(650, 300, across, linearAxis(Math.max(highestMs, slo ? slo.latency_ms : 0) * 1.1e6, "ns"), label);
  if (slo) {
    const y = plot.y(slo.latency_ms * 1e6);
    plot.svg.append(drawing("line", { x1: 64, x2: 634, y1: y, y2: y, stroke: "var(--critical)", "stroke-dasharray": "5 4" }),
      drawing("text", { x: 632, y: y - 4, "text-anchor": "end" }, `objective for p${slo.percentile}`));
  }
  return { svg: plot.svg, x: plot.x, y: value => plot.y(value * 1e6) };
}

function cellDot(cell, x, y, colour, isFilled) {
  const dot = drawing("circle", { cx: x, cy: y, r: 4.5, fill: isFilled ? colour : "var(--card)", stroke: colour, "stroke-width": 1.5 });
  return withTip(dot, () => `${cell.name}\np50 ${milliseconds(cell.latency_p50_ms)}, p95 ${milliseconds(cell.latency_p95_ms)}\n${cell.detail || ""}`);
}

function scalingCard(cells, [key, title]) {
  const others = AXES.map(axis => axis[0]).filter(other => other !== key && valuesOf(cells, other).length > 1);
  const seriesOf = cell => others.map(other => `${other}=${cell[other]}`).join(" ") || "median";
  const measured = cells.filter(cell => cell.status === "ok"), names = [...new Set(measured.map(seriesOf))];
  const { svg, x, y } = latencyChart(listAxis(valuesOf(cells, key)), Math.max(...measured.map(cell => cell.latency_p50_high_ms || cell.latency_p50_ms)), title, null);
  names.forEach((name, index) => {
    const line = measured.filter(cell => seriesOf(cell) === name), colour = PALETTE[index % PALETTE.length];
    svg.append(drawing("polyline", { fill: "none", stroke: colour, "stroke-width": 2, points: line.map(cell => `${x(cell[key])},${y(cell.latency_p50_ms)}`).join(" ") }));
    for (const cell of line) {
      const [low, high] = [cell.latency_p50_low_ms, cell.latency_p50_high_ms].map(bound => y(bound || cell.latency_p50_ms));
      svg.append(drawing("path", { d: `M${x(cell[key])},${low}V${high}m-4,0h8M${x(cell[key]) - 4},${low}h8`, stroke: colour }), cellDot(cell, x(cell[key]), y(cell.latency_p50_ms), colour, true));
    }
  });
  return card(`by-${key}`, `Median latency by ${title}`, null, ["with 95% intervals"], svg, legend(names.map((name, index) => [name, PALETTE[index % PALETTE.length]])));
}

function scalingCards(cells) {
  if (!cells.some(cell => cell.status === "ok")) return [];
  return AXES.filter(([key]) => valuesOf(cells, key).length > 1).map(axis => scalingCard(cells, axis));
}

/* A setting is on the frontier if no smaller one, at its size of input, is as fast. */
function frontierCard(cells, slo) {
  const key = `latency_p${slo ? slo.percentile : 95}_ms`, sizes = valuesOf(cells, "size");
  const costOf = cell => [`${cell.cpus} CPU`, cell.memory, cell.gpu === "on" && "GPU"].filter(part => part).join(", ");
  const measured = cells.filter(cell => cell.status === "ok")
    .sort((a, b) => (a.gpu === "on") - (b.gpu === "on") || a.cpus - b.cpus || a.memory_limit_bytes - b.memory_limit_bytes || 0);
  if (!measured.length) return null;
  const { svg, x, y } = latencyChart(listAxis([...new Set(measured.map(costOf))]), Math.max(...measured.map(cell => cell[key])), "settings, the smallest first", slo);
  sizes.forEach((size, index) => {
    const line = measured.filter(cell => cell.size === size), colour = PALETTE[index % PALETTE.length];
    const frontier = line.filter((cell, place) => line.slice(0, place).every(smaller => smaller[key] > cell[key]));
    svg.append(drawing("polyline", { fill: "none", stroke: colour, "stroke-width": 2, points: frontier.map(cell => `${x(costOf(cell))},${y(cell[key])}`).join(" ") }),
      ...line.map(cell => cellDot(cell, x(costOf(cell)), y(cell[key]), colour, frontier.includes(cell))));
  });
  return card("frontier", `${key.split("_")[1]} against resources`, null, ["a hollow dot is no faster than a smaller setting"], svg,
    legend(sizes.filter(size => size).map((size, index) => [`size=${size}`, PALETTE[index % PALETTE.length]])));
}
