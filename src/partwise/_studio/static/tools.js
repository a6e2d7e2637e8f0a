// What the pointer does on the sheet: boxing, picking, adding misses and drawing regions.

import { counted, element } from "./_web/shared.js";
import { act, post } from "./api.js";
import { counts, totalOf } from "./counts.js";
import { buttonsWith, byId, rebuild, setText, toast } from "./dom.js";
import { boxAround, distance, holds } from "./geometry.js";
import { pick } from "./marking.js";
import { visibleRows } from "./overlay.js";
import { activeClass, changed, choose, isReviewed, onChange, state, ui } from "./store.js";
import { pageInfo, pan, pointOf, sendView, view, viewer } from "./viewer.js";

/** A press that moves less than this is a click, in CSS pixels. */
const STILL = 4;

const sheet = byId("sheet");
const popups = [byId("naming", "form"), byId("region-kind")];
let spaceHeld = false;
/** The page that `ui.draft` is on. */
let draftPlace = "";

/** @param {Tool} tool */
export function useTool(tool) {
  if ((tool === "miss" || tool === "example") && !activeClass()) {
    toast(state.classes.length ? "First choose a symbol on the left." : "First box a symbol.");
    return;
  }
  dropDraft();
  ui.tool = tool;
  if (tool !== "move") pick([]);
}

/** Whether there was a box that had not been named yet. */
export function dropDraft() {
  const had = ui.draft !== null;
  for (const popup of popups) popup.hidden = true;
  ui.draft = null;
  changed(false);
  return had;
}

/** @param {boolean} held While it is, dragging pans whatever the tool. */
export function holdSpace(held) {
  spaceHeld = held;
  changed(false);
}

/**
 * Takes a press from OpenSeadragon, and follows it until it ends.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} move
 * @param {(event: PointerEvent) => void} [end]
 */
function track(press, move, end) {
  press.stopPropagation();
  press.preventDefault();
  sheet.setPointerCapture(press.pointerId);
  sheet.onpointermove = move;
  sheet.onpointerup = sheet.onpointercancel = (event) => {
    sheet.onpointermove = sheet.onpointerup = sheet.onpointercancel = null;
    if (event.type === "pointerup") end?.(event);
    else dropDraft();
  };
}

/** @param {PointerEvent} press */
function onPress(press) {
  if (!pageInfo()) return;
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
  if (press.button !== 0) {
    let last = press;
    const move = (/** @type {PointerEvent} */ event) => {
      pan(last.clientX - event.clientX, last.clientY - event.clientY, true);
      last = event;
    };
    track(press, move, sendView);
  } else if (!spaceHeld && (ui.tool !== "move" || press.shiftKey)) {
    dropDraft();
    const start = pointOf(press);
    const move = (/** @type {PointerEvent} */ event) => {
      [ui.draft, draftPlace] = [boxAround([start, pointOf(event)]), String(ui.place)];
      changed(false);
    };
    track(press, move, (event) => {
      const end = pointOf(event);
      if (distance(start, end) * view().scale < STILL) onClick(end, event.shiftKey);
      else onBox(boxAround([start, end]));
    });
  }
}

/**
 * @param {Point} point
 * @param {boolean} adding
 */
function onClick(point, adding) {
  dropDraft();
  const margin = 5 / view().scale;
  const [row] = visibleRows()
    .filter((each) => holds(boxAround(each.match.corners), point, margin))
    .sort((a, b) => distance(a.centre, point) - distance(b.centre, point));
  const { width = 0, height = 0 } = pageInfo() ?? {};
  if (ui.tool === "miss") holds([0, 0, width, height], point) && addMiss(point);
  else if (ui.tool !== "move") toast("Hold the button down, and drag a box.");
  else if (!adding) pick(row ? [row] : []);
  else if (row) pick([...ui.picked.values(), row]);
}

/** @param {Box} box */
function onBox(box) {
  [ui.draft, draftPlace] = [box, String(ui.place)];
  if (ui.tool === "box") {
    const name = byId("new-name", "input");
    const taken = state.classes.map((each) => each.name);
    let number = taken.length + 1;
    while (taken.includes(`Symbol ${number}`)) number += 1;
    name.value = "";
    name.placeholder = `Symbol ${number}`;
    showBeside(popups[0], box);
    name.focus();
    // What is wrong with the box is said when it is named.
    post("draft", { place: ui.place, box }).catch(() => {});
  } else if (ui.tool === "region") {
    showBeside(popups[1], box);
    byId("leave-out").focus();
  } else if (ui.tool === "example") {
    addExample(activeClass()?.name ?? "", box);
  } else {
    dropDraft();
    if (ui.tool === "miss") addMiss(box);
    else pick(visibleRows().filter((row) => isReviewed(row) && holds(box, row.centre)));
  }
}

/**
 * @param {HTMLElement} popup
 * @param {Box} box
 */
function showBeside(popup, [left, top, , bottom]) {
  const { box, scale } = view();
  popup.hidden = false;
  const [width, height] = [popup.offsetWidth, popup.offsetHeight];
  const below = (bottom - box[1]) * scale + 10;
  const y = below + height < sheet.clientHeight ? below : (top - box[1]) * scale - height - 10;
  const x = Math.min((left - box[0]) * scale, sheet.clientWidth - width - 10);
  popup.style.left = `${Math.max(10, x)}px`;
  popup.style.top = `${Math.max(10, y)}px`;
}

/**
 * @param {string} name
 * @param {Box} box
 */
async function addExample(name, box) {
  const place = ui.place;
  popups[0].hidden = true;
  await sendView();
  const answer = await act("AddExample", { name, place, box });
  if (ui.draft === box) dropDraft();
  if (answer?.made)
    choose({ classId: answer.made.class_id, tool: "move", shelf: "unchecked", tag: null });
}

/** @param {Point | Box} at */
async function addMiss(at) {
  const [shape, before] = [activeClass(), counts().all];
  if (!(shape && (await act("AddMiss", { class_id: shape.id, place: ui.place, at })))) return;
  const isMore = totalOf(counts().all) > totalOf(before);
  toast(
    isMore
      ? `Added one ${shape.name}.`
      : `That counted already. It is now a checked ${shape.name}.`,
  );
}

/** @param {boolean} included */
async function addRegion(included) {
  const [box, every_page] = [ui.draft, byId("every-page", "input").checked];
  const before = counts().all;
  useTool("move");
  if (!box || !(await act("AddRegion", { place: ui.place, box, included, every_page }))) return;
  const [fewer, checked] = [
    totalOf(before) - totalOf(counts().all),
    before.checked - counts().all.checked,
  ];
  if (fewer > 0)
    toast(
      `Left out ${counted(fewer, "match")}${checked > 0 ? `, ${checked} of them checked` : ""}.`,
    );
}

function hint() {
  if (ui.marksHidden) return "The marks are hidden. H shows them.";
  const name = activeClass()?.name;
  return {
    move: state.classes.length ? "" : "Press B, and drag a box around one symbol.",
    box: "Drag a close box around one symbol. The wheel zooms, and the right button pans.",
    example: `Drag a box around another ${name}.`,
    miss: `Click each ${name} that was missed, or drag a box around it. Esc ends this.`,
    region: "Drag around a legend or a title block, or around the area to count.",
  }[ui.tool];
}

sheet.addEventListener("pointerdown", onPress, { capture: true });
sheet.oncontextmenu = (event) => event.preventDefault();
viewer.addHandler("canvas-click", ({ quick, originalEvent }) => {
  const event = /** @type {PointerEvent} */ (originalEvent);
  if (quick && pageInfo() && !spaceHeld) onClick(pointOf(event), event.shiftKey);
});
popups[0].onsubmit = (event) => {
  event.preventDefault();
  const { value, placeholder } = byId("new-name", "input");
  if (ui.draft) addExample(value.trim() || placeholder, ui.draft);
};
byId("leave-out").onclick = () => addRegion(false);
byId("count-only").onclick = () => addRegion(true);
for (const { button, value } of buttonsWith("tool")) {
  button.onclick = () => useTool(/** @type {Tool} */ (value));
}

onChange(() => {
  if (ui.draft && draftPlace !== String(ui.place)) dropDraft();
  if ((ui.tool === "miss" || ui.tool === "example") && !activeClass()) ui.tool = "move";
  sheet.dataset.tool = spaceHeld ? "move" : ui.tool;
  for (const { button, value } of buttonsWith("tool")) {
    button.ariaPressed = String(value === ui.tool.replace("example", "box"));
  }
  const text = pageInfo() && !ui.draft && !ui.picked.size ? hint() : "";
  byId("hint").hidden = !text;
  setText(byId("hint"), text);
  const names = state.classes.map((each) => each.name);
  rebuild(byId("names"), names, () => names.map((value) => element("option", { value })));
});
