// The pane that explains the chosen match: its ink, and which part is where.

import { drawParse, element, scoreText } from "../../_web/shared.js";
import { byId } from "./dom.js";
import { parseOf } from "./parses.js";
import { closeUp, inkOf } from "./pixels.js";
import { run, squareOf } from "./run.js";

/** @typedef {import("../../_web/shared.js").Parse} Parse */
/** @typedef {import("./run.js").Match} Match */

// The side that the parse is drawn for, in CSS pixels. It is then stretched to fit.
const PARSE_SIDE = 260;

/**
 * A row of the tree, with those below it.
 * @param {Parse} part
 * @param {string | null} color That of its branch. The root has none.
 * @param {(lit: Parse | null) => void} light
 * @returns {HTMLElement}
 */
function branch(part, color, light) {
  const [x, y] = part.xy.map(Math.round);
  const leaf = !part.children.length;
  const row = element(
    leaf ? "div" : "summary",
    {
      class: `${leaf ? "leaf" : ""} ${part.visible ? "" : "hidden"}`,
      style: `--ink:${color ?? "var(--text)"}`,
      onmouseenter: () => light(part),
      onmouseleave: () => light(null),
      onfocus: () => light(part),
      onblur: () => light(null),
    },
    element("span", { class: "swatch" }),
    element("span", { class: "clipped" }, part.part),
    element("span", { class: "faint" }, `at ${x}, ${y}${part.visible ? "" : ", hidden"}`),
    element("output", {}, `${part.evidence > 0 ? "+" : ""}${part.evidence.toFixed(1)}`),
  );
  if (leaf) return row;
  const below = part.children.map((child, n) => {
    return branch(child, color ?? run.colors[n % run.colors.length], light);
  });
  return element("details", { open: color === null }, row, ...below);
}

/** @param {Match} match */
function showParse(match) {
  const [parse, [left, top, side]] = [parseOf(match), squareOf(match)];
  const canvas = element("canvas", { width: 2 * PARSE_SIDE, height: 2 * PARSE_SIDE });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(2, 2);
  /** @param {Parse | null} lit */
  const light = (lit) => {
    const zoom = PARSE_SIDE / side;
    context.clearRect(0, 0, PARSE_SIDE, PARSE_SIDE);
    const options = { colors: run.colors, lit };
    drawParse(context, parse, ([x, y]) => [(x - left) * zoom, (y - top) * zoom], options);
  };
  light(null);
  byId("close-up").replaceChildren(closeUp(match, PARSE_SIDE), canvas);
  byId("tree").replaceChildren(branch(parse, null, light));
}

/** @param {Match} match */
function showInk(match) {
  const ink = inkOf(match);
  byId("ink").hidden = byId("legend").hidden = !ink;
  byId("unexplained").hidden = Boolean(ink) || !run.explained;
  if (!ink) return;
  byId("ink").replaceChildren(ink.picture);
  byId("legend")
    .querySelectorAll("output")
    .forEach((output, n) => {
      output.textContent = `${Math.round(100 * ink.shares[n])}%`;
    });
}

/** @param {Match | null} match */
export function showDetail(match) {
  byId("hint").hidden = Boolean(match);
  byId("detail").hidden = !match;
  if (!match) return;
  showParse(match);
  showInk(match);
  const { label, score, angle, scale, mirrored, tag } = match.record;
  const [hidden, leaves] = [".leaf.hidden", ".leaf"].map((kind) => {
    return byId("tree").querySelectorAll(kind).length;
  });
  byId("title").replaceChildren(element("bdi", {}, label), ` ${scoreText(score)}`);
  if (tag) byId("title").append(" ", element("bdi", { class: "tag" }, tag));
  byId("facts").replaceChildren(
    element("bdi", {}, match.sheet.name),
    element("br"),
    `Scale ${scale.toFixed(2)}, angle ${angle}°${mirrored ? ", mirrored" : ""}. `,
    `Hidden leaves: ${hidden} of ${leaves}.`,
  );
}
