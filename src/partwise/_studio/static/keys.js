// The keys, and the list of them that the user can open. One table makes both.

import { element } from "./_web/shared.js";
import { listed } from "./counts.js";
import { byId } from "./dom.js";
import { chooseFiles } from "./files.js";
import { columns } from "./gallery.js";
import { judge, move, pick, relabel, travel } from "./marking.js";
import { turnPage } from "./pages.js";
import { changed, choose, state, ui } from "./store.js";
import { dropDraft, holdSpace, useTool } from "./tools.js";
import { showTotals } from "./totals.js";
import { fit, pan, zoom } from "./viewer.js";

/** CSS pixels that a key pans by. */
const STRIDE = 160;
/** @type {Record<string, Point>} */
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

/**
 * What the list shows; what it says; the keys, as `nameOf` spells them; and what they do.
 * @typedef {[string, string, string[], (key: string, event: KeyboardEvent) => void]} Binding
 * @type {Record<string, Binding[]>}
 */
const BINDINGS = {
  Review: [
    ["A", "Accept, and move on", ["a"], once(() => judge("right"))],
    ["X", "Reject, and move on", ["x", "delete", "backspace"], once(() => judge("wrong"))],
    ["C", "Clear the mark", ["c"], () => judge("unchecked")],
    [
      "1 … 9",
      "Relabel as that symbol",
      [..."123456789"],
      once((k) => relabel(state.classes[+k - 1])),
    ],
    ["← → ↑ ↓", "Go through the gallery", Object.keys(ARROWS), throughGallery],
    ["Shift ←", "Pick several", [], () => {}],
    ["Ctrl A", "Pick the whole gallery", ["ctrl+a"], () => pick(listed().toReversed())],
    ["[ ]", "Previous or next symbol", ["[", "]"], (key) => nextClass(key === "[" ? -1 : 1)],
    ["Esc", "Pick nothing, or cancel", ["escape"], cancel],
  ],
  Sheet: [
    ["B", "Box a symbol", ["b"], () => useTool("box")],
    ["E", "Box another example", ["e"], () => useTool("example")],
    ["M", "Add a miss", ["m"], () => useTool("miss")],
    ["G", "Draw a region", ["g"], () => useTool("region")],
    ["V", "Move and pick", ["v"], () => useTool("move")],
    ["Space", "Hold to pan with any tool", [], () => {}],
    ["Ctrl ←", "Pan", Object.keys(ARROWS).map((key) => `ctrl+${key}`), panSheet],
    ["+ −", "Zoom", ["+", "=", "-"], (key) => zoom(key === "-" ? 1 / 1.6 : 1.6)],
    ["F", "Show the whole page", ["f"], fit],
    ["H", "Hide or show the marks", ["h"], toggleMarks],
  ],
  Project: [
    ["Ctrl Z", "Undo", ["ctrl+z"], (_, { shiftKey }) => travel(shiftKey ? "redo" : "undo")],
    ["Ctrl Y", "Redo", ["ctrl+y"], () => travel("redo")],
    [
      "PgUp PgDn",
      "Turn the page",
      ["pageup", "pagedown"],
      (k) => turnPage(k === "pageup" ? -1 : 1),
    ],
    ["O", "Open files", ["o"], chooseFiles],
    ["T", "Totals", ["t"], showTotals],
    ["?", "This list", ["?"], showKeys],
  ],
};

/** Whether the keyboard, and not the pointer, gave the focus. */
let isTabbing = true;

/**
 * A key that is held down must not mark matches that nobody has seen.
 * @param {(key: string) => void} action
 * @returns {Binding[3]}
 */
function once(action) {
  return (key, { repeat }) => {
    if (!repeat) action(key);
  };
}

/** @type {Binding[3]} */
function throughGallery(key, { shiftKey }) {
  const [x, y] = ARROWS[key];
  move(x + y * columns(), shiftKey);
}

/** @param {string} key */
function panSheet(key) {
  const [x, y] = ARROWS[key.replace("ctrl+", "")];
  pan(x * STRIDE, y * STRIDE);
}

/** @param {number} by */
function nextClass(by) {
  const ids = [null, ...state.classes.map(({ id }) => id)];
  choose({ classId: ids.at((ids.indexOf(ui.classId) + by) % ids.length), tag: null });
}

function cancel() {
  if (dropDraft()) return;
  useTool("move");
  pick([]);
}

function toggleMarks() {
  ui.marksHidden = !ui.marksHidden;
  changed();
}

function showKeys() {
  byId("keys", "dialog").showModal();
}

/** @param {KeyboardEvent} event */
function nameOf({ key, ctrlKey, metaKey }) {
  return `${ctrlKey || metaKey ? "ctrl+" : ""}${key.toLowerCase()}`;
}

/**
 * Whether the element that has the focus needs this key itself.
 * @param {KeyboardEvent} event
 */
function isTaken({ target, key }) {
  if (!(target instanceof Element) || key === "Escape") return false;
  if (target.matches("input[type=text]")) return true;
  if (key === " ") return isTabbing && target.matches("button, input, select");
  // After a click on a setting, the arrows are meant for the gallery again.
  return isTabbing && target.matches("select, input[type=range]") && /^(Arrow|Page)/.test(key);
}

addEventListener(
  "pointerdown",
  () => {
    isTabbing = false;
  },
  { capture: true },
);
addEventListener("keydown", (event) => {
  isTabbing ||= event.key === "Tab";
  if (!event.key || document.querySelector("dialog[open], :popover-open") || isTaken(event)) return;
  // AltGr is how many keyboards type a bracket.
  const withAltGr = event.getModifierState("AltGraph");
  if (event.altKey && !withAltGr) return;
  const name = withAltGr ? event.key : nameOf(event);
  const binding = Object.values(BINDINGS)
    .flat()
    .find(([, , keys]) => keys.includes(name));
  if (name === " ") holdSpace(true);
  else if (binding) binding[3](name, event);
  else return;
  event.preventDefault();
});
addEventListener("keyup", ({ key }) => key === " " && holdSpace(false));
addEventListener("blur", () => holdSpace(false));

byId("show-keys").onclick = showKeys;
for (const [title, bindings] of Object.entries(BINDINGS)) {
  const lines = bindings.flatMap(([keys, text]) => [
    element(
      "dt",
      {},
      ...keys.split(" ").flatMap((e) => [e === "…" ? e : element("kbd", {}, e), " "]),
    ),
    element("dd", {}, text),
  ]);
  byId("key-list").append(
    element("div", {}, element("h3", {}, title), element("dl", {}, ...lines)),
  );
}
