// The picked match: its ink against the example's, its parts, and the buttons for a verdict.

import { counted, drawParse, element, scoreText } from "./_web/shared.js";
import { CONTEXT, closeUpAddress, post, Refusal, report } from "./api.js";
import { byId, freshContext, rebuild, setText, swatch } from "./dom.js";
import { boxAround, cornersOf } from "./geometry.js";
import { current, judge, pick, relabel } from "./marking.js";
import {
  classes,
  onChange,
  pageName,
  standingOf,
  state,
  targetOf,
  ui,
  winnerOver,
} from "./store.js";

/** @typedef {import("./_web/shared.js").Parse} Parse */

/** The side of the picture of the parts, in CSS pixels. */
const SIDE = 126;
/** Milliseconds that a match stays picked before it is explained, so that skimming costs nothing. */
const DWELL = 120;
/** As in the picture that `Model.explain` paints. */
const INKS = { matched: "#1e88e5", missing: "#f0a800", extra: "#d81b60" };
const BRANCHES = ["#0066cc", "#d55e00", "#00a878", "#602478", "#e40c48"];
/** @type {Record<Standing, string>} */
const STANDINGS = {
  counted: "Counted, unchecked",
  near: "A near miss, not counted",
  taken: "Contested",
  hidden: "Not counted",
  right: "Accepted",
  wrong: "Rejected",
  example: "An example, counted once",
};

let explained = "";
let requests = new AbortController();

function draw() {
  const [row, many, panel] = [current(), ui.picked.size > 1, byId("detail")];
  panel.hidden = !row;
  panel.classList.toggle("many", many);
  if (explained !== (many ? "" : (row?.id ?? ""))) explain(many ? undefined : row);
  if (!row) return;
  const { name = "", color = "" } = classes.get(row.class_id) ?? {};
  const title = [name, row.match.tag].filter(Boolean).join(" · ");
  const heading = many ? [`${counted(ui.picked.size, "match")} picked`] : [swatch(color), title];
  rebuild(byId("picked"), [ui.picked.size, title, color], () => heading);
  setText(byId("about"), many ? "" : about(row));
  byId("accept").ariaPressed = String(!many && row.verdict === "right");
  byId("reject").ariaPressed = String(!many && row.verdict === "wrong");
  byId("clear").hidden = !many && row.verdict !== "right" && row.verdict !== "wrong";
  const [select, names] = [byId("relabel", "select"), state.classes.map((each) => each.name)];
  select.hidden = names.length < 2;
  rebuild(select, names, () => [
    element("option", { hidden: true }, "Relabel…"),
    ...names.map((each, n) => element("option", {}, n < 9 ? `${each}  (${n + 1})` : each)),
  ]);
}

/** @param {Row} row */
function about(row) {
  const { confidence, angle, mirrored } = row.match;
  const winner = classes.get(winnerOver(row)?.class_id ?? -1);
  const facts = [
    STANDINGS[standingOf(row)],
    winner && `counted as ${winner.name}`,
    confidence && `confidence ${scoreText(confidence)}`,
    Math.round(angle) && `turned ${Math.round(angle)}°`,
    mirrored && "mirrored",
    state.drawings.length > 1 ? pageName(row.place) : `page ${row.place[1]}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** @param {Row | undefined} row */
async function explain(row) {
  explained = row?.id ?? "";
  requests.abort();
  requests = new AbortController();
  if (!row) return;
  const { signal } = requests;
  const box = boxAround(row.match.corners);
  // Until the answers come, both pictures are the plain close-up, as it lies on the sheet.
  const src = closeUpAddress(row.place, { corners: cornersOf(box), mirrored: false });
  const plain = element("img", { src });
  byId("ink", "img").src = src;
  byId("shares").replaceChildren();
  setText(byId("parts-text"), "Parts");
  drawParts(null, box, null);
  try {
    await new Promise((resolve) => setTimeout(resolve, DWELL));
    const ink = await post("ink", targetOf(row), signal);
    byId("ink", "img").src = ink.picture;
    byId("shares").replaceChildren(
      ...Object.entries(INKS).map(([name, color]) =>
        element("span", {}, swatch(color), `${Math.round(100 * ink[name])}% ${name}`),
      ),
    );
    await plain.decode().catch(() => {});
    signal.throwIfAborted();
    drawParts(plain, box, null);
    const { parse = null, origin = [0, 0] } = (await post("parse", targetOf(row), signal)) ?? {};
    const [x, y] = origin;
    drawParts(plain, [box[0] - x, box[1] - y, box[2] - x, box[3] - y], parse);
    setText(byId("parts-text"), parse ? partsText(parse) : "No parts fit here");
  } catch (error) {
    if (error instanceof Refusal) setText(byId("shares"), error.message);
    else report(error);
  }
}

/**
 * @param {HTMLImageElement | null} image
 * @param {Box} box
 * @param {Parse | null} parse
 */
function drawParts(image, [left, top, right, bottom], parse) {
  const context = freshContext(byId("parts", "canvas"), SIDE, SIDE);
  context.globalAlpha = parse ? 0.4 : 1;
  if (image?.naturalWidth) context.drawImage(image, 0, 0, SIDE, SIDE);
  context.globalAlpha = 1;
  const scale = SIDE / (CONTEXT * Math.max(right - left, bottom - top));
  /** @type {(point: Point) => Point} */
  const toCanvas = ([x, y]) => [
    SIDE / 2 + (x - (left + right) / 2) * scale,
    SIDE / 2 + (y - (top + bottom) / 2) * scale,
  ];
  if (parse) drawParse(context, parse, toCanvas, { colors: BRANCHES });
}

/** @param {Parse} parse */
function partsText({ children }) {
  const hidden = children.filter((each) => !each.visible).length;
  return `${counted(children.length, "part")}${hidden ? `, ${hidden} hidden` : ""}`;
}

onChange(draw);
byId("accept").onclick = () => judge("right");
byId("reject").onclick = () => judge("wrong");
byId("clear").onclick = () => judge("unchecked");
byId("unpick").onclick = () => pick([]);
byId("relabel").onchange = () => {
  const select = byId("relabel", "select");
  relabel(state.classes[select.selectedIndex - 1]);
  select.selectedIndex = 0;
  select.blur();
};
