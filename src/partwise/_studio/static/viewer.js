// The sheet: OpenSeadragon over tiles that the server draws on demand.

import { pagePath, post, Refusal, report, request } from "./api.js";
import { byId, sentence, setText } from "./dom.js";
import { holds } from "./geometry.js";
import { changed, drawingOf, onChange, pageName, state, ui } from "./store.js";

/** A match that is brought into view is this many CSS pixels long, unless it was large enough. */
const SHOWN_LENGTH = 90;
const LARGE_ENOUGH = 36;
/** What the picked match's panel covers at the bottom, in CSS pixels. */
const COVERED = 190;
const PER_SCROLL = 1.35;

export const viewer = OpenSeadragon({
  element: byId("viewer"),
  drawer: "canvas",
  showNavigationControl: false,
  showNavigator: true,
  navigatorId: "overview",
  navigatorAutoFade: false,
  navigatorBackground: "#f5f7fa",
  navigatorDisplayRegionColor: "#1459c7",
  keyboardNavEnabled: false,
  tabIndex: -1,
  animationTime: matchMedia("(prefers-reduced-motion: reduce)").matches ? 0.01 : 0.3,
  immediateRender: true,
  // The browser's other connections are left for actions and close-ups.
  imageLoaderLimit: 2,
  maxImageCacheCount: 60,
  timeout: 120_000,
  minPixelRatio: 0.6,
  minZoomImageRatio: 0.7,
  maxZoomPixelRatio: 4,
  zoomPerScroll: PER_SCROLL,
  preserveImageSizeOnResize: true,
  placeholderFillStyle: "#ffffff",
  gestureSettingsMouse: { clickToZoom: false, dblClickToZoom: false },
});

/** @type {{key: string, info: PageInfo | null, problem: string}} The page that is open. */
let shown = { key: "", info: null, problem: "" };
/** @type {Row | null} What to bring into view once its page is open. */
let wanted = null;

/** The size of the page that is on the screen, if one is. */
export function pageInfo() {
  return viewer.world.getItemCount() && shown.key === keyNow() ? shown.info : null;
}

/** The part of the page that is on the screen, and how many CSS pixels each of its pixels takes. */
export function view(current = true) {
  const { x, y, width, height } = viewer.viewport.getBounds(current);
  const unit = shown.info?.width ?? 1;
  /** @type {Box} */
  const box = [x * unit, y * unit, (x + width) * unit, (y + height) * unit];
  return { box, scale: viewer.viewport.getContainerSize().x / (width * unit) };
}

/**
 * @param {{clientX: number, clientY: number}} event
 * @returns {Point}
 */
export function pointOf({ clientX, clientY }) {
  const [{ box, scale }, { left, top }] = [view(), byId("sheet").getBoundingClientRect()];
  return [box[0] + (clientX - left) / scale, box[1] + (clientY - top) / scale];
}

/** @param {number} factor */
export function zoom(factor) {
  viewer.viewport.zoomBy(factor).applyConstraints();
}

export function fit() {
  viewer.viewport.goHome();
}

/**
 * @param {number} x In CSS pixels.
 * @param {number} y
 */
export function pan(x, y, immediately = false) {
  const { viewport } = viewer;
  viewport.panBy(viewport.deltaPointsFromPixels(new OpenSeadragon.Point(x, y)), immediately);
}

/** @param {Row} row Goes to its page, and to it unless it is in plain view already. */
export function reveal(row) {
  const isTurned = String(ui.place) !== String(row.place);
  [wanted, ui.place] = [row, row.place];
  changed(isTurned);
}

/** @param {boolean} immediately */
function goToWanted(immediately) {
  if (!wanted || !pageInfo() || !shown.info) return;
  const [{ centre, length }, { box, scale }, unit] = [wanted, view(false), shown.info.width];
  wanted = null;
  const { x: width, y: height } = viewer.viewport.getContainerSize();
  const isLarge = length * scale >= LARGE_ENOUGH && length * scale < height / 3;
  box[3] -= COVERED / scale;
  if (isLarge && holds(box, centre, -length - 50 / scale)) return;
  const step = 1 / (isLarge ? scale : SHOWN_LENGTH / length) / unit;
  const [left, top] = [centre[0] / unit - (step * width) / 2, centre[1] / unit];
  const above = (step * (height - COVERED)) / 2;
  const bounds = new OpenSeadragon.Rect(left, top - above, step * width, step * height);
  viewer.viewport.fitBounds(bounds, immediately);
}

/** Tells the server what to search first. */
export async function sendView() {
  if (!pageInfo()) return;
  // A page that cannot be read says so where it would be shown.
  await post("view", { place: ui.place, box: view(false).box }).catch(() => {});
}

function keyNow() {
  return JSON.stringify([ui.place, drawingOf(ui.place)?.problem]);
}

async function open() {
  const [place, problem] = [ui.place, drawingOf(ui.place)?.problem];
  const advice = drawingOf(place)?.changed ? "" : "Open or drop it from where it is now.";
  const page = {
    key: keyNow(),
    info: null,
    problem: problem ? `${sentence(problem)} ${advice}` : "",
  };
  shown = page;
  viewer.close();
  if (!place || problem) return;
  try {
    const info = await (await request(pagePath(place))).json();
    if (shown !== page) return;
    shown.info = info;
    viewer.open({ tileSource: tileSource(place, info) });
  } catch (error) {
    if (error instanceof Refusal) page.problem = error.message;
    else report(error);
    changed(false);
  }
}

/**
 * @param {Place} place
 * @param {PageInfo} info
 */
function tileSource(place, { width, height, tile, magnified }) {
  const factor = 2 ** magnified;
  const maxLevel = Math.ceil(Math.log2(factor * Math.max(width, height)));
  return {
    width: factor * width,
    height: factor * height,
    tileSize: tile,
    minLevel: Math.min(maxLevel, Math.log2(tile)),
    maxLevel,
    /** @type {(level: number, column: number, row: number) => string} */
    getTileUrl: (level, column, row) =>
      `api/${pagePath(place)}/tiles/${maxLevel - level}/${column}/${row}`,
  };
}

viewer.addHandler("open", () => {
  goToWanted(true);
  // Reading the whole page for the search would hold up its first tiles.
  viewer.world.getItemAt(0).whenFullyLoaded(sendView);
  changed(false);
});
viewer.addHandler("viewport-change", () => {
  const isNearlyWhole = viewer.viewport.getZoom(true) < 1.7 * viewer.viewport.getHomeZoom();
  byId("overview-frame").classList.toggle("needless", isNearlyWhole);
});
// The default filter drops thin lines from a tile that is drawn much smaller. This one is too slow
// for the sheet itself, whose tiles are about the size that they are shown at.
/** @type {OpenSeadragon.Viewer} */ (viewer.navigator).addHandler("tile-drawing", ({ context }) => {
  context.imageSmoothingQuality = "high";
});
viewer.addHandler("animation-finish", () => viewer.world.getItemAt(0)?.whenFullyLoaded(sendView));
viewer.addHandler("tile-load-failed", async ({ tile }) => {
  // An image does not say why it failed, and the same request does.
  const page = shown;
  try {
    await request(tile.getUrl().replace("api/", ""));
  } catch (error) {
    if (error instanceof Refusal) page.problem = error.message;
    changed(false);
  }
});

onChange(() => {
  if (!state.revision) return;
  if (shown.key !== keyNow()) open();
  goToWanted(false);
  byId("blank").hidden = Boolean(ui.place) && !shown.problem;
  setText(byId("blank-title"), ui.place ? "This page cannot be shown" : "Open a drawing");
  setText(byId("blank-text"), shown.problem || "Drop PDFs or images here.");
  byId("blank-open").hidden = Boolean(drawingOf(ui.place)?.changed);
  byId("renewal").hidden = !drawingOf(ui.place)?.changed;
  const { info } = shown;
  const size = info && `${info.width} × ${info.height} px`;
  const facts = [ui.place && pageName(ui.place), size, info?.dpi && `${Math.round(info.dpi)} dpi`];
  setText(byId("where"), facts.filter(Boolean).join(" · "));
});

// The overview may appear under the pointer in the midst of zooming, and must not end that.
byId("overview-frame").addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    event.stopPropagation();
    const [[x, y], unit] = [pointOf(event), shown.info?.width ?? 1];
    const about = new OpenSeadragon.Point(x / unit, y / unit);
    viewer.viewport
      .zoomBy(PER_SCROLL ** -Math.max(-1, Math.min(1, event.deltaY / 100)), about)
      .applyConstraints();
  },
  { capture: true },
);
byId("zoom-in").onclick = () => zoom(1.6);
byId("zoom-out").onclick = () => zoom(1 / 1.6);
byId("zoom-fit").onclick = fit;
