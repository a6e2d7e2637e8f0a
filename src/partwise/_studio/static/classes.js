// The list of symbols with their counts, and the settings of the one that is chosen.

import { counted, countText, element, scoreText } from "./_web/shared.js";
import { act } from "./api.js";
import { counts, totalOf } from "./counts.js";
import { byId, rebuild, sentence, setText, swatch, toast } from "./dom.js";
import { openEraser, pictureOf } from "./eraser.js";
import { activeClass, choose, hopeFor, onChange, state, ui } from "./store.js";
import { useTool } from "./tools.js";

/** @typedef {import("./counts.js").Tally} Tally */

const [name, color, threshold, mirror, sameColor, photographs] = [
  "name",
  "color",
  "threshold",
  "mirror",
  "same-color",
  "photographs",
].map((id) => byId(id, "input"));
const settings = byId("settings");
const [angle, size] = [byId("angle", "select"), byId("size", "select")];
/** The class whose settings are shown, and those settings. */
let shown = "";
let shownId = -1;
/** @type {ReturnType<typeof hopeFor> | null} A threshold that is shown, and not sent yet. */
let sliding = null;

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
        element("span", { className: "clipped name", title: name }, name),
        id !== null &&
          several &&
          n < 10 &&
          element("kbd", { title: "The key that relabels a match as this" }, String(n)),
        element("span", { className: "count" }),
        element("small", { className: "clipped" }),
      ),
      failures[n] && element("p", { className: "notice" }, sentence(failures[n])),
    ]),
  ]);
  for (const { id } of lines) {
    const [button, tally] = [byId(`class-${id}`), byClass.get(id ?? -1) ?? all];
    const [count, note] = button.querySelectorAll(".count, small");
    button.ariaCurrent = String(!several || id === ui.classId);
    setText(count, countText(totalOf(tally)));
    setText(note, id === state.training?.class_id ? "so far, while it learns" : noteOn(tally));
    note.classList.toggle("unfinished", tally.unfinished > 0);
  }
  // The settings stand under their symbol.
  const chosen = byId(`class-${activeClass()?.id}`) ?? byId("classes");
  if (chosen.nextElementSibling === settings) return;
  chosen.after(settings);
  settings.hidden = !activeClass();
  for (const each of [settings, chosen]) each.scrollIntoView({ block: "nearest" });
}

/** @param {Tally} tally */
function noteOn({ checked, unchecked, unfinished }) {
  if (unfinished) return `so far, ${counted(unfinished, "page")} to go`;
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
  settings.hidden = !shape;
  if (!shape) return;
  // A saved class has learned its colour and its network, or has not.
  sameColor.disabled = photographs.disabled = shape.source !== null;
  byId("photographs-line").hidden = photographs.disabled && !shape.backbone;
  setText(byId("photographs-note"), `For things that tilt or vary. ${networkNote(shape)}`);
  threshold.min = String(state.floor);
  threshold.value = String(shape.threshold);
  setText(byId("threshold-text"), scoreText(shape.threshold));
  rebuild(byId("examples"), [shape.id, shape.examples], () => examplesOf(shape));
  // A field that is being edited is left alone until its saved value changes.
  const now = JSON.stringify([shape.id, shape.name, shape.color, shape.switches, shape.backbone]);
  if (shown === now) return;
  [shown, shownId, name.value, color.value] = [now, shape.id, shape.name, shape.color];
  [angle.value, size.value] = [shape.switches.angle, shape.switches.size];
  [mirror.checked, sameColor.checked] = [shape.switches.mirror, shape.switches.color];
  photographs.checked = shape.backbone !== null;
}

/** @param {SymbolClass} shape What switching it on will do, or what it uses. */
function networkNote({ backbone }) {
  const short = (/** @type {string} */ name) => name.split(/[/\\]/).at(-1);
  if (backbone)
    return `Uses the pretrained network ${short(backbone)}. Marks take longer to learn.`;
  const { name, is_folder, megabytes } = state.backbone;
  let start = `Downloads the pretrained network ${name} once`;
  if (is_folder) start = `Uses the pretrained network ${short(name)}`;
  else if (megabytes) start = `Downloads a pretrained network once (about ${megabytes} MB)`;
  return `${start}, and learns for a minute or more.`;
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

function saveThreshold() {
  const [id, value] = sliding?.threshold ?? [];
  if (sliding) act("EditClass", { id, threshold: value }, sliding);
  sliding = null;
}

onChange(drawList);
onChange(drawSettings);
byId("new-class").onclick = () => useTool("box");
name.onchange = () => edit({ name: name.value || " " });
name.onkeydown = ({ key }) => {
  if (key === "Enter") name.blur();
};
color.onchange = () => edit({ color: color.value });
threshold.oninput = () => {
  sliding = hopeFor({ threshold: [shownId, threshold.valueAsNumber] });
};
// A drag that ends where it began is no "change".
threshold.onchange = threshold.onpointerup = threshold.onblur = saveThreshold;
for (const control of [angle, size, mirror, sameColor]) {
  control.onchange = () => {
    const switches = { angle: angle.value, size: size.value };
    edit({ switches: { ...switches, mirror: mirror.checked, color: sameColor.checked } });
  };
}
photographs.onchange = async () => {
  if (!(await act("UseBackbone", { id: shownId, on: photographs.checked }))) shown = "";
};
byId("delete-class").onclick = async () => {
  const shape = activeClass();
  if (await act("Remove", { id: shape?.id })) toast(`Deleted ${shape?.name}. Undo brings it back.`);
};
