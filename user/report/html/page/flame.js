/* Flame graphs, with callers on top: zoomed by click or keyboard, searched, and turned over. */
/* global element, figure, withTip, card, legend */
/* exported flameCard */
"use strict";

const ROW_PIXELS = 20;
const MIN_SHARE = 0.001;
/* By the kinds of user/report/stacks/flame.h. */
const FRAME_KINDS = [["native", "#f3c08a"], ["kernel", "#c9b8ec"], ["not recovered", "#c4c9d2"], ["Python library", "#b5dcb9"],
  ["interpreter", "#e3dcc0"], ["operator", "#92bcf9"], ["your Python", "#63c98c"]];
const PYTHON = 3, OPERATOR = 5, OWN_PYTHON = 6;

function childOf(parent, name) {
  if (!parent.byName.has(name)) {
    parent.byName.set(name, { name, parent, total: 0, before: 0, depth: parent.depth + 1, byName: new Map() });
  }
  return parent.byName.get(name);
}

/* Each node with its own weight, which takes in that of callees too narrow to have been kept. */
function stacksOf(flame) {
  const nodes = [{ self: flame.total, before: flame.before }];
  for (let at = 0; at < flame.nodes.length; at += 4) {
    const [parent, name, self, before] = flame.nodes.slice(at, at + 4);
    nodes[parent].self -= self;
    nodes[parent].before -= before;
    nodes.push({ parent: nodes[parent], name, self, before });
  }
  return nodes.filter(node => node.parent && (node.self || node.before));
}

/* The short view keeps the program's own Python, the outermost operator, and the last frames. */
function shorten(path, kinds) {
  const operator = path.findIndex(name => kinds[name] === OPERATOR);
  const lastPython = path.reduce((last, name, index) => kinds[name] === PYTHON ? index : last, -1);
  return path.filter((name, index) => kinds[name] === OWN_PYTHON || index === operator || index === lastPython || index === path.length - 1);
}

function treeOf(flame, view) {
  const root = { name: -1, total: flame.total, before: flame.before, depth: 0, byName: new Map() };
  for (const stack of stacksOf(flame)) {
    let path = [];
    for (let node = stack; node.parent; node = node.parent) path.push(node.name);
    if (view !== "inverted") path.reverse();
    if (view === "short") path = shorten(path, flame.kinds);
    let node = root;
    for (const name of path) {
      node = childOf(node, name);
      node.total += stack.self;
      node.before += stack.before;
    }
  }
  return root;
}

function childrenOf(node) {
  node.children = node.children || [...node.byName.values()].sort((a, b) => b.total - a.total);
  return node.children;
}

function changeColour(node) {
  const change = (node.total - node.before) / Math.max(node.total, node.before, 1);
  return `hsl(${change > 0 ? 5 : 215} ${Math.min(Math.abs(change) * 300, 90)}% ${86 - 22 * Math.abs(change)}%)`;
}

function flameCard(flames, isDiff) {
  const state = { side: "total" };
  const graph = element("div", { class: "flame", tabindex: 0, role: "application", "aria-label": "Flame graph. Arrows move, Enter zooms in, and Escape zooms out.", onkeydown: takeKey });
  const reading = element("div", { class: "reading name", "aria-live": "polite" });
  const matched = element("span", { class: "faint", id: "matched" });
  const status = element("span", { class: "tag" });
  const choice = (label, options, onchange) => element("select", { "aria-label": label, onchange },
    ...options.map(([value, text]) => element("option", { value }, text)));
  const which = choice("Graph", flames.map((flame, index) => [index, `${flame.title}: ${figure(flame.total, flame.unit)}`]), () => choose(true));
  const view = choice("Frames", [["whole", "All frames"], ["short", "Your code and operators"], ["inverted", "Hottest frames on top"]], () => choose(false));
  const side = isDiff && choice("Widths", [["total", "Widths from after"], ["before", "Widths from before"]], () => { state.side = side.value; choose(false); });
  const search = element("input", { type: "search", class: "last", placeholder: "Search frames", "aria-label": "Search frames", oninput: draw });

  const nameOf = node => node.name < 0 ? "all" : state.flame.names[node.name];
  const isMatch = node => search.value && node.name >= 0 && nameOf(node).toLowerCase().includes(search.value.toLowerCase());
  const isWide = node => node[state.side] > state.zoom[state.side] * MIN_SHARE;

  function describe(node) {
    const unit = state.flame.unit;
    const size = isDiff ? `${figure(node.before, unit)} before, ${figure(node.total, unit)} after`
      : `${figure(node.total, unit)}, ${figure(node.total / state.root.total, "share")}`;
    return `${nameOf(node)}\n${size}`;
  }

  function choose(isNew) {
    state.flame = flames[which.value];
    if (isNew) view.value = state.flame.kinds.includes(OWN_PYTHON) ? "short" : "whole";
    status.textContent = state.flame.status;
    state.root = treeOf(state.flame, view.value);
    zoomTo(state.root);
  }

  function zoomTo(node) {
    state.zoom = state.current = node;
    draw();
  }

  function frameOf(node, left, width) {
    const colour = isDiff ? changeColour(node) : FRAME_KINDS[node.name < 0 ? 2 : state.flame.kinds[node.name]][1];
    const kinds = [["above", node.depth < state.zoom.depth], ["match", isMatch(node)], ["current", node === state.current && node !== state.zoom]];
    const frame = element("div", {
      class: ["frame", ...kinds.filter(kind => kind[1]).map(kind => kind[0])].join(" "),
      style: `left:${100 * left}%;width:${100 * width}%;top:${node.depth * ROW_PIXELS}px;background:${colour}`,
      onclick: () => zoomTo(node),
    }, width > 0.015 && nameOf(node));
    frame.node = node;
    return frame;
  }

  function matchedWeight() {
    let weight = 0;
    for (const pending = [state.root]; pending.length;) {
      const node = pending.pop();
      if (isMatch(node)) weight += node[state.side];
      else childrenOf(node).forEach(child => pending.push(child));
    }
    return weight;
  }

  function draw() {
    const frames = document.createDocumentFragment();
    let depth = 0;
    for (let node = state.zoom.parent; node; node = node.parent) frames.append(frameOf(node, 0, 1));
    for (const pending = [[state.zoom, 0]]; pending.length;) {
      const [node, start] = pending.pop();
      let left = start;
      frames.append(frameOf(node, left, node[state.side] / state.zoom[state.side]));
      depth = Math.max(depth, node.depth);
      for (const child of childrenOf(node).filter(isWide)) {
        pending.push([child, left]);
        left += child[state.side] / state.zoom[state.side];
      }
    }
    graph.replaceChildren(frames);
    graph.style.height = `${(depth + 1) * ROW_PIXELS}px`;
    reading.textContent = describe(state.current).replace("\n", ": ");
    matched.textContent = search.value && `${figure(matchedWeight() / state.root[state.side], "share")} matches`;
  }

  function takeKey(event) {
    const node = state.current, row = node === state.zoom ? [node] : childrenOf(node.parent).filter(isWide);
    const moves = { ArrowDown: childrenOf(node).find(isWide), ArrowUp: node.parent, ArrowLeft: row[row.indexOf(node) - 1], ArrowRight: row[row.indexOf(node) + 1] };
    if (event.key === "Enter" || event.key === "Escape") {
      zoomTo(event.key === "Enter" ? node : state.root);
    } else if (event.key in moves) {
      event.preventDefault();
      state.current = moves[event.key] || node;
      if (state.current.depth < state.zoom.depth) state.zoom = state.current;
      draw();
      graph.scrollTop = state.current.depth * ROW_PIXELS - graph.clientHeight / 2;
    }
  }

  choose(true);
  withTip(graph, event => event.target.node && describe(event.target.node));
  const colours = isDiff ? [["more than before", "hsl(5 90% 70%)"], ["less than before", "hsl(215 90% 70%)"]]
    : FRAME_KINDS.filter((kind, index) => flames.some(flame => flame.kinds.includes(index)));
  const reset = element("button", { onclick: () => zoomTo(state.root) }, "Zoom out");
  return card("flame", null, null, [which, view, side, status, search, matched, reset], graph, reading, legend(colours));
}
