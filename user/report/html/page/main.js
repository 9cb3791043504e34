/* Lays the page out. A report's data has findings, a sweep's has cells, and a diff's neither. */
/* global element, figure, card, tableCard, flameCard, rooflineCard, memoryCard, timelineCard, servedActions, scalingCards, frontierCard */
"use strict";

const RATES = [["gflops_per_s", " GFLOP/s"], ["gb_per_s", " GB/s"], ["flops_per_byte", " FLOPs a byte"], ["_per_s", " a second"]];
const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const sheetNamed = name => data.sheets.find(sheet => sheet.name === name);
const tables = (...names) => names.map(sheetNamed).map(sheet => sheet && tableCard(sheet));

function addSection(id, title, ...cards) {
  if (!cards.some(part => part)) return;
  main.append(element("section", { id, "aria-label": title }, element("h2", {}, title), ...cards));
  document.getElementById("links").append(element("a", { href: `#${id}` }, title));
}

function evidenceText([key, value]) {
  const unit = key.endsWith("_ns") ? "ns" : /^bytes|_bytes$/.test(key) ? "bytes" : value >= 1000 ? "count" : "real";
  const [ending, suffix] = RATES.find(rate => key.endsWith(rate[0])) || [/_(ns|bytes)$/, ""];
  return `${key.replace(ending, "").replace(/_/g, " ")} ${figure(value, unit)}${suffix}`;
}

function findingCard(finding) {
  const target = finding.sheet === "roofline" ? "roofline" : sheetNamed(finding.sheet) ? `table-${finding.sheet}` : "quality";
  return element("article", { class: "card finding", style: `--severity:var(--${finding.severity})` },
    element("div", { class: "stake" }, element("span", { class: "severity" }, finding.severity),
      element("b", {}, `${Math.round(100 * finding.share)}%`), element("span", { class: "faint" }, `up to ${finding.gain}`)),
    element("div", {}, element("h3", {}, finding.summary),
      finding.place && element("p", {}, element("code", {}, finding.place)),
      element("p", {}, finding.suggestion),
      element("p", { class: "faint" }, element("span", { class: "tag" }, finding.type), ` ${finding.status}: `,
        Object.entries(finding.evidence).map(evidenceText).join(" \u00b7 "), " ", element("a", { href: `#${target}` }, "See the evidence")),
      finding.stack.length && element("details", {}, element("summary", {}, "Stack"), element("pre", { tabindex: 0 }, finding.stack.join("\n")))));
}

function layOutReport() {
  main.append(element("div", { class: "facts" }, ...data.facts.map(fact => element("div", {}, element("b", {}, fact.value), element("span", { class: "faint" }, fact.label)))),
    data.complete ? "" : element("p", {}, "The capture is still being written, or was cut short."));
  addSection("findings", "What to fix first", ...data.findings.map(findingCard), !data.findings.length && element("div", { class: "card" }, "Nothing stands out."));
  addSection("ranks", "Hosts", ...tables("ranks"));
  addSection("flames", "Flame graphs", data.flames.length && flameCard(data.flames, false));
  addSection("operators", "Operators", ...tables("ops", "shapes"));
  addSection("roofline", "Roofline", sheetNamed("roofline") && rooflineCard(sheetNamed("roofline"), data.roofs), ...tables("roofline"));
  addSection("functions", "Functions", ...tables("functions", "python_lines"));
  addSection("memory", "Memory", data.memory.length && element("div", { class: "pair" }, ...data.memory.map((pool, index) => memoryCard(pool, Math.max(data.duration_ns, 1e6), index))), ...tables("leaks", "pools", "sites"));
  addSection("waits", "Waits", ...tables("waits", "threads", "files"));
  addSection("gpu", "GPU", ...tables("gpu"));
  addSection("timeline", "Timeline", timelineCard(data.timeline, data.duration_ns), ...tables("processes"));
}

function layOutDiff() {
  main.append(element("p", {}, data.verdict));
  addSection("totals", "Totals", ...tables("totals"));
  addSection("flames", "Flame graphs", data.flames.length && flameCard(data.flames, true));
  addSection("changes", "Changes", ...tables("ops", "functions", "waits", "memory"));
}

function layOutSweep() {
  const failed = data.cells.filter(cell => cell.status !== "ok").map(cell => `${cell.name}: ${cell.status}, ${cell.detail}`);
  const plots = [...scalingCards(data.cells), frontierCard(data.cells, data.slo)];
  addSection("answer", "The smallest setting", data.verdicts.length && card("verdicts", null, null, [], ...data.verdicts.map(text => element("h3", {}, text))));
  addSection("scaling", "Scaling", plots.some(plot => plot) && element("div", { class: "pair" }, ...plots));
  addSection("failures", "Cells that did not run", failed.length && card("failed", null, null, [], ...failed.map(text => element("p", {}, text))));
  addSection("figures", "Figures", ...data.sheets.map(tableCard));
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
document.title = `opscope: ${data.title}`;
main.append(element("h1", {}, data.title));
(data.findings ? layOutReport : data.cells ? layOutSweep : layOutDiff)();
addSection("quality", data.cells ? "Plan and machine" : "Quality", card("notes", null, null, [], element("dl", {}, ...data.notes.flatMap(note =>
  [element("dt", { class: "faint" }, note.topic), element("dd", {}, note.text)]))));
document.getElementById("actions").append(...(data.served ? servedActions(data) : []),
  element("button", { id: "theme", onclick: () => setTheme(document.documentElement.dataset.theme !== "dark") }, "Light or dark"));
