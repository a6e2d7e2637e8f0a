// Files in and out: opening, dropping and exporting.

import { element } from "./_web/shared.js";
import { reached, report, request, save, settled } from "./api.js";
import { buttonsWith, byId, setText, toast } from "./dom.js";
import { choose, onChange, state, ui } from "./store.js";
import { caveat } from "./totals.js";

const input = byId("files", "input");

export function chooseFiles() {
  input.click();
}

/** @param {File[]} files Shows the first drawing among them. One that fails does not stop the rest. */
async function open(files) {
  let isFirst = true;
  for (const file of files) {
    const busy = toast(`Opening ${file.name}…`, "busy");
    try {
      // A folder, or a file that another program has locked, fails here and not in the request.
      await file.slice(0, 1).arrayBuffer();
      const path = `files?${new URLSearchParams({ name: file.name })}`;
      const { drawing, revision } = await (
        await request(path, { method: "POST", body: file })
      ).json();
      await reached(revision);
      if (drawing && isFirst) choose({ place: [drawing, 1] });
      isFirst &&= !drawing;
    } catch (error) {
      if (!(error instanceof DOMException)) report(error);
      else toast(`The browser cannot read ${file.name}. It may be a folder, or locked.`, "error");
    }
    busy.remove();
  }
}

/** @param {string} kind The file's suffix. */
async function download(kind) {
  byId("exports").hidePopover();
  const mayLearn = kind === "partwise" && state.classes.some((each) => each.backbone);
  const wait = mayLearn ? " A model for photographs may take minutes." : "";
  const busy = toast(`Exporting…${wait}`, "busy");
  try {
    await settled();
    const response = await request(`export/${kind}`);
    const name = decodeURIComponent(response.headers.get("File-Name") ?? "");
    const href = URL.createObjectURL(await response.blob());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast(`Exported ${name} to your downloads.`);
  } catch (error) {
    report(error);
  }
  busy.remove();
}

/** @param {boolean} keep_marks Opens what the shown drawing's changed file is now. */
async function renew(keep_marks) {
  const [id, page = 1] = ui.place ?? [];
  const drawing = (await save("renew", { id, keep_marks }))?.drawing;
  if (drawing) choose({ place: [drawing, keep_marks ? page : 1] });
}

byId("renew").onclick = () => renew(false);
byId("keep-marks").onclick = () => renew(true);
byId("open").onclick = byId("blank-open").onclick = chooseFiles;
input.onchange = () => {
  open([...(input.files ?? [])]);
  input.value = "";
};
addEventListener("dragover", (event) => {
  if (!event.dataTransfer?.types.includes("Files")) return;
  event.preventDefault();
  byId("drop").hidden = false;
});
addEventListener("dragleave", ({ relatedTarget }) => {
  if (!relatedTarget) byId("drop").hidden = true;
});
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").hidden = true;
  open([...(event.dataTransfer?.files ?? [])]);
});
for (const { button, value } of buttonsWith("export")) button.onclick = () => download(value);

onChange(() => {
  byId("show-exports", "button").disabled = !state.classes.length;
  byId("show-totals", "button").disabled = !state.classes.length;
  byId("export-warning").hidden = !caveat();
  setText(byId("export-warning"), caveat());
});
