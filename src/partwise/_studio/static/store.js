// What the page knows: the server's state, changes that are on their way to it, and the user's place.

import { centreOf, distance, lengthOf } from "./geometry.js";

/** A match is a near miss if its confidence is less than this far under the threshold. */
const NEAR = 0.35;
/** A near miss is not worth a look where another class has its object with this confidence. */
const SURE = 0.98;
/** A search moves a match by less than this share of its length, and than this many pixels. */
const [MOVED, COLUMN] = [0.15, 32];

/** @type {Omit<State, "pages">} */
export const state = {
  revision: 0,
  project: "",
  floor: 0,
  undo: null,
  redo: null,
  preparing: false,
  stopped: false,
  activity: null,
  training: null,
  backbone: { name: "", is_folder: false, megabytes: null },
  failures: [],
  notices: [],
  drawings: [],
  classes: [],
  regions: [],
};

export const ui = {
  /** @type {Place | null} */
  place: null,
  /** @type {number | null} The class that is reviewed; null for all. */
  classId: null,
  /** @type {Tool} */
  tool: "move",
  shelf: "unchecked",
  scope: "all",
  order: "doubt",
  /** @type {string | null} */
  tag: null,
  /** @type {Map<string, Row>} By id. The last is the one that is shown. */
  picked: new Map(),
  /** Whether that came from the gallery, so that a verdict moves on to the next. */
  goingOn: false,
  /** Its position in the gallery when it was picked. A new ranking may have moved it since. */
  position: 0,
  /** @type {Box | null} The box that is being dragged or named. */
  draft: null,
  marksHidden: false,
  unsaved: 0,
};

/** @type {Map<string, {place: Place, versions: Record<number, string>, rows: Row[]}>} */
export const pages = new Map();
/** @type {Map<number, SymbolClass>} */
export const classes = new Map();

/**
 * A change that is shown before the server has it, until the state of `revision` arrives.
 * @typedef {{revision: number, verdicts?: Map<string, Verdict>, threshold?: [number, number]}} Hope
 * @type {Set<Hope>}
 */
const hopes = new Set();
/** @type {(() => void)[]} */
const views = [];
let isDue = false;
let generation = 0;

/** @param {() => void} draw Called once before each frame in which something has changed. */
export function onChange(draw) {
  views.push(draw);
}

/**
 * Draws again.
 * @param {boolean} listed Whether the lists and the counts may have changed too.
 */
export function changed(listed = true) {
  if (listed) generation += 1;
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    for (const draw of views) draw();
  });
}

/**
 * @template T
 * @param {() => T} compute
 * @returns {() => T} It computes at most once for each change.
 */
export function derived(compute) {
  /** @type {{generation: number, value: T} | undefined} */
  let last;
  return () => {
    if (last?.generation !== generation) last = { generation, value: compute() };
    return last.value;
  };
}

/** @param {State} next */
export function receive({ pages: touched, ...next }) {
  const listed = (/** @type {typeof state} */ of) => JSON.stringify([of.classes, of.drawings]);
  const isNew = touched.length > 0 || hopes.size > 0 || listed(state) !== listed(next);
  Object.assign(state, next);
  classes.clear();
  for (const each of state.classes) classes.set(each.id, each);
  for (const { place, versions, entries } of touched) {
    const rows = entries.map((each) => rowOf(place, each));
    entries.forEach(({ rivals }, n) => {
      if (rivals) rows[n].betters = rivals.map((index) => rows[index]);
    });
    pages.set(String(place), { place, versions, rows });
  }
  for (const [key, { place }] of pages) if (!drawingOf(place)) pages.delete(key);
  for (const hope of hopes) {
    if (hope.revision <= state.revision) hopes.delete(hope);
    else show(hope);
  }
  if (ui.classId !== null && !classes.has(ui.classId)) ui.classId = null;
  if (!(ui.place && pages.has(String(ui.place)))) ui.place = places()[0] ?? null;
  if (isNew) followPicked();
  changed(isNew);
}

/**
 * Shows a change at once. Its caller sets `revision` when that is known.
 * @param {Omit<Hope, "revision">} change
 */
export function hopeFor(change) {
  const hope = { ...change, revision: Number.POSITIVE_INFINITY };
  for (const old of hopes)
    if (old.threshold && change.threshold?.[0] === old.threshold[0]) hopes.delete(old);
  hopes.add(hope);
  show(hope);
  changed();
  return hope;
}

/** @param {Hope} hope */
function show({ verdicts, threshold }) {
  const shape = threshold && classes.get(threshold[0]);
  if (shape) shape.threshold = threshold[1];
  if (!verdicts) return;
  for (const { rows } of pages.values()) {
    for (const row of rows) row.verdict = verdicts.get(row.id) ?? row.verdict;
  }
}

/**
 * A new search may move a picked match a little, or lose it. A lone one that is lost stays
 * picked and in sight, so that a key press never marks another than the one that the user is looking at.
 */
function followPicked() {
  const old = [...ui.picked.values()];
  if (!old.length) return;
  const successorOf = successors();
  const followed = old
    .filter((row) => classes.has(row.class_id) && pages.has(String(row.place)))
    .flatMap((row) => successorOf(row) ?? (old.length === 1 ? lost(row) : []));
  ui.picked = new Map(followed.map((row) => [row.id, row]));
}

/** @returns {(row: Row) => Row | undefined} Gives the row of that class that is there now. */
export function successors() {
  /** @type {Map<string, Map<string, Row[]>>} By page, and then by column of the page. */
  const indices = new Map();
  const columnOf = (/** @type {Row} */ row) => Math.floor(row.centre[0] / COLUMN);
  return (row) => {
    const key = String(row.place);
    const index = indices.get(key) ?? Map.groupBy(rowsOn(row.place), (e) => String(columnOf(e)));
    indices.set(key, index);
    let [best, least] = [/** @type {Row | undefined} */ (undefined), MOVED * row.length];
    for (const step of [-1, 0, 1]) {
      for (const each of index.get(String(columnOf(row) + step)) ?? []) {
        const away = distance(each.centre, row.centre);
        if (each.class_id === row.class_id && away < least) [best, least] = [each, away];
      }
    }
    return best;
  };
}

/**
 * @param {Row} row
 * @returns {Row} As what it now is: neither marked nor found.
 */
function lost(row) {
  return { ...row, verdict: "unchecked", match: { ...row.match, confidence: 0 } };
}

/**
 * @param {Place} place
 * @param {Entry} entry
 * @returns {Row}
 */
export function rowOf(place, { class_id, match, verdict }) {
  const centre = centreOf(match);
  return {
    class_id,
    match,
    verdict,
    place,
    centre,
    length: lengthOf(match),
    betters: [],
    id: `${place}/${class_id}/${centre}`,
  };
}

/** @param {Row} row As the server takes it. */
export function targetOf({ place, class_id, match, verdict }) {
  return { place, entry: { class_id, match, verdict } };
}

/** @param {Place | null} place */
export function rowsOn(place) {
  return pages.get(String(place))?.rows ?? [];
}

/** @returns {Place[]} Every page, in order. */
export function places() {
  return state.drawings.flatMap(({ id, pages: length }) =>
    Array.from({ length }, (_, n) => /** @type {Place} */ ([id, n + 1])),
  );
}

/** @param {Place | null} place */
export function drawingOf(place) {
  return state.drawings.find((each) => each.id === place?.[0]);
}

/** @param {Place} place */
export function pageName(place) {
  const drawing = drawingOf(place);
  return drawing?.pages === 1 ? drawing.name : `${drawing?.name}, page ${place[1]}`;
}

/** The regions on the page that is shown. */
export function regionsHere() {
  const [drawing, page] = ui.place ?? [];
  return state.regions.filter((each) => each.drawing === drawing && (each.page ?? page) === page);
}

/** @param {Row} row Whether it is of the class that is being reviewed. */
export function isReviewed({ class_id }) {
  return (ui.classId ?? class_id) === class_id;
}

/** The class that new examples and misses go to. */
export function activeClass() {
  return classes.get(ui.classId ?? -1) ?? (classes.size === 1 ? state.classes[0] : undefined);
}

/**
 * @param {Row} row
 * @returns {Standing}
 */
export function standingOf(row) {
  if (row.verdict === "wrong") return "wrong";
  const threshold = classes.get(row.class_id)?.threshold ?? 1;
  if (row.verdict === "unchecked" && row.match.confidence <= threshold - NEAR) return "hidden";
  const winner = winnerOver(row);
  if (winner) {
    const isClose = claims(row) || winner.match.confidence < SURE;
    return winner.verdict === "unchecked" && isClose ? "taken" : "hidden";
  }
  if (row.verdict !== "unchecked") return row.verdict;
  return claims(row) ? "counted" : "near";
}

/** @param {Row} row Gives the rival that has its object, if one does. See tally.py. */
export function winnerOver({ betters }) {
  return betters.find(claims);
}

/** @param {Row} row */
function claims({ verdict, match, class_id }) {
  if (verdict !== "unchecked") return verdict !== "wrong";
  return match.confidence >= (classes.get(class_id)?.threshold ?? 1);
}

/**
 * Changes what is reviewed. Nothing stays picked, since it may no longer be shown.
 * @param {Partial<typeof ui>} choices
 */
export function choose(choices) {
  Object.assign(ui, { picked: new Map() }, choices);
  changed();
}
