// The studio's page. Each module draws one part of it, from the store.

import "./classes.js";
import "./detail.js";
import "./keys.js";
import "./status.js";
import { follow, reached } from "./api.js";
import { sentence, toast } from "./dom.js";
import { choose, onChange, state, ui } from "./store.js";

// The address keeps the page and the symbol, so that a reload comes back to them.
const [drawing, page, classId] = location.hash.slice(1).split("/").map(Number);
if (drawing && page) ui.place = [drawing, page];
ui.classId = classId || null;
onChange(() => {
  const hash = `#${[...(ui.place ?? []), ui.classId ?? ""].join("/")}`;
  if (state.revision && hash !== location.hash) history.replaceState(null, "", hash);
});

follow();
await reached(1);
for (const notice of state.notices) toast(sentence(notice), "error");
if (!state.classes.length) choose({ tool: "box" });
