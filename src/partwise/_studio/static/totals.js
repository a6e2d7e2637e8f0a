// The tables of counts: by symbol, by page and by tag.

import { counted, countText, element } from "./_web/shared.js";
import { byText, counts, totalText } from "./counts.js";
import { byId, swatch } from "./dom.js";
import { changed, onChange, pageName, places, state } from "./store.js";

/** @typedef {import("./counts.js").Tally} Tally */
/** @typedef {Node | string | (Node | string)[]} Cell */

const dialog = byId("totals", "dialog");
/** @type {unknown} */
let drawn = null;

export function showTotals() {
  dialog.showModal();
  changed(false);
}

/** What is said of counts that may yet change, if they may. */
export function caveat() {
  const [{ unfinished }, lost] = [counts().all, state.drawings.find((each) => each.problem)];
  const said = [
    unfinished &&
      `The search is unfinished on ${counted(unfinished, "page")}, so these counts may change.`,
    lost && `They include ${lost.name}, which has ${lost.changed ? "changed" : "moved"} since.`,
  ];
  return said.filter(Boolean).join(" ").replace(/^They/, "These counts");
}

function draw() {
  if (!dialog.open || drawn === counts()) return;
  drawn = counts();
  const { all, byClass, byPage, tags } = counts();
  const names = state.classes.map(({ name, color }) => [swatch(color), name]);
  const ofClasses = (/** @type {Map<number, Tally>} */ tallies) =>
    state.classes.flatMap(({ id }) => tallies.get(id) ?? []);
  const byTag = state.classes.flatMap(({ id }, n) =>
    [...(tags.get(id) ?? [])]
      .sort(([a], [b]) => Number(!a) - Number(!b) || byText(a, b))
      .map(([tag, tally]) => ({ tag, cells: [names[n], tag || "no tag", ...split(tally)] })),
  );
  const headings = ["Checked", "Unchecked", "Total"];
  byId("tables").replaceChildren(
    element("p", { className: "notice", hidden: !caveat() }, caveat()),
    table(
      "By symbol",
      ["Symbol", ...headings],
      ofClasses(byClass).map((tally, n) => [names[n], ...split(tally)]),
      ["All", ...split(all)],
    ),
    table(
      "By page",
      ["Page", ...names, "Unchecked", "Total"],
      places().flatMap((place) => {
        const page = byPage.get(String(place));
        if (!page) return [];
        return [
          [pageName(place), ...ofClasses(page.byClass).map(total), ...split(page.all).slice(1)],
        ];
      }),
      ["All", ...ofClasses(byClass).map(total), ...split(all).slice(1)],
    ),
    byTag.some(({ tag }) => tag)
      ? table(
          "By tag",
          ["Symbol", "Tag", ...headings],
          byTag.map(({ cells }) => cells),
        )
      : "",
  );
}

/** @param {Tally} tally */
function split(tally) {
  return [countText(tally.checked), countText(tally.unchecked), total(tally)];
}

/** @param {Tally} tally */
function total(tally) {
  return element("span", { className: tally.unfinished ? "unfinished" : "" }, totalText(tally));
}

/**
 * @param {string} title
 * @param {Cell[]} head
 * @param {Cell[][]} body
 * @param {Cell[]} [foot]
 */
function table(title, head, body, foot) {
  /** @type {(cells: Cell[], tag?: "th" | "td") => HTMLElement} */
  const row = (cells, tag = "td") =>
    element("tr", {}, ...cells.map((cell, n) => element(n ? tag : "th", {}, ...copies(cell))));
  const rows = element("tbody");
  for (const cells of body) rows.append(row(cells));
  const parts = [
    element("thead", {}, row(head, "th")),
    rows,
    foot && element("tfoot", {}, row(foot)),
  ];
  const whole = element("table", { "aria-label": title }, ...parts);
  return element("section", {}, element("h3", {}, title), whole);
}

/** @param {Cell} cell A symbol's name stands in several tables. */
function copies(cell) {
  return [cell].flat().map((each) => (each instanceof Node ? each.cloneNode(true) : each));
}

onChange(draw);
byId("show-totals").onclick = showTotals;
