// The list of drawings and their pages, and the regions of the page that is shown.

import { element } from "./_web/shared.js";
import { act } from "./api.js";
import { counts, totalText } from "./counts.js";
import { byId, rebuild, sentence, setText, toast } from "./dom.js";
import { choose, classes, onChange, places, regionsHere, state, ui } from "./store.js";

let scrolledTo = "";

/** @param {number} by */
export function turnPage(by) {
  const all = places();
  const place = all[all.findIndex((each) => String(each) === String(ui.place)) + by];
  if (place) choose({ place });
}

function drawPages() {
  const causes = new Map(
    state.failures
      .filter((each) => each.place && classes.get(each.class_id)?.version === each.version)
      .map((each) => [String(each.place), each.cause]),
  );
  rebuild(byId("pages"), [state.drawings, [...causes]], () => [
    !state.drawings.length && element("p", { className: "faint" }, "No drawing is open."),
    ...state.drawings.map((drawing) => listOf(drawing, causes)),
  ]);
  setText(byId("pages-of"), classes.size > 1 ? (classes.get(ui.classId ?? -1)?.name ?? "") : "");
  for (const [key, { all, byClass }] of counts().byPage) {
    const [button, tally] = [byId(`page-${key}`), byClass.get(ui.classId ?? -1) ?? all];
    const [, count] = button.children;
    button.ariaCurrent = String(key === String(ui.place));
    count.classList.toggle("unfinished", tally.unfinished > 0);
    setText(count, classes.size ? totalText(tally) : "");
  }
  if (scrolledTo !== String(ui.place)) {
    byId(`page-${ui.place}`)?.scrollIntoView({ block: "nearest" });
  }
  scrolledTo = String(ui.place);
}

/**
 * @param {Drawing} drawing
 * @param {Map<string, string>} causes Why a page could not be searched.
 */
function listOf({ id, name, pages, problem }, causes) {
  const close = async () => {
    if (await act("Remove", { id })) toast(`Closed ${name}. Its marks are kept.`);
  };
  const title = `Close ${name}, and leave it out of the totals`;
  const list = element(
    "div",
    {},
    element(
      "div",
      { className: "line file" },
      element("span", { className: "clipped", title: name }, name),
      element("button", { className: "quiet", title, onclick: close }, "Close"),
    ),
    problem && element("p", { className: "notice" }, sentence(problem)),
  );
  for (let page = 1; page <= pages; page++) {
    const onclick = () => choose({ place: [id, page] });
    list.append(
      element(
        "button",
        { id: `page-${id},${page}`, className: "item", onclick },
        element("span", { className: "clipped" }, `Page ${page}`),
        element("span", { className: "count" }),
      ),
    );
    const cause = !problem && causes.get(`${id},${page}`);
    if (cause) list.append(element("p", { className: "notice" }, sentence(cause)));
  }
  return list;
}

function drawRegions() {
  const regions = regionsHere();
  byId("regions-section").hidden = !regions.length;
  rebuild(byId("regions"), regions, () =>
    regions.map(({ id, included, page }) =>
      element(
        "div",
        { className: "line region" },
        `${included ? "Counted" : "Left out"}${page === null ? ", on every page" : ""}`,
        element("button", { className: "quiet", onclick: () => act("Remove", { id }) }, "Delete"),
      ),
    ),
  );
}

onChange(drawPages);
onChange(drawRegions);
