// What is saved, what can be undone, and how far the search is.

import { counted, countText } from "./_web/shared.js";
import { post, report } from "./api.js";
import { counts, totalOf } from "./counts.js";
import { byId, setText } from "./dom.js";
import { travel } from "./marking.js";
import { classes, onChange, pageName, pages, state, ui } from "./store.js";

function drawHeader() {
  const name = state.project.split(/[/\\]/).at(-1);
  setText(byId("saved"), ui.unsaved ? "Saving…" : `Saved in ${name}`);
  byId("saved").title = state.project;
  document.title = `${name} · partwise studio`;
  for (const way of /** @type {const} */ (["undo", "redo"])) {
    const button = byId(way, "button");
    button.disabled = !state[way];
    button.title = state[way] ? `${button.textContent}: ${state[way]}` : "";
  }
}

function drawFooter() {
  const [{ all, byClass }, { activity, training, preparing, stopped }] = [counts(), state];
  const left = [...byClass.values()].reduce((sum, each) => sum + each.unfinished, 0);
  const failed = failedSearches();
  const isBusy = !stopped && left > failed;
  const [progress, stop] = [byId("progress", "progress"), byId("stop", "button")];
  progress.hidden = !preparing && !isBusy;
  const done = activity?.place && !activity.glance ? activity.done : 0;
  const isLearning = training && !activity;
  if (preparing || (isLearning && !training.done)) progress.removeAttribute("value");
  else if (isLearning) progress.value = training.done;
  else if (isBusy) progress.value = 1 - (left - done) / (pages.size * classes.size);
  stop.hidden = !left;
  setText(stop, isBusy ? "Stop" : stopped ? "Go on" : "Try again");
  stop.onclick = () => post("stopped", isBusy).catch(report);

  const toGo = `${countText(all.unfinished)} of ${counted(pages.size, "page")}`;
  const name = classes.get(activity?.class_id ?? -1)?.name;
  let text = `Searched ${counted(pages.size, "page")}: ${countText(totalOf(all))} counted.`;
  if (preparing) {
    text =
      "Preparing the search. The first time, compiling takes a minute or two; you can start boxing.";
  } else if (!classes.size || !pages.size) text = "Ready.";
  else if (left && stopped) text = `Stopped, with ${toGo} unfinished.`;
  else if (left && !isBusy) text = `${toGo} could not be searched. The list on the left says why.`;
  else if (activity?.place) {
    const where = activity.glance ? "the area in view" : pageName(activity.place);
    text = `Searching ${where} for ${name}. ${toGo} to go.`;
  } else if (isLearning) {
    const learner = classes.get(training.class_id)?.name ?? "";
    text = `Learning ${learner}, which may take minutes; you can go on. ${training.step || "Getting the network"}…`;
  } else if (left) text = name ? `Learning ${name}…` : "Searching…";
  const lost = state.drawings.find((each) => each.problem);
  setText(
    byId("status"),
    lost ? `${lost.name} has ${lost.changed ? "changed" : "moved"}. ${text}` : text,
  );
}

/** How many pairs of a class and a page are unfinished because they failed. */
function failedSearches() {
  const failed = new Set();
  for (const { class_id, version, place } of state.failures) {
    if (classes.get(class_id)?.version !== version) continue;
    for (const key of place ? [String(place)] : pages.keys()) {
      const page = pages.get(key);
      if (page && page.versions[class_id] !== version) failed.add(`${class_id} ${key}`);
    }
  }
  return failed.size;
}

onChange(drawHeader);
onChange(drawFooter);
byId("undo").onclick = () => travel("undo");
byId("redo").onclick = () => travel("redo");
