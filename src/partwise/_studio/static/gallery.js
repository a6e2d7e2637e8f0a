// The close-ups. Only those in sight are elements, so that any number of them is quick.

import { countText, element, scoreText } from "./_web/shared.js";
import { CONTEXT, closeUpAddress } from "./api.js";
import { byText, counts, listed, shelf } from "./counts.js";
import { buttonsWith, byId, rebuild, setText } from "./dom.js";
import { distance } from "./geometry.js";
import { acceptCounted, current, extendTo, pick, visit } from "./marking.js";
import { activeClass, choose, classes, onChange, standingOf, state, ui } from "./store.js";

/** The least width of a card, and the height of its caption, in CSS pixels. */
const [CARD, CAPTION] = [96, 17];
/** @type {Record<string, string>} */
const SHELVES = { unchecked: "To check", counted: "Counted", wrong: "Rejected" };
/** @type {Partial<Record<Standing, string>>} */
const BADGES = {
  right: "✓",
  wrong: "✕",
  example: "example",
};

/** @type {Partial<Record<Standing, string>>} */
const NOTES = { near: "near miss", taken: "contested", hidden: "no count" };

const [gallery, cards] = [byId("gallery"), byId("cards")];
/** @type {Map<string, HTMLElement>} By the id of their row. */
let shown = new Map();
/** The picked card's id and position, when it was last scrolled to. */
let scrolledTo = "";
let listing = "";

export function columns() {
  return Math.max(1, Math.floor(gallery.clientWidth / CARD));
}

function drawCards() {
  const [rows, across, picked] = [listed(), columns(), current()];
  const width = Math.floor(gallery.clientWidth / across);
  const height = width + CAPTION;
  cards.style.height = `${Math.ceil(rows.length / across) * height}px`;
  const index = picked ? rows.indexOf(picked) : -1;
  if (picked && scrolledTo !== `${picked.id} ${index}`) {
    const top = Math.floor(index / across) * height;
    const least = top + height - gallery.clientHeight;
    gallery.scrollTop = Math.min(top, Math.max(least, gallery.scrollTop));
  }
  scrolledTo = `${picked?.id} ${index}`;
  const first = Math.floor(gallery.scrollTop / height) * across;
  const end = Math.ceil((gallery.scrollTop + gallery.clientHeight) / height) * across;
  const old = shown;
  shown = new Map();
  rows.slice(first, end).forEach((row, offset) => {
    const [card, n] = [old.get(row.id) ?? cards.appendChild(newCard(row)), first + offset];
    shown.set(row.id, card);
    const [left, top] = [(n % across) * width, Math.floor(n / across) * height];
    card.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px`;
    card.ariaPosInSet = String(n + 1);
    card.ariaSetSize = String(rows.length);
    describe(card, row);
  });
  for (const [id, card] of old) {
    if (shown.has(id)) continue;
    card.querySelector("img")?.removeAttribute("src"); // which drops its request
    card.remove();
  }
  gallery.setAttribute("aria-activedescendant", picked?.id ?? "");
}

/** @param {Row} row */
function newCard(row) {
  const src = closeUpAddress(row.place, row.match);
  const [first, second, , last] = row.match.corners;
  const [across, down] = [distance(first, second), distance(first, last)];
  const length = CONTEXT * Math.max(across, down);
  return element(
    "figure",
    { id: row.id, role: "option" },
    element("img", { src, alt: "", draggable: false, fetchPriority: "low" }),
    element("i", { style: `--across: ${across / length}; --down: ${down / length}` }),
    element("span", { className: "badge" }),
    element("figcaption", {}, element("span"), element("span", { className: "clipped" })),
  );
}

/**
 * @param {HTMLElement} card
 * @param {Row} row
 */
function describe(card, row) {
  const [standing, shape] = [standingOf(row), classes.get(row.class_id)];
  const [badge, score, tag] = card.querySelectorAll("span");
  card.className = `card ${standing}`;
  card.ariaSelected = String(ui.picked.has(row.id));
  card.title = [shape?.name, row.match.tag].filter(Boolean).join(" · ");
  card.style.setProperty("--ink", shape?.color ?? "");
  card.onclick = (event) => onClick(row, event);
  badge.hidden = !BADGES[standing];
  setText(badge, BADGES[standing] ?? "");
  const isYours = !row.match.confidence && row.verdict !== "unchecked";
  setText(score, isYours ? "yours" : scoreText(row.match.confidence));
  const name = activeClass() ? "" : shape?.name;
  setText(tag, [NOTES[standing], name, row.match.tag].filter(Boolean).join(" · "));
}

/**
 * @param {Row} row
 * @param {MouseEvent} event
 */
function onClick(row, { shiftKey, ctrlKey, metaKey }) {
  const others = [...ui.picked.values()].filter((each) => each.id !== row.id);
  if (shiftKey) extendTo(row);
  else if (ctrlKey || metaKey) pick(ui.picked.has(row.id) ? others : [...others, row]);
  else visit(row);
}

function drawFilters() {
  const { sizes, tags } = shelf();
  for (const { button, value } of buttonsWith("shelf")) {
    button.ariaPressed = String(value === ui.shelf);
    rebuild(button, sizes[value], () => [
      `${SHELVES[value]} `,
      element("b", {}, countText(sizes[value])),
    ]);
  }
  const select = byId("tag", "select");
  const names = [...new Set([...tags.keys(), ...(ui.tag === null ? [] : [ui.tag])])];
  select.hidden = !names.some(Boolean);
  // The list is made only when it is about to be opened, since there may be thousands.
  const isOpen = select.matches(":focus, :hover");
  const listed = isOpen ? names.sort(byText) : names.filter((name) => name === ui.tag);
  rebuild(select, [listed, listed.map((name) => tags.get(name))], () => [
    element("option", { value: "null" }, "All tags"),
    ...listed.map((name) => {
      const text = `${name || "No tag"} (${countText(tags.get(name) ?? 0)})`;
      return element("option", { value: JSON.stringify(name) }, text);
    }),
  ]);
  select.value = JSON.stringify(ui.tag);
}

function emptyText() {
  const { all, byClass } = counts();
  if ((byClass.get(ui.classId ?? -1) ?? all).unfinished) {
    return state.stopped ? "The search is stopped." : "Matches appear here as they are found.";
  }
  if (!ui.place) return "No drawing is open.";
  if (ui.shelf !== "unchecked") return `Nothing is ${SHELVES[ui.shelf].toLowerCase()} here.`;
  return "Nothing is left to check. If a symbol was missed, press M and click it.";
}

function draw() {
  byId("welcome").hidden = !state.revision || state.classes.length > 0;
  byId("review").hidden = !state.classes.length;
  const now = JSON.stringify([ui.classId, ui.shelf, ui.scope, ui.tag, ui.order]);
  if (now !== listing) [listing, gallery.scrollTop] = [now, 0];
  drawFilters();
  drawCards();
  byId("no-cards").hidden = listed().length > 0;
  setText(byId("no-cards"), emptyText());
  const [button, { length }] = [byId("accept-all", "button"), shelf().acceptable];
  button.hidden = !length;
  setText(button, `Accept all ${countText(length)} that count`);
}

onChange(draw);
gallery.onscroll = drawCards;
new ResizeObserver(drawCards).observe(gallery);
byId("accept-all").onclick = acceptCounted;
for (const { button, value } of buttonsWith("shelf"))
  button.onclick = () => choose({ shelf: value });
for (const name of ["scope", "order", "tag"]) {
  const select = byId(name, "select");
  select.onchange = () => {
    choose({ [name]: name === "tag" ? JSON.parse(select.value) : select.value });
  };
}
byId("tag").onfocus = byId("tag").onpointerenter = drawFilters;
