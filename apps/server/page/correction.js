// The dialog in which a reply is corrected, and so becomes an example.

import { adapters, choose, learnedNames, refreshAdapters } from "./adapters.js";
import { addExample } from "./client.js";
import { openHistory } from "./history.js";
import { showNotice } from "./notice.js";
import { settings } from "./settings.js";
import { draw, h } from "./view.js";

const dialog = document.getElementById("correction");
const form = dialog.querySelector("form");
const problem = dialog.querySelector(".problem");
const { answer, adapter, earlier, store } = form.elements;
let subject = null; // {turns, onStored}

// The last of `turns` is the one to correct. onStored(answer) is called once the server has it.
export function correct(turns, onStored) {
  // Escape must not cost what was typed.
  if (subject?.turns.at(-1) !== turns.at(-1)) answer.value = turns.at(-1).answer;
  subject = { turns, onStored };
  const names = learnedNames();
  adapter.value = names.includes(adapters.chosen) ? adapters.chosen : "corrections";
  draw(document.getElementById("learned-names"), names.map((value) => h("option", { value })));
  document.getElementById("corrected-question").textContent = turns.at(-1).question;
  earlier.checked = false;
  earlier.closest("label").hidden = turns.length === 1;
  problem.textContent = "";
  dialog.showModal();
  answer.focus();
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const { turns, onStored } = subject;
  const last = { ...turns.at(-1), answer: answer.value };
  store.disabled = true;
  try {
    const stored = await addExample(adapter.value, [...(earlier.checked ? turns.slice(0, -1) : []), last], settings);
    dialog.close();
    showNotice("plain", `Saved to ${stored.id}. ${stored.status}`, { label: "Show", run: openHistory });
    onStored(last.answer);
    await refreshAdapters();
    choose(stored.id);
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    store.disabled = false;
  }
});
document.getElementById("cancel-correction").addEventListener("click", () => dialog.close());
