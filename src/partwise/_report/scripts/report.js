// The page of `--report`. Every action changes `state` or a mark, and then `render` shows the
// result. Only one page of cards or sheets is ever in the document.

import { counted, countText } from "../../_web/shared.js";
import { everything, listClasses, showCounts } from "./counts.js";
import { showDetail } from "./detail.js";
import { byId, setChildren } from "./dom.js";
import { revealCard, showGallery } from "./gallery.js";
import { showMarks, watchMarks } from "./handover.js";
import { setMarks } from "./marks.js";
import { matches, run, sheets } from "./run.js";
import { Viewer } from "./viewer.js";

/** @typedef {import("./run.js").Match} Match */
/** @typedef {import("./run.js").Sheet} Sheet */

const PER_PAGE = { gallery: 120, images: 10 };
const MOST_ZOOM = 32;
// "In its image" zooms in until the match is this many CSS pixels long.
const LEGIBLE = 28;

const state = {
  view: /** @type {"gallery" | "images"} */ ("gallery"),
  page: 0,
  label: /** @type {string | null} */ (null),
  inked: false,
  // It is always on the page that is shown, so that no key can mark a match that is not.
  chosen: /** @type {Match | null} */ (null),
};

/**
 * What the filters leave, on all pages: the matches in the order that the keys visit them, and in
 * the view of images, the sheets.
 * @type {{matches: Match[], sheets: Sheet[]}}
 */
let listed = { matches: [], sheets: [] };
/** @type {Match | null} */
let detailed = null;
/**
 * Each remembers its place on its sheet.
 * @type {Map<Sheet, Viewer>}
 */
const viewers = new Map();

const stepOfThreshold = () => Math.round(byId("threshold").valueAsNumber * run.steps);

function list() {
  const [least, sought] = [stepOfThreshold() / run.steps, byId("name").value.trim().toLowerCase()];
  const named = new Set(sheets.filter((sheet) => sheet.name.toLowerCase().includes(sought)));
  /** @param {Match} match */
  const isWanted = ({ record, sheet }) =>
    (state.label ?? record.label) === record.label &&
    (named.has(sheet) || Boolean(record.tag?.toLowerCase().includes(sought)));
  /** @param {Match} match */
  const isShown = (match) => (match.record.score >= least || match.mark) && isWanted(match);
  if (state.view === "gallery") {
    listed = { matches: matches.filter(isShown), sheets: [] };
    if (byId("order").value === "rising") listed.matches.reverse();
    return;
  }
  // The threshold takes no sheet away, since that would move the others.
  const some = sheets.filter((sheet) => {
    return (state.label === null && named.has(sheet)) || sheet.matches.some(isWanted);
  });
  listed = { matches: [], sheets: some };
  for (const sheet of some) {
    for (const match of sheet.matches) if (isShown(match)) listed.matches.push(match);
  }
}

/**
 * The page that shows a match, or -1.
 * @param {Match} match
 */
function pageWith(match) {
  let place = listed.matches.indexOf(match);
  if (place >= 0 && state.view === "images") place = listed.sheets.indexOf(match.sheet);
  return Math.floor(place / PER_PAGE[state.view]);
}

/** @param {Sheet[]} some */
function showSheets(some) {
  const shown = some.map((sheet) => {
    const viewer = viewers.get(sheet) ?? new Viewer(sheet, choose, zoomBy);
    viewers.set(sheet, viewer);
    return viewer;
  });
  const figures = shown.map((viewer) => viewer.figure);
  setChildren(byId("images"), figures);
  for (const viewer of viewers.values()) if (!viewer.figure.isConnected) viewer.release();
  for (const viewer of shown) {
    const boxes = listed.matches.filter((match) => match.sheet === viewer.sheet);
    const chosen = state.chosen?.sheet === viewer.sheet ? state.chosen : null;
    viewer.show(boxes, chosen, Number(byId("zoom").value));
  }
}

/**
 * @param {number} first
 * @param {number} last
 * @param {number} total
 */
function showTools(first, last, total) {
  const inGallery = state.view === "gallery";
  const [from, to, all] = [first + 1, last, total].map(countText);
  byId("range").textContent = total ? `${from} to ${to} of ${all}` : "Nothing to show";
  byId("earlier").disabled = first === 0;
  byId("later").disabled = last === total;
  byId("threshold-value").textContent = (stepOfThreshold() / run.steps).toFixed(2);
  byId("zoom").hidden = inGallery;
  byId("order").hidden = !inGallery;
  byId("show-ink").hidden = !(inGallery && run.explained);
  const pressed = {
    "show-gallery": inGallery,
    "show-images": !inGallery,
    "show-ink": state.inked,
    right: state.chosen?.mark === true,
    wrong: state.chosen?.mark === false,
  };
  for (const [id, on] of Object.entries(pressed)) byId(id).ariaPressed = String(on);
}

/** @param {boolean} follow Whether to turn to the page of the chosen match, if it is listed. */
function render(follow = false) {
  list();
  const [inGallery, perPage] = [state.view === "gallery", PER_PAGE[state.view]];
  const total = (inGallery ? listed.matches : listed.sheets).length;
  const own = state.chosen ? pageWith(state.chosen) : -1;
  if (follow && own >= 0) state.page = own;
  state.page = Math.max(0, Math.min(state.page, Math.ceil(total / perPage) - 1));
  if (own !== state.page) state.chosen = null;

  const first = state.page * perPage;
  const last = Math.min(first + perPage, total);
  if (detailed !== state.chosen) showDetail(state.chosen);
  detailed = state.chosen;
  showTools(first, last, total);
  showCounts(stepOfThreshold(), state.label);
  showMarks();
  showGallery(inGallery ? listed.matches.slice(first, last) : [], state, choose);
  showSheets(listed.sheets.slice(first, last));
}

/**
 * Starts from the top of another list, or of another page.
 * @param {Partial<typeof state>} changes
 */
function change(changes) {
  Object.assign(state, { page: 0, chosen: null }, changes);
  render();
  byId("list").scrollTop = 0;
}

/** Scrolls to the chosen match, if it is out of sight. */
function reveal() {
  const match = state.chosen;
  if (!match) return;
  const viewer = viewers.get(match.sheet);
  if (state.view === "gallery") revealCard(match);
  else viewer?.reveal(match);
}

/** @param {Match} match */
function choose(match) {
  state.chosen = match;
  render(true);
  reveal();
}

function close() {
  state.chosen = null;
  render();
}

/**
 * The match that far along from the chosen one, or with none chosen, the page's first.
 * @param {number} by
 * @returns {Match | undefined}
 */
function neighbour(by) {
  if (state.chosen) return listed.matches[listed.matches.indexOf(state.chosen) + by];
  const first = state.page * PER_PAGE[state.view];
  if (state.view === "gallery") return listed.matches[first];
  const shown = new Set(listed.sheets.slice(first, first + PER_PAGE.images));
  return listed.matches.find((match) => shown.has(match.sheet));
}

/** @param {number} by */
function move(by) {
  const next = neighbour(by);
  if (next) choose(next);
}

/**
 * A key marks, and in the gallery goes on to the next match. A button marks or takes the mark back.
 * @param {boolean} correct
 * @param {"key" | "button"} by
 */
function mark(correct, by) {
  const match = state.chosen;
  if (!match) return;
  const next = by === "key" && state.view === "gallery" && neighbour(1);
  setMarks([[match, by === "button" && match.mark === correct ? undefined : correct]]);
  if (next) choose(next);
  else render();
}

/** @param {number} steps Each doubles it. */
function zoomBy(steps) {
  if (state.view !== "images") return;
  const zoom = Number(byId("zoom").value) * 2 ** steps;
  byId("zoom").value = String(Math.max(1, Math.min(zoom, MOST_ZOOM)));
  render();
}

/** @param {typeof state.view} view */
function turnTo(view) {
  if (view !== state.view) byId("list").scrollTop = 0;
  Object.assign(state, { view, page: view === state.view ? state.page : 0 });
  render(true);
  reveal();
}

function locate() {
  turnTo("images");
  const viewer = state.chosen && viewers.get(state.chosen.sheet);
  if (!state.chosen || !viewer) return;
  const length = Math.max(...state.chosen.record.bbox.slice(2)) * viewer.scale;
  viewer.centreOn(state.chosen);
  zoomBy(Math.max(0, Math.ceil(Math.log2(LEGIBLE / length))));
  viewer.figure.scrollIntoView({ block: "nearest" });
  reveal();
}

/** @type {Record<string, () => void>} */
const KEYS = {
  r: () => mark(true, "key"),
  w: () => mark(false, "key"),
  arrowright: () => move(1),
  arrowleft: () => move(-1),
  escape: close,
  "+": () => zoomBy(1),
  "=": () => zoomBy(1),
  "-": () => zoomBy(-1),
};

document.onkeydown = (event) => {
  const [key, target] = [event.key.toLowerCase(), /** @type {Element} */ (event.target)];
  const taken = target.matches(key.startsWith("arrow") ? "input, select, .frame" : "#name");
  if (!Object.hasOwn(KEYS, key) || taken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down would mark matches faster than they can be seen.
  if (!(event.repeat && "rw".includes(key))) KEYS[key]();
};
byId("threshold").oninput = () => render();
byId("zoom").onchange = () => render();
addEventListener("resize", () => {
  render();
  if (!document.activeElement?.matches("input")) reveal();
});
byId("order").onchange = byId("name").oninput = () => change({});
byId("show-gallery").onclick = () => turnTo("gallery");
byId("show-images").onclick = () => turnTo("images");
byId("show-ink").onclick = () => {
  state.inked = !state.inked;
  render();
};
byId("earlier").onclick = () => change({ page: state.page - 1 });
byId("later").onclick = () => change({ page: state.page + 1 });
byId("right").onclick = () => mark(true, "button");
byId("wrong").onclick = () => mark(false, "button");
byId("locate").onclick = locate;
byId("close").onclick = close;

if (matches.some((match) => match.record.tag)) {
  byId("name").placeholder = byId("name").ariaLabel = "File name or tag";
}
byId("sampled").hidden = sheets.length === run.images && matches.length === everything;
byId("sampled").textContent =
  "The counts are of the whole run. To keep this page small, it pictures " +
  `${counted(matches.length, "detection")} in ${counted(sheets.length, "image")}, ` +
  "spread evenly over the run.";
listClasses((label) => change({ label }));
watchMarks(render);
