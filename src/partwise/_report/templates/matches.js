// Only one page of cards or images is ever in the document, and an image's pictures are parsed
// when first shown. Users' text reaches the document as text nodes alone.
"use strict";

const PER_PAGE = { gallery: 120, images: 10 };
const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children) node.append(child);
  return node;
}
const html = (tag, attributes = {}, children = []) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, children = []) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const run = JSON.parse(byId("run").textContent);
const colours = new Map(run.classes.map((each) => [each.label, each.colour]));
const images = Array.from(document.querySelectorAll("script.image"), (script) => {
  const image = { ...JSON.parse(script.textContent), script };
  image.matches = image.records.map((record, number) => ({ record, number, image }));
  return image;
});
const matches = images.flatMap((image) => image.matches);
matches.sort((a, b) => b.record.score - a.record.score).forEach((each, rank) => (each.rank = rank));
const picturesOf = (image) =>
  (image.pictures ??= JSON.parse(image.script.nextElementSibling.textContent));

const state = { view: "gallery", page: 0, label: null, inked: false, chosen: null, listed: [], nodes: new Map() };

// Marks outlive a reload, where the browser allows that.
const STORE = `partwise ${run.id} ${matches.length}`;
const marks = new Map();
try {
  for (const [rank, correct] of JSON.parse(localStorage[STORE] ?? "[]")) marks.set(rank, correct);
} catch {}

function mark(correct, toggles) {
  const match = state.chosen;
  if (!match) return;
  if (toggles && marks.get(match.rank) === correct) marks.delete(match.rank);
  else marks.set(match.rank, correct);
  try {
    localStorage[STORE] = JSON.stringify([...marks]);
  } catch {}
  restyle(match);
  showMarks();
}

function exportMarks() {
  const marked = images.flatMap((image) => image.matches).filter((each) => marks.has(each.rank));
  const rows = marked.map((each) => JSON.stringify({ ...each.record, correct: marks.get(each.rank) }));
  const file = new Blob([`[\n${rows.join(",\n")}\n]\n`], { type: "application/json" });
  html("a", { href: URL.createObjectURL(file), download: "marks.json" }).click();
}

function showMarks() {
  byId("export").textContent = `Export ${marks.size ? counted(marks.size, "mark") : "marks"}`;
  byId("export").disabled = !marks.size;
  const correct = marks.get(state.chosen?.rank);
  byId("right").ariaPressed = correct === true;
  byId("wrong").ariaPressed = correct === false;
}

function restyle(match) {
  const node = state.nodes.get(match);
  if (!node) return;
  const prefix = state.view === "images" ? "marked-" : "";
  node.classList.toggle(`${prefix}right`, marks.get(match.rank) === true);
  node.classList.toggle(`${prefix}wrong`, marks.get(match.rank) === false);
  node.classList.toggle("chosen", match === state.chosen);
}

function outline(record) {
  return svg("polygon", { class: "box", points: record.corners, style: `--tone:${colours.get(record.label)}` });
}

function closeUp(match) {
  const [x, y, side, href, parse] = picturesOf(match.image).matches[match.number];
  const layers = [svg("image", { href, x, y, width: side, height: side }), outline(match.record)];
  return { viewBox: [x, y, side, side], layers, side, parse };
}

// The close-up in three colours and the three shares, if the match has them.
function inkOf(match) {
  const pictures = picturesOf(match.image);
  const [x, y, side] = pictures.matches[match.number];
  const [href, ...shares] = pictures.ink?.[match.number] ?? [];
  return href ? { layers: [svg("image", { href, x, y, width: side, height: side })], shares } : null;
}

function clickable(match, node) {
  node.onclick = () => choose(match);
  state.nodes.set(match, node);
  restyle(match);
  return node;
}

function card(match) {
  const { viewBox, layers } = closeUp(match);
  const { label, score } = match.record;
  const caption = [html("span", { class: "label" }, [label]), html("output", {}, [score.toFixed(2)])];
  const content = [svg("svg", { viewBox }, (state.inked && inkOf(match)?.layers) || layers), ...caption];
  return clickable(match, html("button", { class: "card", title: `${label}\n${match.image.name}` }, content));
}

function sheet(image, isShown) {
  const [width, height] = image.size;
  const zoom = Number(byId("zoom").value);
  const shown = image.matches.filter(isShown);
  // Small boxes come last, so that each can be clicked.
  const area = ({ record }) => record.bbox[2] * record.bbox[3];
  const boxes = shown.sort((a, b) => area(b) - area(a)).map((match) => {
    const tip = svg("title", {}, [`${match.record.label} ${match.record.score.toFixed(2)}`]);
    return clickable(match, filled(outline(match.record), {}, [tip]));
  });
  const preview = svg("image", { href: picturesOf(image).preview, width, height, preserveAspectRatio: "none" });
  const style = `width:calc(${zoom} * min(100%, ${2 * width}px, ${(84 * width) / height}vh))`;
  const drawing = svg("svg", { viewBox: [0, 0, width, height], style }, [preview, ...boxes]);
  const caption = [html("bdi", {}, [image.name]), html("span", { class: "faint" }, [` ${counted(shown.length, "detection")}`])];
  return html("figure", {}, [html("p", {}, caption), html("div", {}, [drawing])]);
}

function classRow(label, colour) {
  const swatch = colour ? [html("span", { class: "swatch", style: `--ink:${colour}` })] : [];
  const name = html("span", { class: "label" }, [label ?? "All"]);
  const onclick = () => change({ label });
  return byId("classes").appendChild(html("button", { title: label ?? "", onclick }, [...swatch, name, html("output")]));
}

// The commonest first. Of a library of classes, those never found are left out.
const totalOf = (each, step) => each.counts.reduce((sum, [at, n]) => sum + (at >= step ? n : 0), 0);
const allRow = classRow(null);
const classRows = run.classes
  .filter((each) => each.counts.length || run.classes.length <= 100)
  .sort((a, b) => totalOf(b, 0) - totalOf(a, 0))
  .map((each) => [each, classRow(each.label, each.colour)]);

function showCounts(step) {
  let total = 0;
  for (const [each, row] of classRows) {
    const found = totalOf(each, step);
    total += found;
    row.lastChild.textContent = count(found);
    row.ariaPressed = state.label === each.label;
  }
  allRow.lastChild.textContent = count(total);
  allRow.ariaPressed = state.label === null;
  byId("summary").textContent = `${counted(total, "detection")} in ${counted(run.images, "image")}`;
  return total;
}

function show() {
  const step = Math.round(byId("threshold").value * run.steps);
  const sought = byId("name").value.toLowerCase();
  const inGallery = state.view === "gallery";
  const isShown = ({ record }) => record.score >= step / run.steps && (state.label ?? record.label) === record.label;
  const named = new Set(images.filter((image) => image.name.toLowerCase().includes(sought)));
  if (inGallery) {
    state.listed = matches.filter((each) => isShown(each) && named.has(each.image));
    if (byId("order").value === "rising") state.listed.reverse();
  } else {
    state.listed = [...named].filter((image) => state.label === null || image.matches.some(isShown));
  }
  const total = state.listed.length;
  const first = state.page * PER_PAGE[state.view];
  const some = state.listed.slice(first, first + PER_PAGE[state.view]);
  state.nodes.clear();
  byId("gallery").replaceChildren(...(inGallery ? some.map(card) : []));
  byId("images").replaceChildren(...(inGallery ? [] : some.map((image) => sheet(image, isShown))));

  showCounts(step);
  byId("threshold-value").textContent = (step / run.steps).toFixed(2);
  byId("range").textContent = total ? `${count(first + 1)} to ${count(first + some.length)} of ${count(total)}` : "Nothing to show";
  byId("earlier").disabled = first === 0;
  byId("later").disabled = first + some.length >= total;
  byId("show-gallery").ariaPressed = byId("zoom").hidden = inGallery;
  byId("show-images").ariaPressed = byId("order").hidden = !inGallery;
  byId("show-ink").ariaPressed = state.inked;
  byId("show-ink").hidden = !(inGallery && run.explained);
}

function change(changes) {
  Object.assign(state, { page: 0 }, changes);
  show();
  document.querySelector("main").scrollTop = 0;
}

// Turns to the page that lists `item`, and scrolls to the match.
function reveal(item, match) {
  const page = Math.floor(Math.max(0, state.listed.indexOf(item)) / PER_PAGE[state.view]);
  if (page !== state.page) change({ page });
  state.nodes.get(match)?.scrollIntoView({ block: state.view === "images" ? "center" : "nearest" });
}

// A row of the tree. The part's dot and its link to its parent go on the close-up.
function branch([part, x, y, evidence, visible, ...children], parent, ink, depth, drawing) {
  const look = { class: visible ? "" : "hidden", style: `--ink:${ink}` };
  const dot = svg("circle", { ...look, cx: x, cy: y, r: drawing.side * Math.max(0.026 * 0.7 ** depth, 0.01) });
  if (parent) drawing.links.push(svg("line", { ...look, x1: parent.x, y1: parent.y, x2: x, y2: y }));
  drawing.dots.unshift(filled(dot, {}, [svg("title", {}, [part])]));
  const light = (on) => () => dot.classList.toggle("lit", on);
  const row = html(children.length ? "summary" : "div", { ...look, onmouseenter: light(true), onmouseleave: light(false) }, [
    html("span", { class: "swatch" }),
    html("span", { class: "clipped" }, [part]),
    html("span", { class: "faint" }, [`at ${Math.round(x)}, ${Math.round(y)}${visible ? "" : ", hidden"}`]),
    html("output", {}, [`${evidence > 0 ? "+" : ""}${evidence.toFixed(1)}`]),
  ]);
  row.classList.toggle("leaf", !children.length);
  if (!children.length) return row;
  const below = children.map((child, number) =>
    branch(child, { x, y }, parent ? ink : run.colours[number % run.colours.length], depth + 1, drawing));
  return html("details", parent ? {} : { open: "" }, [row, ...below]);
}

function showInk(match, viewBox) {
  const ink = inkOf(match);
  byId("ink").replaceChildren(...(ink?.layers ?? []));
  byId("ink").setAttribute("viewBox", viewBox);
  for (const id of ["ink", "legend"]) byId(id).toggleAttribute("hidden", !ink);
  byId("unexplained").hidden = Boolean(ink) || !run.explained;
  const outputs = byId("legend").querySelectorAll("output");
  ink?.shares.forEach((share, number) => (outputs[number].textContent = `${Math.round(100 * share)}%`));
}

function choose(match) {
  const before = state.chosen;
  state.chosen = match;
  [before, match].forEach(restyle);
  const { viewBox, layers, side, parse } = closeUp(match);
  const drawing = { side, links: [], dots: [] };
  byId("tree").replaceChildren(branch(parse, null, "var(--text)", 0, drawing));
  byId("close-up").replaceChildren(...layers, ...drawing.links, ...drawing.dots);
  byId("close-up").setAttribute("viewBox", viewBox);
  showInk(match, viewBox);
  const { label, score, angle, scale, mirrored } = match.record;
  const [hidden, leaves] = [".leaf.hidden", ".leaf"].map((kind) => byId("tree").querySelectorAll(kind).length);
  const pose = `Scale ${scale.toFixed(2)}, angle ${angle}°${mirrored ? ", mirrored" : ""}.`;
  byId("title").replaceChildren(html("bdi", {}, [label]), ` ${score.toFixed(3)}`);
  byId("facts").replaceChildren(html("bdi", {}, [match.image.name]), html("br"), pose, html("br"), `Hidden leaves: ${hidden} of ${leaves}.`);
  byId("hint").hidden = true;
  byId("detail").hidden = false;
  showMarks();
}

function move(by) {
  const next = state.view === "gallery" && state.listed[state.listed.indexOf(state.chosen) + by];
  if (!next) return;
  choose(next);
  reveal(next, next);
}

const KEYS = {
  r: () => (mark(true), move(1)),
  w: () => (mark(false), move(1)),
  arrowright: () => move(1),
  arrowleft: () => move(-1),
};
document.onkeydown = (event) => {
  const action = KEYS[event.key.toLowerCase()];
  const taken = event.target.matches(event.key.startsWith("Arrow") ? "input, select" : "#name");
  if (!action || taken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
byId("threshold").oninput = () => (state.view === "images" && state.label === null ? show() : change({}));
byId("order").onchange = byId("name").oninput = () => change({});
byId("zoom").onchange = show;
byId("show-gallery").onclick = () => change({ view: "gallery" });
byId("show-images").onclick = () => change({ view: "images" });
byId("show-ink").onclick = () => ((state.inked = !state.inked), show());
byId("earlier").onclick = () => change({ page: state.page - 1 });
byId("later").onclick = () => change({ page: state.page + 1 });
byId("right").onclick = () => mark(true, true);
byId("wrong").onclick = () => mark(false, true);
byId("export").onclick = exportMarks;
byId("locate").onclick = () => {
  change({ view: "images" });
  reveal(state.chosen.image, state.chosen);
};

byId("sampled").hidden = images.length === run.images && matches.length === showCounts(0);
byId("sampled").textContent =
  `The counts are of the whole run. To keep this page small, it pictures ${counted(matches.length, "detection")} ` +
  `in ${counted(images.length, "image")}, spread evenly over the run.`;
show();
showMarks();
