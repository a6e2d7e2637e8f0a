// Views of a sheet's pixels, put together from its tiles.

import { svg } from "./dom.js";
import { picturesOf, run, squareOf } from "./run.js";

/** @typedef {import("./run.js").Match} Match */
/** @typedef {import("./run.js").Sheet} Sheet */

/**
 * The keys of the tiles that show a box, the coarsest first. A large run has not kept them all.
 * @param {Sheet} sheet
 * @param {number[]} box As left, top, width, height.
 * @param {number} zoom CSS pixels to one of the sheet's.
 * @param {boolean} backed Whether to put the preview under them, to show until they are decoded.
 */
export function tilesFor(sheet, [left, top, width, height], zoom, backed) {
  const { halvings, tiles } = picturesOf(sheet);
  const finest = Math.max(0, Math.min(halvings, Math.floor(-Math.log2(zoom * devicePixelRatio))));
  const [right, bottom] = [left + width, top + height].map((n, i) => Math.min(n, sheet.size[i]));
  /** @type {string[]} */
  const keys = [];
  let whole = false;
  for (let level = finest; level <= halvings; level++) {
    if (whole && !(backed && level === halvings)) continue;
    const side = run.tile * 2 ** level;
    whole = true;
    for (let row = Math.max(0, Math.floor(top / side)); row * side < bottom; row++) {
      for (let column = Math.max(0, Math.floor(left / side)); column * side < right; column++) {
        const key = `${level} ${column} ${row}`;
        if (key in tiles) keys.push(key);
        else whole = false;
      }
    }
  }
  return keys.reverse();
}

/**
 * A tile in its place, in the sheet's pixels.
 * @param {Sheet} sheet
 * @param {string} key
 */
export function tileImage(sheet, key) {
  const [level, column, row] = key.split(" ").map(Number);
  const step = 2 ** level;
  const [x, y] = [column, row].map((n) => n * run.tile * step);
  const [width, height] = [x, y].map((start, i) => {
    return step * Math.min(run.tile + run.overlap, Math.ceil((sheet.size[i] - start) / step));
  });
  return svg("image", { href: picturesOf(sheet).tiles[key], x, y, width, height });
}

/**
 * A match in its box, among its surroundings.
 * @param {Match} match
 * @param {number} shown About how many CSS pixels wide it will be.
 */
export function closeUp(match, shown) {
  const [x, y, side] = squareOf(match);
  const keys = tilesFor(match.sheet, [x, y, side, side], shown / side, false);
  const box = svg("polygon", { class: "box", points: match.record.corners });
  box.style.setProperty("--tone", match.color);
  const images = keys.map((key) => tileImage(match.sheet, key));
  return svg("svg", { viewBox: [x, y, side, side] }, ...images, box);
}

/**
 * The close-up in three colours, and the three shares, if the match has them.
 * @param {Match} match
 */
export function inkOf(match) {
  const ink = picturesOf(match.sheet).ink?.[match.number];
  if (!ink) return null;
  const [href, ...shares] = ink;
  const image = svg("image", { href, width: 1, height: 1 });
  return { picture: svg("svg", { viewBox: [0, 0, 1, 1] }, image), shares };
}
