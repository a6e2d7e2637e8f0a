// Marks on their way out of the page and into it, and what the user must know about them.

import { counted, countText, element } from "../../_web/shared.js";
import { byId } from "./dom.js";
import { importMarks, marks, marksFile, readMarks } from "./marks.js";

// The unsaved marks, as they were at the last export.
let exported = "";

export function showMarks() {
  const { marked, unsaved, strays } = marks;
  byId("export").textContent = `Export ${marked.size ? counted(marked.size, "mark") : "marks"}`;
  byId("export").disabled = !marked.size;
  byId("unsaved").hidden = !unsaved.size;
  byId("strays").hidden = !strays;
  byId("strays").textContent =
    `The browser also keeps ${counted(strays, "mark")} on matches in these images that this ` +
    "report lacks. A report with a lower threshold may have them.";
}

/** @param {File} file */
async function outcomeOf(file) {
  try {
    const rows = JSON.parse(await file.text());
    if (!Array.isArray(rows)) throw new TypeError();
    const { taken, kept, absent } = importMarks(rows);
    return (
      `Took ${counted(taken, "mark")} from ${file.name}.` +
      (kept ? ` Kept ${countText(kept)} here that it contradicts.` : "") +
      (absent ? ` This report has no match for ${countText(absent)} more.` : "")
    );
  } catch {
    return `Cannot read ${file.name}: it is not a JSON list of records, as Export saves.`;
  }
}

/** @param {() => void} changed Called when marks have come from a file or from another tab. */
export function watchMarks(changed) {
  const reread = () => {
    readMarks();
    changed();
  };
  byId("export").onclick = () => {
    reread();
    element("a", { href: URL.createObjectURL(marksFile()), download: "marks.json" }).click();
    exported = String([...marks.unsaved]);
  };
  byId("import").onclick = () => byId("file").click();
  byId("file").onchange = async () => {
    for (const file of byId("file").files ?? []) {
      byId("imported").textContent = await outcomeOf(file);
      byId("imported").hidden = false;
    }
    byId("file").value = "";
    changed();
  };
  // Another tab's import comes as an event for each mark.
  let waiting = 0;
  addEventListener("storage", () => {
    clearTimeout(waiting);
    waiting = setTimeout(reread);
  });
  addEventListener("pageshow", (event) => event.persisted && reread());
  addEventListener("beforeunload", (event) => {
    if (marks.unsaved.size && exported !== String([...marks.unsaved])) event.preventDefault();
  });
  reread();
}
