/* Lays the page out: a document's sections, and among them the charts of a report, a diff or a sweep. */
/* global element, figure, card, tableCard, flameCard, rooflineCard, memoryCard, timelineCard, servedActions, scalingCards, frontierCard */
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const sheets = data.sections.flatMap(section => section.sheets);
const sheetNamed = name => sheets.find(sheet => sheet.name === name);

/* A sheet's rows, as objects by the keys of its columns. */
function rowsOf(sheet) {
  return sheet ? sheet.columns[0].cells.map((unused, row) => Object.fromEntries(sheet.columns.map(column => [column.key, column.cells[row]]))) : [];
}

/* Cards with no title of their own join the section before them. */
function addSection(id, title, ...cards) {
  const shown = cards.filter(part => part);
  if (!shown.length) return;
  if (!title) {
    (main.querySelector("section:last-child") || main).append(...shown);
    return;
  }
  main.append(element("section", { id, "aria-label": title }, element("h2", {}, title), ...shown));
  document.getElementById("links").append(element("a", { href: `#${id}` }, title));
}

function notesCard(notes) {
  return card("notes", null, null, [], element("dl", {}, ...notes.flatMap(([topic, text]) =>
    [element("dt", { class: "faint" }, topic), element("dd", {}, text)])));
}

function findingCard(finding, index) {
  const target = finding.table === "roofline" ? "roofline" : sheetNamed(finding.table) ? `table-${finding.table}` : "quality";
  const gain = finding.max_gain_bytes ? figure(finding.max_gain_bytes, "bytes") : figure(finding.max_gain_ns, "ns");
  const stack = sheetNamed("findings").stacks[index];
  return element("article", { class: "card finding", style: `--severity:var(--${finding.severity})` },
    element("div", { class: "stake" }, element("span", { class: "severity" }, finding.severity),
      element("b", {}, `${Math.round(100 * finding.share)}%`), element("span", { class: "faint" }, `up to ${gain}`)),
    element("div", {}, element("h3", {}, finding.summary),
      element("p", {}, element("code", {}, finding.place)),
      element("p", {}, finding.suggestion),
      element("p", { class: "faint" }, element("span", { class: "tag" }, finding.type), ` ${finding.status}: ${finding.evidence} `,
        element("a", { href: `#${target}` }, "See the evidence")),
      stack.length && element("details", {}, element("summary", {}, "Stack"), element("pre", { tabindex: 0 }, stack.join("\n")))));
}

function cardsOf(sheet) {
  if (sheet.name === "findings") return rowsOf(sheet).map(findingCard);
  if (sheet.columns.length) return [tableCard(sheet)];
  if (sheet.sentences[0].includes("\t")) return [notesCard(sheet.sentences.map(sentence => sentence.split("\t")))];
  return sheet.sentences.map(sentence => element("p", { class: "sentence" }, sentence));
}

/* What a report's section has before its sheets. */
const CHARTS = {
  session: () => [element("div", { class: "facts" }, ...rowsOf(sheetNamed("figures")).filter(row => row.headline).map(row =>
    element("div", {}, element("b", {}, row.value), element("span", { class: "faint" }, row.status === "exact" ? row.headline : `${row.headline} (${row.status})`)))),
  !data.complete && element("p", {}, "The capture is still being written, or was cut short.")],
  findings: () => [!sheetNamed("findings") && element("div", { class: "card" }, "Nothing stands out.")],
  roofline: () => [rooflineCard(rowsOf(sheetNamed("roofline")), data.roofs)],
  memory: () => [data.memory.length && element("div", { class: "pair" }, ...data.memory.map((pool, index) => memoryCard(pool, Math.max(data.duration_ns, 1e6), index)))],
};

function layOutSections() {
  const isReport = "timeline" in data;
  for (const { id, title, sheets: own } of data.sections) {
    if (id === (isReport ? "operators" : "ops")) addSection("flames", "Flame graphs", data.flames.length && flameCard(data.flames, !isReport));
    if (id === "quality" && isReport) addSection("timeline", "Timeline", timelineCard(data.timeline, data.duration_ns));
    addSection(id, title, ...(isReport && id in CHARTS ? CHARTS[id]() : []), ...own.flatMap(cardsOf));
  }
}

function layOutSweep() {
  const failed = data.cells.filter(cell => cell.status !== "ok").map(cell => `${cell.name}: ${cell.status}, ${cell.detail}`);
  const plots = [...scalingCards(data.cells), frontierCard(data.cells, data.slo)];
  addSection("answer", "The smallest setting", data.verdicts.length && card("verdicts", null, null, [], ...data.verdicts.map(text => element("h3", {}, text))));
  addSection("scaling", "Scaling", data.remarks.length && card("remarks", null, null, [], ...data.remarks.map(text => element("p", {}, text))),
    plots.some(plot => plot) && element("div", { class: "pair" }, ...plots));
  addSection("failures", "Cells that did not run", failed.length && card("failed", null, null, [], ...failed.map(text => element("p", {}, text))));
  layOutSections();
  addSection("quality", "Plan and machine", notesCard(data.notes.map(note => [note.topic, note.text])));
}

function setTheme(isDark) {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

setTheme(matchMedia("(prefers-color-scheme: dark)").matches);
document.title = `opscope: ${data.title}`;
main.append(element("h1", {}, data.title));
(data.cells ? layOutSweep : layOutSections)();
document.getElementById("actions").append(...(data.served ? servedActions(data) : []),
  element("button", { id: "theme", onclick: () => setTheme(document.documentElement.dataset.theme !== "dark") }, "Light or dark"));
