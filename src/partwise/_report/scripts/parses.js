// A match's parse tree, from its sheet's table. `parses.py` describes that.

import { picturesOf, squareOf } from "./run.js";

/** @typedef {import("../../_web/shared.js").Parse} Parse */
/** @typedef {import("./run.js").Match} Match */
/** @typedef {import("./run.js").Sheet} Sheet */

/** @type {Map<Sheet, Record<string, ArrayLike<number>>>} */
const tables = new Map();

/** @param {string[]} column */
function unpacked([kind, text]) {
  const characters = atob(text);
  const bytes = new Uint8Array(characters.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = characters.charCodeAt(n);
  return new (kind === "i1" ? Int8Array : kind === "i2" ? Int16Array : Int32Array)(bytes.buffer);
}

/**
 * The table's columns, and "first": the row of each node's first child.
 * @param {Sheet} sheet
 */
function tableOf(sheet) {
  let table = tables.get(sheet);
  if (table) return table;
  const packed = picturesOf(sheet).parses;
  table = {};
  for (const name of ["part", "x", "y", "evidence", "visible", "children"]) {
    table[name] = unpacked(packed[name]);
  }
  const first = new Int32Array(table.children.length);
  for (let row = 0, next = sheet.matches.length; row < first.length; row++) {
    first[row] = next;
    next += table.children[row];
  }
  table.first = first;
  tables.set(sheet, table);
  return table;
}

/** @param {Match} match */
export function parseOf(match) {
  const { part, x, y, evidence, visible, children, first } = tableOf(match.sheet);
  const [left, top] = squareOf(match);
  /** @type {(row: number) => Parse} */
  const grow = (row) => {
    const name = picturesOf(match.sheet).parses.names[part[row]] ?? match.record.label;
    const below = Array.from({ length: children[row] }, (_, n) => grow(first[row] + n));
    if (name === "") return { ...below[0], evidence: evidence[row] / 10 };
    return {
      part: name,
      xy: [left + x[row] / 10, top + y[row] / 10],
      evidence: evidence[row] / 10,
      visible: Boolean(visible[row]),
      children: below,
    };
  };
  return grow(match.number);
}
