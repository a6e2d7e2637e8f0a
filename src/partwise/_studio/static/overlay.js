// Regions and marks, drawn over the sheet in the screen's own pixels, so they are crisp at any zoom.

import { isCounted } from "./counts.js";
import { byId, freshContext } from "./dom.js";
import { boxAround, cornersOf, holds } from "./geometry.js";
import {
  classes,
  derived,
  isReviewed,
  onChange,
  regionsHere,
  rowsOn,
  standingOf,
  ui,
} from "./store.js";
import { pageInfo, view, viewer } from "./viewer.js";

/** A box shorter than this on the screen is drawn as a square of this side, in CSS pixels. */
const DOT = 7;
/** So is every box while more than this many are in view, which keeps panning smooth. */
const CROWD = 2000;
/** From this length a checked box has a badge. */
const BADGED = 34;
/** The opacity of the classes that are not being reviewed. */
const OTHERS = 0.5;
const [INK, GREY, ACCENT] = ["#1c2430", "#6b7685", "#1459c7"];

/** @typedef {(point: Point) => Point} ToScreen */

/** The rows that the sheet shows: near misses and rejects only while they are being reviewed. */
export const visibleRows = derived(() =>
  rowsOn(ui.marksHidden ? null : ui.place).filter((row) => {
    const standing = standingOf(row);
    if (ui.tag !== null && row.match.tag !== ui.tag) return false;
    if (standing === "taken") return ui.classId === row.class_id;
    if (standing === "near" || standing === "wrong") return isReviewed(row);
    return standing !== "hidden";
  }),
);

function draw() {
  const { clientWidth, clientHeight } = byId("sheet");
  const context = freshContext(byId("overlay", "canvas"), clientWidth, clientHeight);
  const info = pageInfo();
  if (!info) return;
  const { box, scale } = view();
  /** @type {ToScreen} */
  const toScreen = ([x, y]) => [(x - box[0]) * scale, (y - box[1]) * scale];
  context.font = "600 11px system-ui, sans-serif";
  drawRegions(context, toScreen, [0, 0, info.width, info.height]);
  const inView = visibleRows().filter((row) => holds(box, row.centre, row.length));
  for (const row of inView) {
    context.globalAlpha = isReviewed(row) ? 1 : OTHERS;
    drawRow(context, row, toScreen, inView.length > CROWD ? 0 : row.length * scale);
  }
  context.globalAlpha = 1;
  const here = String(ui.place);
  for (const row of ui.marksHidden ? [] : ui.picked.values()) {
    if (String(row.place) === here) drawPicked(context, row, toScreen);
  }
  if (ui.draft) {
    trace(context, cornersOf(ui.draft).map(toScreen));
    paint(context, ACCENT, 2, 0.08, [6, 4]);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {ToScreen} toScreen
 * @param {Box} page
 */
function drawRegions(context, toScreen, page) {
  /** @type {(box: Box) => [number, number, number, number]} */
  const rectangle = (box) => {
    const [[left, top], , [right, bottom]] = cornersOf(box).map(toScreen);
    return [left, top, right - left, bottom - top];
  };
  const regions = regionsHere();
  const included = regions.filter((each) => each.included);
  context.fillStyle = `${GREY}40`;
  if (included.length) context.fillRect(...rectangle(page));
  for (const { box } of included) context.clearRect(...rectangle(box));
  for (const region of regions) {
    const [left, top] = rectangle(region.box);
    trace(context, cornersOf(region.box).map(toScreen));
    paint(context, GREY, 1.5, region.included ? 0 : 0.25, [6, 4]);
    label(context, region.included ? "Counted" : "Left out", [left, top], GREY);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Row} row
 * @param {ToScreen} toScreen
 * @param {number} length On the screen.
 */
function drawRow(context, row, toScreen, length) {
  const standing = standingOf(row);
  const color = standing === "wrong" ? GREY : (classes.get(row.class_id)?.color ?? INK);
  const isOut = !isCounted(standing);
  if (length < DOT) {
    const [x, y] = toScreen(row.centre).map((each) => Math.round(each - DOT / 2));
    context.fillStyle = color;
    context.fillRect(x, y, DOT, DOT);
    if (isOut) context.clearRect(x + 1, y + 1, DOT - 2, DOT - 2);
    return;
  }
  const corners = row.match.corners.map(toScreen);
  trace(context, corners);
  if (standing === "wrong") {
    // Only its corners are crossed, so that the symbol stays legible.
    const [x, y] = toScreen(row.centre);
    for (const corner of corners) {
      context.moveTo(...corner);
      context.lineTo(0.7 * corner[0] + 0.3 * x, 0.7 * corner[1] + 0.3 * y);
    }
  }
  paint(
    context,
    color,
    isOut ? 1.25 : 2,
    isOut ? 0 : 0.14,
    isOut && standing !== "wrong" ? [4, 3] : [],
  );
  if (length < BADGED || row.verdict === "unchecked") return;
  const [left, top] = boxAround(corners);
  const badges = { right: "✓", wrong: "✕", example: "★" };
  label(context, badges[row.verdict], [left, top], color);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Row} row
 * @param {ToScreen} toScreen
 */
function drawPicked(context, row, toScreen) {
  const [left, top, right, bottom] = boxAround(row.match.corners.map(toScreen));
  // Ticks at a distance draw the eye, and leave the symbol and its tag legible.
  context.beginPath();
  for (const [x, y, outX, outY] of [
    [left, top, -1, -1],
    [right, top, 1, -1],
    [right, bottom, 1, 1],
    [left, bottom, -1, 1],
  ]) {
    context.moveTo(x + 7 * outX, y - 7 * outY);
    context.lineTo(x + 7 * outX, y + 7 * outY);
    context.lineTo(x - 7 * outX, y + 7 * outY);
  }
  paint(context, "#ffd23f", 7, 0);
  paint(context, INK, 2.5, 0);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Point[]} corners
 */
function trace(context, corners) {
  context.beginPath();
  for (const corner of corners) context.lineTo(...corner);
  context.closePath();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} color
 * @param {number} width
 * @param {number} opacity Of the fill.
 * @param {number[]} dashes
 */
function paint(context, color, width, opacity, dashes = []) {
  context.fillStyle = context.strokeStyle = color;
  if (opacity) {
    const whole = context.globalAlpha;
    context.globalAlpha *= opacity;
    context.fill();
    context.globalAlpha = whole;
  }
  context.lineWidth = width;
  context.setLineDash(dashes);
  context.stroke();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {Point} corner Its top left.
 * @param {string} color
 */
function label(context, text, [x, y], color) {
  context.fillStyle = color;
  context.fillRect(x, y, context.measureText(text).width + 8, 15);
  context.fillStyle = "#ffffff";
  context.fillText(text, x + 4, y + 11.5);
}

viewer.addHandler("viewport-change", draw);
// While the sheet moves, each of its frames draws this already.
let isMoving = false;
onChange(() => isMoving || draw());
viewer.addHandler("animation-start", () => {
  isMoving = true;
});
for (const name of /** @type {const} */ (["animation-finish", "close"])) {
  viewer.addHandler(name, () => {
    isMoving = false;
    draw();
  });
}
