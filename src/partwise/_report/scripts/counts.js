// The counts of the whole run, which follow the threshold and the marks.

import { counted, countText, element } from "../../_web/shared.js";
import { byId } from "./dom.js";
import { marks } from "./marks.js";
import { classColors, run } from "./run.js";

// With more classes than this, those that were never found are not listed.
const MOST_CLASSES = 100;

/**
 * @param {[number, number][]} counts By step.
 * @param {number} step
 */
const countFrom = (counts, step) => counts.reduce((sum, [at, n]) => sum + (at >= step ? n : 0), 0);

/** All that the run found. */
export const everything = run.classes.reduce((sum, each) => sum + countFrom(each.counts, 0), 0);

/** @type {{label: string | null, counts: [number, number][], button: HTMLElement}[]} */
let classRows = [];

/**
 * Lists the classes, the commonest first.
 * @param {(label: string | null) => void} pick Null is for all of them.
 */
export function listClasses(pick) {
  const listed = run.classes
    .filter((each) => each.counts.length || run.classes.length <= MOST_CLASSES)
    .sort((a, b) => countFrom(b.counts, 0) - countFrom(a.counts, 0));
  classRows = [{ label: null, counts: [] }, ...listed].map(({ label, counts }) => {
    const button = element(
      "button",
      { title: label ?? "", onclick: () => pick(label) },
      label !== null &&
        element("span", { class: "swatch", style: `--ink:${classColors.get(label)}` }),
      element("span", { class: "label" }, label ?? "All"),
      element("output"),
    );
    return { label, counts, button: byId("classes").appendChild(button) };
  });
}

/**
 * A match that is marked right counts at any threshold, and one that is marked wrong at none.
 * @param {number} step The threshold's.
 * @param {string | null} picked
 */
export function showCounts(step, picked) {
  const totals = new Map(classRows.map(({ label, counts }) => [label, countFrom(counts, step)]));
  let right = 0;
  for (const { record, mark } of marks.marked) {
    const change = Number(mark) - Number(record.score >= step / run.steps);
    totals.set(record.label, (totals.get(record.label) ?? 0) + change);
    right += Number(mark);
  }
  const total = [...totals.values()].reduce((sum, n) => sum + n);
  totals.set(null, total);
  for (const { label, button } of classRows) {
    const [output, text] = [button.lastChild, countText(totals.get(label) ?? 0)];
    if (output && output.textContent !== text) output.textContent = text;
    button.ariaPressed = String(label === picked);
  }
  byId("summary").textContent = `${counted(total, "detection")} in ${counted(run.images, "image")}`;
  const wrong = marks.marked.size - right;
  byId("checked").textContent =
    `${countText(right)} marked right, ${countText(total - right)} unchecked.` +
    (wrong ? ` ${countText(wrong)} marked wrong and not counted.` : "");
}
