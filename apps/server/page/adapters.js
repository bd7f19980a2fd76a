// The header's choice of adapter, which is hidden unless the server keeps any.

import { listAdapters } from "./client.js";
import { settings } from "./settings.js";
import { loadTexts, onSavedByAnotherTab, save } from "./storage.js";
import { draw, h } from "./view.js";

const picker = document.getElementById("adapter");
const historyButton = document.getElementById("open-history");
let known = [];

// `chosen` is empty for the bare model.
export const adapters = { chosen: loadTexts("adapter", ["name"]).name, learning: false };

export const learnedNames = () => known.filter((adapter) => adapter.state !== "plain").map(({ id }) => id);

export function choose(name) {
  adapters.chosen = name;
  save("adapter", { name });
  show();
}

export async function refreshAdapters() {
  const { data, learning } = await listAdapters(settings);
  known = data;
  adapters.learning = learning;
  document.body.classList.toggle("learning", learning);
  show();
}

// One that has gone stays chosen, so that no reply comes from another model unnoticed.
function show() {
  const labels = new Map([["", "No adapter"]]);
  for (const { id, version } of known) labels.set(id, version === undefined ? id : `${id} · v${version}`);
  if (!labels.has(adapters.chosen)) labels.set(adapters.chosen, `${adapters.chosen} (missing)`);
  draw(picker, [...labels].map(([value, label]) => h("option", { value }, [label])));
  picker.value = adapters.chosen;
  picker.hidden = labels.size === 1;
  historyButton.hidden = !learnedNames().includes(adapters.chosen);
}

picker.addEventListener("change", () => choose(picker.value));
addEventListener("focus", () => refreshAdapters().catch(() => {}));
onSavedByAnotherTab("adapter", () => {
  adapters.chosen = loadTexts("adapter", ["name"]).name;
  show();
});
