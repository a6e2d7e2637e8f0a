// The list of symbols with their counts, and the settings of the one that is chosen.

import { counted, countText, element, scoreText } from "./_web/shared.js";
import { act } from "./api.js";
import { counts, totalOf } from "./counts.js";
import { byId, rebuild, sentence, setText, swatch, toast } from "./dom.js";
import { openEraser, pictureOf } from "./eraser.js";
import { activeClass, choose, hopeFor, onChange, state, ui } from "./store.js";
import { useTool } from "./tools.js";

/** @typedef {import("./counts.js").Tally} Tally */

const [name, color, threshold, mirror, sameColor] = [
  "name",
  "color",
  "threshold",
  "mirror",
  "same-color",
].map((id) => byId(id, "input"));
const [angle, size] = [byId("angle", "select"), byId("size", "select")];
/** The class whose settings are shown, and those settings. */
let shown = "";
let shownId = -1;

function drawList() {
  const { all, byClass } = counts();
  const several = state.classes.length > 1;
  const lines = [
    ...(several ? [{ id: null, name: "All symbols", color: "#8791a0" }] : []),
    ...state.classes,
  ];
  const failures = lines.map(({ id }) => failureOf(id));
  const data = [lines.map(({ id, name, color }) => [id, name, color]), failures];
  rebuild(byId("classes"), data, () => [
    !lines.length && element("p", { className: "faint" }, "None yet. Box one on the sheet."),
    ...lines.flatMap(({ id, name, color }, n) => [
      element(
        "button",
        { id: `class-${id}`, className: "item", onclick: () => choose({ classId: id, tag: null }) },
        swatch(color),
        element("span", { className: "clipped", title: name }, name),
        element("span", { className: "count" }),
        element("small", {}, element("span"), element("span", { className: "unfinished" })),
      ),
      failures[n] && element("p", { className: "notice" }, sentence(failures[n])),
    ]),
  ]);
  for (const { id } of lines) {
    const [button, tally] = [byId(`class-${id}`), byClass.get(id ?? -1) ?? all];
    const [, , count, checked, unfinished] = button.querySelectorAll("span");
    button.ariaCurrent = String(!several || id === ui.classId);
    setText(count, countText(totalOf(tally)));
    setText(checked, checkedText(tally));
    setText(
      unfinished,
      tally.unfinished ? ` · ${counted(tally.unfinished, "page")} to search` : "",
    );
  }
}

/** @param {Tally} tally */
function checkedText({ checked, unchecked }) {
  if (!unchecked) return checked ? "all checked" : "none found";
  return `${countText(checked)} checked, ${countText(unchecked)} not`;
}

/** @param {number | null} id Why that class could not be learned. */
function failureOf(id) {
  const version = state.classes.find((each) => each.id === id)?.version;
  return state.failures.find((e) => e.class_id === id && e.version === version && !e.place)?.cause;
}

function drawSettings() {
  const shape = activeClass();
  byId("settings").hidden = !shape;
  if (!shape) return;
  // A saved class has learned its colour, or has not.
  sameColor.disabled = shape.source !== null;
  threshold.min = String(state.floor);
  threshold.value = String(shape.threshold);
  setText(byId("threshold-text"), scoreText(shape.threshold));
  rebuild(byId("examples"), [shape.id, shape.examples], () => examplesOf(shape));
  // A field that is being edited is left alone until its saved value changes.
  const now = JSON.stringify([shape.id, shape.name, shape.color, shape.switches]);
  if (shown === now) return;
  [shown, shownId, name.value, color.value] = [now, shape.id, shape.name, shape.color];
  [angle.value, size.value] = [shape.switches.angle, shape.switches.size];
  [mirror.checked, sameColor.checked] = [shape.switches.mirror, shape.switches.color];
}

/** @param {SymbolClass} shape */
function examplesOf({ id, source, examples }) {
  const title = "An example. Click to erase parts of it.";
  const saved = { src: `api/classes/${id}/picture`, alt: "An example from the saved model" };
  return [
    source && element("span", { title: saved.alt }, element("img", saved)),
    ...examples.map((each) => {
      const onclick = () => openEraser(each);
      const properties = { id: `example-${each.id}`, title, "aria-label": title, onclick };
      return element("button", properties, pictureOf(each));
    }),
    examples.length === 1 &&
      element("button", { className: "quiet", onclick: () => openEraser(examples[0]) }, "Erase…"),
    element(
      "button",
      { id: "add-example", className: "quiet", onclick: () => useTool("example") },
      "+ Example",
    ),
  ];
}

/**
 * @param {object} fields
 * @param {{revision: number}} [hope]
 */
async function edit(fields, hope) {
  if (!(await act("EditClass", { id: shownId, ...fields }, hope))) shown = "";
}

function hopeForThreshold() {
  return hopeFor({ threshold: [shownId, threshold.valueAsNumber] });
}

onChange(drawList);
onChange(drawSettings);
byId("new-class").onclick = () => useTool("box");
name.onchange = () => edit({ name: name.value || " " });
name.onkeydown = ({ key }) => {
  if (key === "Enter") name.blur();
};
color.onchange = () => edit({ color: color.value });
threshold.oninput = hopeForThreshold;
threshold.onchange = () => edit({ threshold: threshold.valueAsNumber }, hopeForThreshold());
for (const control of [angle, size, mirror, sameColor]) {
  control.onchange = () => {
    const switches = { angle: angle.value, size: size.value };
    edit({ switches: { ...switches, mirror: mirror.checked, color: sameColor.checked } });
  };
}
byId("delete-class").onclick = async () => {
  const shape = activeClass();
  if (await act("Remove", { id: shape?.id })) toast(`Deleted ${shape?.name}. Undo brings it back.`);
};
