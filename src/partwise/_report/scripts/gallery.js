// One page of close-ups.

import { element, scoreText } from "../../_web/shared.js";
import { byId, setChildren } from "./dom.js";
import { closeUp, inkOf } from "./pixels.js";

/** @typedef {import("./run.js").Match} Match */

// About how wide a card's picture is, in CSS pixels.
const CARD_SIDE = 128;

/** @type {Map<Match, HTMLElement>} */
let cards = new Map();
let cardsInked = false;

/**
 * @param {Match} match
 * @param {(match: Match) => void} choose
 */
function newCard(match, choose) {
  const { label, score, tag } = match.record;
  return element(
    "button",
    { class: "card", title: `${label}\n${match.sheet.name}`, onclick: () => choose(match) },
    (cardsInked && inkOf(match)?.picture) || closeUp(match, CARD_SIDE),
    element("span", { class: "label" }, label),
    tag && element("bdi", { class: "tag clipped", title: tag }, tag),
    element("output", {}, scoreText(score)),
  );
}

/**
 * Cards that are there already stay, and so do the focus and the place that is scrolled to.
 * @param {Match[]} some
 * @param {{chosen: Match | null, inked: boolean}} state
 * @param {(match: Match) => void} choose
 */
export function showGallery(some, { chosen, inked }, choose) {
  const before = inked === cardsInked ? cards : new Map();
  cardsInked = inked;
  cards = new Map(some.map((match) => [match, before.get(match) ?? newCard(match, choose)]));
  for (const [match, card] of cards) {
    card.classList.toggle("right", match.mark === true);
    card.classList.toggle("wrong", match.mark === false);
    card.classList.toggle("chosen", match === chosen);
  }
  setChildren(byId("gallery"), [...cards.values()]);
}

/** @param {Match} match */
export function revealCard(match) {
  cards.get(match)?.focus({ preventScroll: true });
  cards.get(match)?.scrollIntoView({ block: "nearest" });
}
