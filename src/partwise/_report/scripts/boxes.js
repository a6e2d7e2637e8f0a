// The boxes over a sheet. One that is marked right is filled, and a wrong one is crossed out.

/** @typedef {import("./run.js").Match} Match */

// With more boxes in view than this, they are drawn with hairlines, which is many times quicker.
const CROWD = 1000;

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} view What it covers, as left, top, width and height in the sheet's pixels.
 * @param {number} scale CSS pixels to one of those.
 * @param {Match[]} boxes
 * @param {Match | null} chosen
 */
export function drawBoxes(canvas, [left, top, width, height], scale, boxes, chosen) {
  const dots = scale * devicePixelRatio;
  canvas.width = Math.round(width * dots);
  canvas.height = Math.round(height * dots);
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(dots, 0, 0, dots, -left * dots, -top * dots);
  const inView = boxes.filter(({ record: { bbox: b } }) => {
    return b[0] < left + width && b[1] < top + height && b[0] + b[2] > left && b[1] + b[3] > top;
  });

  /** @param {number[]} corners */
  const trace = (corners) => {
    context.beginPath();
    for (let n = 0; n < 8; n += 2) context.lineTo(corners[n], corners[n + 1]);
    context.closePath();
  };
  context.lineWidth = inView.length > CROWD ? 0.99 / dots : 1.5 / scale;
  let pen = "";
  for (const { record, color, mark } of inView) {
    const { corners } = record;
    const wanted = mark === false ? "#8791a0" : color;
    if (wanted !== pen) context.strokeStyle = wanted;
    pen = wanted;
    // A rectangle is drawn far more quickly than a path.
    if (mark === undefined && record.angle % 90 === 0) {
      context.strokeRect(corners[0], corners[1], corners[4] - corners[0], corners[5] - corners[1]);
      continue;
    }
    trace(corners);
    if (mark === true) {
      context.fillStyle = `${color}50`;
      context.fill();
    } else if (mark === false) {
      for (const n of [0, 2]) {
        context.moveTo(corners[n], corners[n + 1]);
        context.lineTo(corners[n + 4], corners[n + 5]);
      }
    }
    context.stroke();
  }
  if (!chosen || !inView.includes(chosen)) return;
  const [[x, y, w, h], gap] = [chosen.record.bbox, 5 / scale];
  for (const [color, thickness] of /** @type {const} */ ([
    ["#ffffff", 6],
    ["#1c2430", 2.5],
  ])) {
    context.strokeStyle = color;
    context.lineWidth = thickness / scale;
    context.strokeRect(x - gap, y - gap, w + 2 * gap, h + 2 * gap);
  }
}
