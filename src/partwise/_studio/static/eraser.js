// An example's picture, and the dialog in which parts of it are made "don't care".

import { element } from "./_web/shared.js";
import { act } from "./api.js";
import { byId } from "./dom.js";
import { boxAround } from "./geometry.js";

const [dialog, canvas] = [byId("eraser", "dialog"), byId("example", "canvas")];
/** @type {{example: Example, strokes: Stroke[], redraw: () => void} | null} */
let open = null;

/** @param {Example} example With what is erased of it. */
export function pictureOf(example) {
  const small = element("canvas", { width: 1, height: 1 });
  painter(small, example, example.erased);
  return small;
}

/** @param {Example} example */
export function openEraser(example) {
  const strokes = [...example.erased];
  canvas.height = 0;
  open = { example, strokes, redraw: painter(canvas, example, strokes) };
  dialog.returnValue = "";
  showBrush();
  dialog.showModal();
  byId("apply-eraser").focus();
}

/**
 * Paints the example once its picture has come.
 * @param {HTMLCanvasElement} target
 * @param {Example} example
 * @param {Stroke[]} strokes
 * @returns {() => void} Paints it again.
 */
function painter(target, example, strokes) {
  const image = element("img", { src: `api/examples/${example.id}` });
  const [left, top, right] = boxAround(example.match.corners);
  const paint = () => {
    if (!image.naturalWidth) return;
    [target.width, target.height] = [image.naturalWidth, image.naturalHeight];
    const context = /** @type {CanvasRenderingContext2D} */ (target.getContext("2d"));
    context.drawImage(image, 0, 0);
    const scale = target.width / (right - left);
    context.setTransform(scale, 0, 0, scale, -left * scale, -top * scale);
    context.lineCap = context.lineJoin = "round";
    context.strokeStyle = "#ffd23fdd";
    for (const { width, points } of strokes) {
      context.lineWidth = width;
      context.beginPath();
      context.moveTo(...points[0]);
      for (const point of points) context.lineTo(...point);
      context.stroke();
    }
  };
  image.onload = paint;
  return paint;
}

function unstroke() {
  open?.strokes.pop();
  open?.redraw();
}

function showBrush() {
  const r = byId("brush", "input").valueAsNumber / 2;
  const size = `width="${2 * r}" height="${2 * r}"`;
  const ring = `<circle cx="${r}" cy="${r}" r="${r - 1}" fill="#ffd23f55" stroke="#1c2430"/>`;
  const picture = encodeURIComponent(
    `<svg xmlns="http://www.w3.org/2000/svg" ${size}>${ring}</svg>`,
  );
  canvas.style.cursor = `url("data:image/svg+xml,${picture}") ${r} ${r}, crosshair`;
}

canvas.onpointerdown = (press) => {
  if (!open) return;
  const { example, strokes, redraw } = open;
  const [[left, top, right], frame] = [
    boxAround(example.match.corners),
    canvas.getBoundingClientRect(),
  ];
  const step = (right - left) / frame.width;
  /** @type {Stroke} */
  const stroke = { width: byId("brush", "input").valueAsNumber * step, points: [] };
  const extend = (/** @type {PointerEvent} */ { clientX, clientY }) => {
    stroke.points.push([left + (clientX - frame.left) * step, top + (clientY - frame.top) * step]);
    redraw();
  };
  strokes.push(stroke);
  extend(press);
  canvas.setPointerCapture(press.pointerId);
  canvas.onpointermove = extend;
};
canvas.onlostpointercapture = () => {
  canvas.onpointermove = null;
};
byId("unerase").onclick = () => {
  open?.strokes.splice(0);
  open?.redraw();
};
byId("unstroke").onclick = unstroke;
dialog.onkeydown = ({ key, ctrlKey, metaKey }) => {
  if (key === "z" && (ctrlKey || metaKey)) unstroke();
};
byId("brush").oninput = showBrush;
dialog.onclose = () => {
  const id = open?.example.id;
  if (dialog.returnValue === "apply") act("Erase", { id, strokes: open?.strokes });
  if (dialog.returnValue === "delete") act("Remove", { id });
};
