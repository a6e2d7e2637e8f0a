// Marks, kept in the browser. Each has a key of its own, which names its pixels, box and class. So
// no tab can write over another's marks, and a report that is made again finds those that it had.
// A value is [the time, true or false], or [the time] once the mark has been taken back.

import { matches, run, sheets } from "./run.js";

/** @typedef {import("./run.js").Match} Match */
/** @typedef {import("./run.js").Row} Row */

const PREFIX = "partwise mark ";
// Pages of version 0.1 keep all their marks here, as [rank, correct]. It is read and never written.
const FIRST_KEY = `partwise ${run.digest} ${matches.length}`;
// A mark follows its match to a box that overlaps the old one by more than this IoU.
const SAME_BOX = 0.8;

const sheetsById = new Map(sheets.map((sheet) => [sheet.id, sheet]));
// Two classes are the same if they have their label and an example in common.
const examples = new Map(run.classes.map((each) => [each.label, each.examples]));

/** @param {Match} match */
const keyOf = ({ sheet, record: { bbox, label } }) =>
  `${PREFIX}${sheet.id} ${bbox} ${examples.get(label)?.[0]} ${label}`;

/**
 * The match that a key names, or null if its sheet has none there. It is filled on first use.
 * @type {Map<string, Match | null>}
 */
const owners = new Map();

// The time of the newest mark. Each is later than the last, whatever the clock does.
let latest = 0;

export const marks = {
  /** @type {Set<Match>} */
  marked: new Set(),
  /** How many marks on these images and classes are of matches that this report lacks. */
  strays: 0,
  /**
   * What the browser refused to keep, by key. The tab's history holds it over a reload.
   * @type {Map<string, string>}
   */
  unsaved: new Map(history.state?.unsaved),
};

/**
 * @param {number[]} a As x, y, width, height.
 * @param {number[]} b
 */
function overlap(a, b) {
  const width = Math.min(a[0] + a[2], b[0] + b[2]) - Math.max(a[0], b[0]);
  const height = Math.min(a[1] + a[3], b[1] + b[3]) - Math.max(a[1], b[1]);
  const both = Math.max(width, 0) * Math.max(height, 0);
  return both / (a[2] * a[3] + b[2] * b[3] - both);
}

/**
 * @param {Match[]} candidates
 * @param {string} label
 * @param {number[]} box
 */
function matchAt(candidates, label, box) {
  let [best, most] = [/** @type {Match | null} */ (null), SAME_BOX];
  for (const match of candidates) {
    const share = overlap(match.record.bbox, box);
    if (share > most && match.record.label === label) [best, most] = [match, share];
  }
  return best;
}

/**
 * As in `owners`, or undefined for an image or a class that this report does not have.
 * @param {string} key
 */
function ownerOf(key) {
  const [id, box, example, ...words] = key.slice(PREFIX.length).split(" ");
  const [sheet, label] = [sheetsById.get(id), words.join(" ")];
  if (!sheet || !examples.get(label)?.includes(example)) return undefined;
  if (!owners.size) for (const match of matches) owners.set(keyOf(match), match);
  if (!owners.has(key)) owners.set(key, matchAt(sheet.matches, label, box.split(",").map(Number)));
  return owners.get(key);
}

/**
 * @param {Match} match
 * @param {boolean | undefined} mark
 */
function hold(match, mark) {
  match.mark = mark;
  if (mark === undefined) marks.marked.delete(match);
  else marks.marked.add(match);
}

/** @returns {Map<string, string>} Nothing, if the browser blocks its storage. */
function stored() {
  try {
    return new Map(Object.entries(localStorage));
  } catch {
    return new Map();
  }
}

/** Stores all that is unsaved, as far as the browser allows. */
function save() {
  try {
    for (const [key, value] of marks.unsaved) {
      const [theirs] = JSON.parse(localStorage.getItem(key) ?? "[0]");
      if (theirs < JSON.parse(value)[0]) localStorage.setItem(key, value);
      marks.unsaved.delete(key);
    }
  } catch {
    // The rest stays in `marks.unsaved`, and the page says so.
  }
  if (marks.unsaved.size || history.state) {
    history.replaceState(marks.unsaved.size ? { unsaved: [...marks.unsaved] } : null, "");
  }
}

/** Gives each match the newest mark that any tab has made on it. */
export function readMarks() {
  const all = stored();
  for (const match of marks.marked) hold(match, undefined);
  for (const [rank, mark] of JSON.parse(all.get(FIRST_KEY) ?? "[]")) hold(matches[rank], mark);
  const entries = [...all, ...marks.unsaved]
    .filter(([key]) => key.startsWith(PREFIX) && ownerOf(key) !== undefined)
    .map(([key, value]) => [ownerOf(key), ...JSON.parse(value)])
    .sort((a, b) => a[1] - b[1]);
  marks.strays = 0;
  for (const [match, time, mark] of entries) {
    if (match) hold(match, mark);
    else if (mark !== undefined) marks.strays += 1;
    latest = Math.max(latest, time);
  }
}

/** @param {[Match, boolean | undefined][]} changes Undefined takes a mark back. */
export function setMarks(changes) {
  latest = Math.max(latest + 1, Date.now());
  for (const [match, mark] of changes) {
    hold(match, mark);
    marks.unsaved.set(keyOf(match), JSON.stringify(mark === undefined ? [latest] : [latest, mark]));
  }
  save();
}

/** A results file of the marked records, each whole and with `correct`. */
export function marksFile() {
  const marked = sheets.flatMap((sheet) => sheet.matches).filter((each) => marks.marked.has(each));
  const rows = marked.map(({ record, mark }) => JSON.stringify({ ...record, correct: mark }));
  return new Blob([`[\n${rows.join(",\n")}\n]\n`], { type: "application/json" });
}

/**
 * Takes the marks of exported records, for the matches that are not marked here.
 * @param {Row[]} rows
 * @returns {{taken: number, kept: number, absent: number}} How many were taken; how many differ
 *   from marks here, which are kept; and how many have no match.
 */
export function importMarks(rows) {
  /** @param {Row} row */
  const pageOf = (row) => `${row.page ?? 1} ${row.file_name}`;
  const pictured = sheets.filter((sheet) => sheet.matches.length);
  const pages = new Map(pictured.map((sheet) => [pageOf(sheet.matches[0].record), sheet.matches]));
  /** @type {[Match, boolean][]} */
  const changes = [];
  let [kept, absent] = [0, 0];
  for (const row of rows) {
    if (typeof row.correct !== "boolean") continue;
    const match = matchAt(pages.get(pageOf(row)) ?? [], row.label, row.bbox);
    if (!match) absent += 1;
    else if (match.mark === !row.correct) kept += 1;
    else changes.push([match, row.correct]);
  }
  setMarks(changes);
  return { taken: changes.length, kept, absent };
}
