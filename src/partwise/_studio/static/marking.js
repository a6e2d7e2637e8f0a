// Picking matches, and giving the verdict on them.

import { act, save } from "./api.js";
import { listed, shelf } from "./counts.js";
import { toast } from "./dom.js";
import { changed, hopeFor, rowOf, standingOf, successors, targetOf, ui } from "./store.js";
import { reveal } from "./viewer.js";

/** @param {Row[]} rows */
export function pick(rows) {
  [ui.picked, ui.goingOn] = [new Map(rows.map((row) => [row.id, row])), false];
  changed(false);
}

/** The one that was picked last. */
export function current() {
  return [...ui.picked.values()].at(-1);
}

/** @param {Row | undefined} row Picks it alone, and shows it on the sheet. */
export function visit(row) {
  const position = row ? Math.max(0, listed().indexOf(row)) : 0;
  pick(row ? [row] : []);
  [ui.goingOn, ui.position] = [true, position];
  if (row) reveal(row);
}

/**
 * Moves through the gallery.
 * @param {number} by
 * @param {boolean} extending Whether those between join what is picked.
 */
export function move(by, extending = false) {
  const [rows, from] = [listed(), current()];
  const index = from ? Math.max(0, Math.min(rows.length - 1, rows.indexOf(from) + by)) : 0;
  if (extending && rows[index]) extendTo(rows[index]);
  else visit(rows[index]);
}

/** @param {Row} row Picks all from the first that was picked to this one. */
export function extendTo(row) {
  const [rows, [first = row]] = [listed(), ui.picked.values()];
  const [start, end] = [rows.indexOf(first), rows.indexOf(row)];
  pick(start <= end ? rows.slice(start, end + 1) : rows.slice(end, start + 1).reverse());
}

/** @param {"right" | "wrong" | "unchecked"} verdict For what is picked. */
export function judge(verdict) {
  const rows = [...ui.picked.values()];
  if (!rows.length) return;
  setVerdict(rows, verdict);
  if (verdict !== "unchecked") goOn();
}

/** Accepts those in the gallery that count and are unchecked. */
export function acceptCounted() {
  setVerdict(shelf().acceptable, "right");
  pick([]);
}

/** @param {SymbolClass | undefined} shape What the picked matches really are. */
export function relabel(shape) {
  const rows = [...ui.picked.values()];
  if (!shape || !rows.length) return;
  const targets = rows.map(targetOf);
  /** @type {Map<string, Verdict>} */
  const verdicts = new Map(rows.map((r) => [r.id, r.class_id === shape.id ? "right" : "wrong"]));
  act("Relabel", { targets, class_id: shape.id }, hopeFor({ verdicts }));
  goOn();
}

/** @param {"undo" | "redo"} way */
export async function travel(way) {
  // Until the answer comes, a key must not mark the match that was gone on to.
  pick([]);
  const { title, mark } = (await save(way)) ?? {};
  if (title) toast(`${way === "undo" ? "Undone" : "Redone"}: ${title}`);
  const row = mark && !ui.picked.size && successors()(rowOf(mark.place, mark));
  if (row) visit(row);
}

/**
 * @param {Row[]} rows
 * @param {Verdict} verdict
 */
function setVerdict(rows, verdict) {
  // An example counts as it is, and has no mark to take back.
  const isMoot = (/** @type {Standing} */ now) =>
    now === verdict || (now === "example" && verdict !== "wrong");
  const changing = rows.filter((row) => !isMoot(standingOf(row)));
  if (!changing.length) return;
  const targets = changing.map(targetOf);
  const verdicts = new Map(changing.map((row) => [row.id, verdict]));
  act("SetVerdict", { targets, verdict }, hopeFor({ verdicts }));
}

/** To the next match after a verdict. One that was picked on the sheet leaves the sheet still. */
function goOn() {
  const [done, { goingOn, position }] = [current(), ui];
  pick([]);
  const rows = listed();
  const stays = done && rows.includes(done);
  const next = stays ? rows[rows.indexOf(done) + 1] : (rows[position] ?? rows[0]);
  if (goingOn) visit(next);
}
