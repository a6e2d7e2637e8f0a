// One sheet with its boxes, in a frame that scrolls. Only what is in the frame is drawn.

import { counted, element, scoreText } from "../../_web/shared.js";
import { drawBoxes } from "./boxes.js";
import { byId, setChildren, svg } from "./dom.js";
import { tileImage, tilesFor } from "./pixels.js";

/** @typedef {import("./run.js").Match} Match */
/** @typedef {import("./run.js").Sheet} Sheet */

// A fitted sheet is enlarged by at most this.
const MOST_FIT = 2;
// The pointer may move this many CSS pixels in a click, and miss a box by as many.
const SLACK = 4;

export class Viewer {
  /** @type {Match[]} */
  boxes = [];
  /** @type {Match | null} */
  chosen = null;
  /** @type {Map<string, Element>} */
  tiles = new Map();
  // Times the size that fits the frame.
  zoom = 1;
  // CSS pixels to one of the sheet's.
  scale = 1;
  // Where the frame was last scrolled to by this code, and not by the user.
  placed = "";
  // What it was last laid out for, and the marks of the boxes that it last drew.
  laidOut = "";
  /** @type {(boolean | undefined)[]} */
  drawnMarks = [];

  /**
   * @param {Sheet} sheet
   * @param {(match: Match) => void} choose
   * @param {(steps: number) => void} zoomBy
   */
  constructor(sheet, choose, zoomBy) {
    this.sheet = sheet;
    // The point of the sheet that is kept in the middle of the frame, as far as its edges allow.
    this.centre = sheet.size.map((length) => length / 2);
    this.pixels = svg("svg", { preserveAspectRatio: "none" });
    this.canvas = element("canvas");
    this.glass = element("div", { class: "glass" }, this.pixels, this.canvas);
    this.paper = element("div", { class: "paper" }, this.glass);
    const label = { role: "group", "aria-label": sheet.name };
    this.frame = element("div", { class: "frame", tabIndex: 0, ...label }, this.paper);
    this.count = element("span", { class: "faint" });
    const caption = element("p", {}, element("bdi", {}, sheet.name), " ", this.count);
    this.figure = element("figure", {}, caption, this.frame);
    this.listen(choose, zoomBy);
  }

  /**
   * @param {(match: Match) => void} choose
   * @param {(steps: number) => void} zoomBy
   */
  listen(choose, zoomBy) {
    const { frame, canvas } = this;
    let dragged = 0;
    frame.onscroll = () => {
      if (this.placed === `${frame.scrollLeft} ${frame.scrollTop}`) return;
      const [left, top, width, height] = this.view();
      this.centre = [left + width / 2, top + height / 2];
      this.placed = "";
      this.draw();
    };
    canvas.onpointerdown = (event) => {
      dragged = 0;
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (event.buttons === 1 && event.pointerType === "mouse") {
        dragged += Math.hypot(event.movementX, event.movementY);
        frame.scrollBy(-event.movementX, -event.movementY);
        return;
      }
      const { label, score, tag } = this.matchUnder(event)?.record ?? {};
      canvas.title = score === undefined ? "" : `${label} ${scoreText(score)} ${tag ?? ""}`;
      canvas.style.cursor = canvas.title ? "pointer" : "";
    };
    canvas.onclick = (event) => {
      const match = dragged <= SLACK && this.matchUnder(event);
      if (match) choose(match);
    };
    canvas.ondblclick = (event) => {
      this.centre = this.pointOf(event);
      zoomBy(event.shiftKey ? -1 : 1);
    };
  }

  /** What the frame shows, as left, top, width and height in the sheet's pixels. */
  view() {
    const { frame, glass, scale } = this;
    const box = [frame.scrollLeft, frame.scrollTop, glass.clientWidth, glass.clientHeight];
    return box.map((length) => length / scale);
  }

  /** @param {MouseEvent} event */
  pointOf(event) {
    const [left, top] = this.view();
    return [left + event.offsetX / this.scale, top + event.offsetY / this.scale];
  }

  /**
   * The smallest box under the pointer, so that each can be clicked, or else one just beside it.
   * @param {MouseEvent} event
   */
  matchUnder(event) {
    const [x, y] = this.pointOf(event);
    /** @param {Match} match */
    const away = ({ record: { bbox: b } }) =>
      Math.max(0, b[0] - x, x - b[0] - b[2], b[1] - y, y - b[1] - b[3]);
    /** @param {Match} match */
    const area = ({ record }) => record.bbox[2] * record.bbox[3];
    const near = this.boxes.filter((match) => away(match) <= SLACK / this.scale);
    return near.sort((a, b) => away(a) - away(b) || area(a) - area(b)).at(0);
  }

  /**
   * Whether all of a match is in the frame.
   * @param {Match} match
   */
  shows(match) {
    const [[left, top, width, height], [x, y, w, h]] = [this.view(), match.record.bbox];
    return x >= left && y >= top && x + w <= left + width + 1 && y + h <= top + height + 1;
  }

  /** @param {Match} match */
  centreOn(match) {
    const [x, y, width, height] = match.record.bbox;
    this.centre = [x + width / 2, y + height / 2];
    this.laidOut = "";
  }

  /**
   * Scrolls the frame, and then the list of sheets, to a match that is out of sight.
   * @param {Match} match
   */
  reveal(match) {
    if (!this.shows(match)) {
      this.centreOn(match);
      this.layOut();
      this.draw();
    }
    const [[left, top], [x, y, w, h]] = [this.view(), match.record.bbox];
    const [l, t, width, height] = [x - left, y - top, w, h].map((n) => `${n * this.scale}px`);
    const style = `left:${l};top:${t};width:${width};height:${height}`;
    const target = this.glass.appendChild(element("div", { class: "target", style }));
    const [own, list] = [target, byId("list")].map((each) => each.getBoundingClientRect());
    if (own.top < list.top || own.bottom > list.bottom) target.scrollIntoView({ block: "center" });
    target.remove();
  }

  /** Frees its pictures while it is not shown. */
  release() {
    this.laidOut = "";
    this.canvas.width = 0;
    this.tiles.clear();
    this.pixels.replaceChildren();
  }

  /**
   * The figure must be in the document.
   * @param {Match[]} boxes
   * @param {Match | null} chosen If it is of this sheet.
   * @param {number} zoom
   */
  show(boxes, chosen, zoom) {
    if (zoom !== this.zoom && chosen && this.shows(chosen)) this.centreOn(chosen);
    const layout = `${zoom} ${innerWidth} ${innerHeight}`;
    const same =
      chosen === this.chosen &&
      boxes.length === this.boxes.length &&
      boxes.every((match, n) => match === this.boxes[n] && match.mark === this.drawnMarks[n]);
    if (same && layout === this.laidOut) return;
    Object.assign(this, { boxes, chosen, zoom, drawnMarks: boxes.map((match) => match.mark) });
    const standing = boxes.filter((match) => match.mark !== false);
    this.count.textContent = counted(standing.length, "detection");
    if (layout !== this.laidOut) this.layOut();
    this.laidOut = layout;
    this.draw();
  }

  /** The frame has one size at every zoom, so that nothing around it moves. */
  layOut() {
    const { frame, figure, paper, glass } = this;
    const [width, height] = this.sheet.size;
    const tallest = Math.max(200, innerHeight - 190);
    const fit = Math.min(figure.clientWidth / width, tallest / height, MOST_FIT);
    this.scale = fit * this.zoom;
    frame.style.height = `${Math.max(height * fit, 60)}px`;
    frame.style.overflow = this.zoom > 1 ? "auto" : "hidden";
    paper.style.width = `${width * this.scale}px`;
    paper.style.height = `${height * this.scale}px`;
    glass.style.width = `${Math.min(frame.clientWidth, paper.clientWidth)}px`;
    glass.style.height = `${Math.min(frame.clientHeight, paper.clientHeight)}px`;
    frame.scrollTo(
      Math.round(this.centre[0] * this.scale - frame.clientWidth / 2),
      Math.round(this.centre[1] * this.scale - frame.clientHeight / 2),
    );
    this.placed = `${frame.scrollLeft} ${frame.scrollTop}`;
  }

  draw() {
    const [view, before] = [this.view(), this.tiles];
    const keys = tilesFor(this.sheet, view, this.scale, this.zoom > 1);
    this.tiles = new Map(keys.map((key) => [key, before.get(key) ?? tileImage(this.sheet, key)]));
    if (this.pixels.getAttribute("viewBox") !== `${view}`) {
      this.pixels.setAttribute("viewBox", `${view}`);
    }
    setChildren(this.pixels, [...this.tiles.values()]);
    drawBoxes(this.canvas, view, this.scale, this.boxes, this.chosen);
  }
}
