/* A sheet as a table that can be sorted and filtered. One with a depth for each row is also a tree. */
/* global element, figure, card */
/* exported tableCard */
"use strict";

const FIRST_ROWS = 10;
const OPEN_DEPTH = 2;
const NAME_KEYS = ["layer", "name", "function", "module", "shape", "site", "command", "subject"];

function tableCell(column, value, most, rise) {
  if (column.unit === "text") {
    return element("td", { class: NAME_KEYS.includes(column.key) ? "text name" : "text faint" }, value);
  }
  if (column.key.startsWith("change") && value) {
    const verdict = (value > 0) === (rise === "worse") ? "worse" : "better";
    return element("td", { class: rise === "neither" ? null : verdict }, (value > 0 ? "+" : "") + figure(value, column.unit));
  }
  const weight = most ? { class: "weight", style: `--weight:${100 * value / most}%` } : {};
  return element("td", weight, figure(value, column.unit));
}

/* What is unknown comes last either way. */
function compareCells(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  return direction * (typeof a === "string" ? a.localeCompare(b) : a - b);
}

/* A column of statuses is shown only if it says more than the card's own tag. */
function asRows(sheet) {
  const columns = sheet.columns.filter(column => !column.is_empty && !(column.key === "status" && column.cells.every(cell => cell === sheet.status)));
  const isMixed = columns.some(column => column.key === "status");
  return { ...sheet, columns, status: !isMixed && sheet.status, rows: columns[0].cells.map((unused, row) => columns.map(column => column.cells[row])) };
}

/* Each row comes after its parent. */
function parentsOf(rows, depth) {
  const path = [];
  return new Map(rows.map(row => {
    path[row[depth]] = row;
    return [row, path[row[depth] - 1]];
  }));
}

function tableCard(byColumns) {
  const sheet = asRows(byColumns);
  const state = { column: -1, direction: -1, isWhole: false };
  const depth = sheet.columns.findIndex(column => column.key === "depth");
  const parents = depth < 0 ? null : parentsOf(sheet.rows, depth);
  const branches = new Set(parents?.values());
  const open = new Set(sheet.rows.filter(row => row[depth] < OPEN_DEPTH));
  const weighed = sheet.columns.findIndex(column => column.unit === "ns" || column.unit === "bytes");
  const most = Math.max(...sheet.rows.map(row => row[weighed]));
  const body = element("tbody");
  const filter = element("input", { type: "search", class: "last", placeholder: "Filter", "aria-label": `Filter ${sheet.title}`, oninput: draw });
  const more = element("button", { onclick: () => { state.isWhole = !state.isWhole; draw(); } });
  const heads = sheet.columns.map((column, index) =>
    element("th", { class: column.unit === "text" ? "text" : null }, element("button", { onclick: () => sortBy(index) }, column.title)));

  function sortBy(index) {
    state.direction = state.column === index ? -state.direction : sheet.columns[index].unit === "text" ? 1 : -1;
    state.column = index;
    heads.forEach(head => head.removeAttribute("aria-sort"));
    heads[index].setAttribute("aria-sort", state.direction > 0 ? "ascending" : "descending");
    draw();
  }

  const isShown = row => !parents.get(row) || (open.has(parents.get(row)) && isShown(parents.get(row)));

  function treeRow(row, line) {
    const toggle = element("button", { class: "toggle", disabled: branches.has(row) ? null : "", "aria-expanded": String(open.has(row)),
      "aria-label": "Show the layers under it", onclick: () => { if (!open.delete(row)) open.add(row); draw(); } }, open.has(row) ? "▾" : "▸");
    line.firstChild.style.paddingLeft = `${row[depth]}em`;
    line.firstChild.prepend(toggle);
    return line;
  }

  function draw() {
    const wanted = filter.value.toLowerCase();
    const isTree = parents && !wanted && state.column < 0;
    const rows = sheet.rows.filter(row => isTree ? isShown(row) : row.some(cell => typeof cell === "string" && cell.toLowerCase().includes(wanted)));
    if (state.column >= 0) rows.sort((a, b) => compareCells(a[state.column], b[state.column], state.direction));
    body.replaceChildren(...rows.slice(0, state.isWhole || isTree ? rows.length : FIRST_ROWS).map(row => {
      const line = element("tr", {}, ...row.map((value, index) => tableCell(sheet.columns[index], value, index === weighed && most, sheet.rise)));
      return isTree ? treeRow(row, line) : line;
    }));
    more.hidden = isTree || rows.length <= FIRST_ROWS;
    more.textContent = state.isWhole ? "Show fewer" : `Show all ${rows.length}`;
  }

  draw();
  const omitted = sheet.omitted && element("span", { class: "faint" }, `${figure(sheet.omitted, "count")} more rows are in the CSV`);
  return card(`table-${sheet.name}`, sheet.title, sheet.status, [omitted, filter, more],
    element("div", { class: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body)));
}
