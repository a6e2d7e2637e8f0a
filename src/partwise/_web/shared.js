// What the report and the studio both do. The report inlines this file, so it imports nothing.

/**
 * @typedef {object} Parse
 * @property {string} part
 * @property {[number, number]} xy Its centre, in the image's pixels.
 * @property {number} evidence In nats.
 * @property {boolean} visible
 * @property {Parse[]} children
 */

const NUMBERS = new Intl.NumberFormat("en");

/**
 * A confidence with two decimals: the highest threshold in hundredths that still shows it.
 * @param {number} p
 */
export function scoreText(p) {
  // Not the floor, since 0.29 * 100 is just under 29.
  const nearest = Math.round(p * 100);
  return ((nearest / 100 > p ? nearest - 1 : nearest) / 100).toFixed(2);
}

/**
 * A whole number with commas between its thousands.
 * @param {number} n
 */
export function countText(n) {
  return NUMBERS.format(n);
}

/**
 * Such as "1 page", "1,200 matches" or "2 classes".
 * @param {number} n
 * @param {string} noun In the singular.
 */
export function counted(n, noun) {
  const ending = /(s|x|ch|sh)$/.test(noun) ? "es" : "s";
  return `${countText(n)} ${noun}${n === 1 ? "" : ending}`;
}

/**
 * A new element. A string among its children is text, never markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} properties Such as `className`, `hidden` or `onclick`. `style`,
 *   `class` and a name with a hyphen, such as `aria-label`, are set from their text.
 * @param {...(Node | string | null | undefined | false)} children All but nodes and strings are
 *   left out, so that `condition && child` can be given.
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    // A content security policy may forbid the attribute `style`, but allows this.
    if (name === "style") node.style.cssText = String(value);
    else if (name === "class" || name.includes("-")) node.setAttribute(name, String(value));
    else Object.assign(node, { [name]: value });
  }
  for (const child of children) if (child) node.append(child);
  return node;
}

/**
 * Draws each part as a dot that is linked to its parent's. Hidden parts are hollow.
 * @param {CanvasRenderingContext2D} context
 * @param {Parse} parse
 * @param {(xy: [number, number]) => number[]} toCanvas From the image's pixels to the context's
 *   units, which should be CSS pixels.
 * @param {{colors?: string[], lit?: Parse | null}} options The root's children take `colors` in
 *   turn, each with all that is below it. `lit` is a part to ring.
 */
export function drawParse(context, parse, toCanvas, { colors = ["#0066cc"], lit = null } = {}) {
  /** @type {{part: Parse, at: number[], from: number[], color: string, depth: number}[]} */
  const dots = [];
  /** @type {(part: Parse, from: number[], color: string, depth: number) => void} */
  const visit = (part, from, color, depth) => {
    const at = toCanvas(part.xy);
    dots.push({ part, at, from, color, depth });
    part.children.forEach((child, n) => {
      visit(child, at, depth ? color : colors[n % colors.length], depth + 1);
    });
  };
  visit(parse, toCanvas(parse.xy), "#1c2430", 0);
  // The few large dots lie on the many small ones.
  dots.sort((a, b) => Number(a.part === lit) - Number(b.part === lit) || b.depth - a.depth);

  context.save();
  for (const { part, at, from, color } of dots) {
    context.strokeStyle = color;
    context.lineWidth = 1;
    context.setLineDash(part.visible ? [] : [2, 3]);
    context.beginPath();
    context.moveTo(from[0], from[1]);
    context.lineTo(at[0], at[1]);
    context.stroke();
  }
  context.setLineDash([]);
  for (const { part, at, color, depth } of dots) {
    context.beginPath();
    context.arc(at[0], at[1], Math.max(6 * 0.7 ** depth, 2.2), 0, 2 * Math.PI);
    if (part === lit) {
      context.strokeStyle = "#f5c400";
      context.lineWidth = 10;
      context.stroke();
    }
    context.fillStyle = part.visible ? color : "#ffffff";
    context.strokeStyle = part.visible ? "#ffffff" : color;
    context.lineWidth = part.visible ? 0.75 : 1.5;
    context.fill();
    context.stroke();
  }
  context.restore();
}
