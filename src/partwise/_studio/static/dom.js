// Finding and refreshing the page's elements.

import { element } from "./_web/shared.js";

/**
 * @template {keyof HTMLElementTagNameMap} [Tag="div"]
 * @param {string} id
 * @param {Tag} [_tag] Its kind, for the type checker.
 */
export function byId(id, _tag) {
  return /** @type {HTMLElementTagNameMap[Tag]} */ (document.getElementById(id));
}

/** @param {string} name Each button that has this data attribute, with its value. */
export function buttonsWith(name) {
  const buttons = /** @type {NodeListOf<HTMLButtonElement>} */ (
    document.querySelectorAll(`button[data-${name}]`)
  );
  return [...buttons].map((button) => ({ button, value: button.dataset[name] ?? "" }));
}

/** @type {WeakMap<Element, string>} */
const builtFrom = new WeakMap();

/**
 * Replaces an element's children, unless they were built from the same data. The focus stays on the
 * child that has the same `id`.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => (Node | string | false | null | undefined)[]} build
 */
export function rebuild(parent, data, build) {
  const text = JSON.stringify(data);
  if (builtFrom.get(parent) === text) return;
  builtFrom.set(parent, text);
  const focused = parent.contains(document.activeElement) && document.activeElement?.id;
  parent.replaceChildren(...build().flatMap((child) => child || []));
  if (focused) byId(focused)?.focus();
}

/**
 * Leaves the same text alone, which keeps a click on it whole and a screen reader quiet.
 * @param {Element} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @param {string} color */
export function swatch(color) {
  return element("span", { className: "swatch", style: `--ink: ${color}` });
}

/** @param {string} message As the server gives it, with a small letter and no full stop. */
export function sentence(message) {
  const startsWithName = /^\S*[./\\]/.test(message);
  return `${startsWithName ? message[0] : message[0].toUpperCase()}${message.slice(1)}.`;
}

/**
 * A message over the sheet. An error stays until it is closed.
 * @param {string} text
 * @param {"note" | "error" | "busy"} kind A "busy" one stays until its caller removes it.
 */
export function toast(text, kind = "note") {
  const node = element("div", { className: `toast floating line ${kind}` }, text);
  if (kind === "error") {
    const close = { className: "quiet", "aria-label": "Close", onclick: () => node.remove() };
    node.append(element("button", close, "✕"));
  }
  if (kind === "note") setTimeout(() => node.remove(), 3000);
  const toasts = byId("toasts");
  for (const old of [...toasts.children]) {
    if (old.classList.contains("note") || old.firstChild?.textContent === text) old.remove();
  }
  toasts.append(node);
  return node;
}

/**
 * Sizes a canvas for the screen, clears it, and gives a context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
  const size = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}
