// Boxes and points, in a page's pixels.

/**
 * @param {Point[]} points
 * @returns {Box}
 */
export function boxAround(points) {
  const [xs, ys] = [points.map(([x]) => x), points.map(([, y]) => y)];
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

/**
 * @param {Box} box
 * @returns {Match["corners"]}
 */
export function cornersOf([left, top, right, bottom]) {
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}

/**
 * @param {Match} match
 * @returns {Point}
 */
export function centreOf({ corners: [a, , c] }) {
  return [(a[0] + c[0]) / 2, (a[1] + c[1]) / 2];
}

/**
 * @param {Point} a
 * @param {Point} b
 */
export function distance(a, b) {
  return Math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2);
}

/** @param {Match} match Its longer side. */
export function lengthOf({ corners: [a, b, , d] }) {
  return Math.max(distance(a, b), distance(a, d));
}

/**
 * @param {Box} box
 * @param {Point} point
 * @param {number} margin By which the box is grown.
 */
export function holds([left, top, right, bottom], [x, y], margin = 0) {
  return left - margin <= x && x < right + margin && top - margin <= y && y < bottom + margin;
}
