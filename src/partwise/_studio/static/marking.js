// Picking matches, and giving the verdict on them.

import { act, save } from "./api.js";
import { review } from "./counts.js";
import { toast } from "./dom.js";
import { changed, hopeFor, standingOf, targetOf, ui } from "./store.js";
import { reveal } from "./viewer.js";

/** @param {Row[]} rows */
export function pick(rows) {
  [ui.picked, ui.goingOn] = [new Map(rows.map((row) => [row.id, row])), false];
  changed();
}

/** The one that was picked last. */
export function current() {
  return [...ui.picked.values()].at(-1);
}

/** @param {Row | undefined} row Picks it alone, and shows it on the sheet. */
export function visit(row) {
  pick(row ? [row] : []);
  ui.goingOn = true;
  if (row) reveal(row);
}

/**
 * Moves through the gallery.
 * @param {number} by
 * @param {boolean} extending Whether those between join what is picked.
 */
export function move(by, extending = false) {
  const [{ rows }, from] = [review(), current()];
  const index = from ? Math.max(0, Math.min(rows.length - 1, rows.indexOf(from) + by)) : 0;
  if (extending && rows[index]) extendTo(rows[index]);
  else visit(rows[index]);
}

/** @param {Row} row Picks all from the first that was picked to this one. */
export function extendTo(row) {
  const [{ rows }, [first = row]] = [review(), ui.picked.values()];
  const [start, end] = [rows.indexOf(first), rows.indexOf(row)];
  pick(start <= end ? rows.slice(start, end + 1) : rows.slice(end, start + 1).reverse());
}

/** @param {"right" | "wrong" | "unchecked"} verdict For what is picked. */
export function judge(verdict) {
  const rows = [...ui.picked.values()];
  if (!rows.length) return;
  const next = following();
  setVerdict(rows, verdict);
  if (verdict !== "unchecked") visit(next);
}

/** Accepts those in the gallery that count and are unchecked. */
export function acceptCounted() {
  setVerdict(uncheckedCounted(), "right");
  pick([]);
}

export function uncheckedCounted() {
  return review().rows.filter((row) => standingOf(row) === "counted");
}

/** @param {SymbolClass | undefined} shape What the picked matches really are. */
export function relabel(shape) {
  const rows = [...ui.picked.values()];
  if (!shape || !rows.length) return;
  const [targets, next] = [rows.map(targetOf), following()];
  /** @type {Map<string, Verdict>} */
  const verdicts = new Map(rows.map((r) => [r.id, r.class_id === shape.id ? "right" : "wrong"]));
  act("Relabel", { targets, class_id: shape.id }, hopeFor({ verdicts }));
  visit(next);
}

/** @param {"undo" | "redo"} way */
export async function travel(way) {
  const title = (await save(way))?.title;
  if (title) toast(`${way === "undo" ? "Undone" : "Redone"}: ${title}`);
}

/**
 * @param {Row[]} rows
 * @param {Verdict} verdict
 */
function setVerdict(rows, verdict) {
  // An example counts as it is, and has no mark to take back.
  const changing = rows.filter(
    (row) => row.verdict !== verdict && (row.verdict !== "example" || verdict === "wrong"),
  );
  if (!changing.length) return;
  const targets = changing.map(targetOf);
  const verdicts = new Map(changing.map((row) => [row.id, verdict]));
  act("SetVerdict", { targets, verdict }, hopeFor({ verdicts }));
}

/** The match to go on with after a verdict. One that was picked on the sheet leaves it still. */
function following() {
  const [{ rows }, row] = [review(), current()];
  if (!row || !ui.goingOn) return undefined;
  return rows[rows.indexOf(row) + 1] ?? rows.find((each) => each !== row);
}
