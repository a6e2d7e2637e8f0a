// The run, as the page's data has it. An image's pictures are parsed when they are first shown.

import { byId } from "./dom.js";

/**
 * @typedef {object} Row A record of a results file, which may have more fields.
 * @property {string} label
 * @property {number} score
 * @property {number[]} bbox
 * @property {number[]} corners
 * @property {number} angle
 * @property {number} scale
 * @property {boolean} mirrored
 * @property {string} file_name
 * @property {number | null} page
 * @property {string | null} [tag]
 * @property {boolean} [correct]
 *
 * @typedef {object} Pictures
 * @property {number} halvings Of the preview.
 * @property {Record<string, string>} tiles Data URLs, by "halvings column row".
 * @property {number[][]} squares The left, top and side of each match's close-up.
 * @property {{names: (string | null)[]} & Record<string, string[]>} parses
 * @property {Record<number, [string, number, number, number]>} [ink]
 *
 * @typedef {object} Sheet An image, or one page of a file.
 * @property {string} id
 * @property {string} name
 * @property {[number, number]} size
 * @property {Match[]} matches
 * @property {Element} script
 * @property {Pictures} [pictures]
 *
 * @typedef {object} Match
 * @property {Row} record
 * @property {number} number Its place among its sheet's.
 * @property {Sheet} sheet
 * @property {string} color
 * @property {boolean} [mark] Whether it is right, if it is marked.
 *
 * @typedef {object} Run
 * @property {string} digest
 * @property {number} images
 * @property {number} steps Of the threshold.
 * @property {number} tile
 * @property {number} overlap
 * @property {boolean} explained
 * @property {string[]} colors
 * @property {Class[]} classes
 *
 * @typedef {object} Class
 * @property {string} label
 * @property {[number, number][]} counts By step of the threshold.
 * @property {string[]} examples Their digests.
 */

/** @param {Element | null} script */
const dataOf = (script) => JSON.parse(script?.textContent ?? "");

/** @type {Run} */
export const run = dataOf(byId("run"));

export const classColors = new Map(
  run.classes.map(({ label }, n) => [label, run.colors[n % run.colors.length]]),
);

/** @type {Sheet[]} */
export const sheets = Array.from(document.querySelectorAll("script.image"), (script) => {
  /** @type {Sheet & {records: Row[]}} */
  const sheet = { ...dataOf(script), script };
  sheet.matches = sheet.records.map((record, number) => {
    return { record, number, sheet, color: classColors.get(record.label) ?? "", mark: undefined };
  });
  return sheet;
});

/** The most confident first. */
export const matches = sheets
  .flatMap((sheet) => sheet.matches)
  .sort((a, b) => b.record.score - a.record.score);

/**
 * @param {Sheet} sheet
 * @returns {Pictures}
 */
export function picturesOf(sheet) {
  sheet.pictures ??= dataOf(sheet.script.nextElementSibling);
  return /** @type {Pictures} */ (sheet.pictures);
}

/**
 * The left, top and side of a match's close-up.
 * @param {Match} match
 */
export const squareOf = (match) => picturesOf(match.sheet).squares[match.number];
