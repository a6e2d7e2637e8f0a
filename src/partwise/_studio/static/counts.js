// The totals, and the list of matches under review. Both follow from the store.

import { countText } from "./_web/shared.js";
import { classes, derived, isReviewed, pages, standingOf, state, ui, winnerOver } from "./store.js";

/** @typedef {{checked: number, unchecked: number, unfinished: number}} Tally Of pages, the last. */

/** @returns {Tally} */
const none = () => ({ checked: 0, unchecked: 0, unfinished: 0 });

/** @param {Tally} tally */
export const totalOf = ({ checked, unchecked }) => checked + unchecked;

/** @param {Tally} tally The total, which does not pass for whole unless it is. */
export function totalText(tally) {
  const text = countText(totalOf(tally));
  if (!tally.unfinished) return text;
  return totalOf(tally) ? `${text} so far` : "not searched";
}

/** By class, by page, and by both; `tags` has each class's by tag. */
export const counts = derived(() => {
  const byClass = new Map(state.classes.map(({ id }) => [id, none()]));
  /** @type {Map<number, Map<string, Tally>>} */
  const tags = new Map(state.classes.map(({ id }) => [id, new Map()]));
  /** @type {Map<string, {all: Tally, byClass: Map<number, Tally>}>} */
  const byPage = new Map();
  for (const [key, { versions, rows }] of pages) {
    const own = new Map(state.classes.map(({ id }) => [id, none()]));
    for (const row of rows) {
      const standing = standingOf(row);
      const [tally, tagged] = [own.get(row.class_id), tags.get(row.class_id)];
      if (!tally || !tagged || !isCounted(standing)) continue;
      const field = standing === "counted" ? "unchecked" : "checked";
      const ofTag = tagged.get(row.match.tag) ?? none();
      tagged.set(row.match.tag, ofTag);
      tally[field] += 1;
      ofTag[field] += 1;
    }
    for (const [id, tally] of own) {
      tally.unfinished = Number(versions[id] !== classes.get(id)?.version);
      byClass.set(id, sum([byClass.get(id) ?? none(), tally]));
    }
    byPage.set(key, { all: sum(own.values()), byClass: own });
  }
  const unfinished = [...byPage.values()].filter(({ all }) => all.unfinished).length;
  return { all: { ...sum(byClass.values()), unfinished }, byClass, byPage, tags };
});

/** @param {Iterable<Tally>} tallies */
function sum(tallies) {
  const all = none();
  for (const each of tallies) {
    all.checked += each.checked;
    all.unchecked += each.unchecked;
    all.unfinished += each.unfinished;
  }
  return all;
}

/** @param {Standing} standing */
export function isCounted(standing) {
  return standing === "counted" || standing === "right" || standing === "example";
}

/** @type {Record<string, (standing: Standing) => boolean>} */
const SHELVES = {
  unchecked: (standing) => standing === "counted" || standing === "near" || standing === "taken",
  counted: isCounted,
  wrong: (standing) => standing === "wrong",
};

export const byText = new Intl.Collator(undefined, { numeric: true }).compare;

/** The shelf's rows in order, the size of each shelf, and how often each tag is on this one. */
export const shelf = derived(() => {
  /** @type {Record<string, number>} */
  const sizes = { unchecked: 0, counted: 0, wrong: 0 };
  /** @type {Map<string, number>} */
  const tags = new Map();
  const [rows, holds] = [/** @type {Row[]} */ ([]), SHELVES[ui.shelf]];
  for (const [key, page] of pages) {
    if (ui.scope === "page" && key !== String(ui.place)) continue;
    for (const row of page.rows) {
      if (!isReviewed(row)) continue;
      const standing = standingOf(row);
      const { tag } = row.match;
      if (holds(standing)) tags.set(tag, (tags.get(tag) ?? 0) + 1);
      if (ui.tag !== null && tag !== ui.tag) continue;
      if (SHELVES.unchecked(standing)) sizes.unchecked += 1;
      if (SHELVES.counted(standing)) sizes.counted += 1;
      if (SHELVES.wrong(standing)) sizes.wrong += 1;
      if (holds(standing)) rows.push(row);
    }
  }
  const acceptable = rows.filter((row) => standingOf(row) === "counted");
  return { rows: sorted(rows), has: new Set(rows), acceptable, sizes, tags };
});

/** The gallery. What is picked is always in it, so that no key marks a match that is not shown. */
export function listed() {
  const { rows, has } = shelf();
  const others = [...ui.picked.values()].filter((row) => !has.has(row));
  return others.length ? [...others, ...rows] : rows;
}

/** @param {Row[]} rows */
function sorted(rows) {
  const keyed = rows.map((row) => {
    // One that another class has taken is as doubtful as the two are close.
    const threshold =
      winnerOver(row)?.match.confidence ?? classes.get(row.class_id)?.threshold ?? 0;
    const doubt = row.verdict === "unchecked" ? Math.abs(row.match.confidence - threshold) : 1;
    // Those that are about as sure keep the pages' order, which saves turning back and forth.
    return { row, doubt: ui.order === "place" ? 0 : Math.floor(100 * doubt) };
  });
  const tags = ui.order === "tag" ? [...new Set(rows.map((row) => row.match.tag))] : [];
  const ranks = new Map(tags.sort(byText).map((tag, n) => [tag, tag ? n : tags.length]));
  const rank = (/** @type {Row} */ row) => ranks.get(row.match.tag) ?? 0;
  keyed.sort(
    ({ row: a, doubt: first }, { row: b, doubt: second }) =>
      (ranks.size && rank(a) - rank(b)) ||
      first - second ||
      a.place[0] - b.place[0] ||
      a.place[1] - b.place[1] ||
      a.centre[1] - b.centre[1] ||
      a.centre[0] - b.centre[0],
  );
  return keyed.map(({ row }) => row);
}
