// The settings dialog. Every value is the text of a field, and the fields say what is valid.

import { loadTexts, onSavedByAnotherTab, save } from "./storage.js";

const dialog = document.getElementById("settings");
const form = dialog.querySelector("form");
const keyRequest = document.getElementById("key-request");
const fields = [...form.elements].filter((field) => field.name);
let onNewKey = null;

export const settings = Object.fromEntries(fields.map((field) => [field.name, ""]));

// Opens the dialog at the key, and calls `retry` if it closes with a different one.
export function askForKey(retry) {
  keyRequest.textContent = settings.key ? "The server refused this API key." : "This server needs an API key.";
  onNewKey = retry;
  if (!dialog.open) open();
  form.elements.key.focus();
  form.elements.key.select();
}

function fill(values) {
  for (const field of fields) field.value = values[field.name];
}

function acceptValidFields() {
  for (const field of fields) {
    if (field.validity.valid) settings[field.name] = field.value;
  }
}

function load() {
  if (dialog.open) return;
  fill(loadTexts("settings", Object.keys(settings)));
  acceptValidFields();
}

function open() {
  fill(settings);
  dialog.showModal();
}

// Escape keeps the changes too, so that a long system prompt is not lost to one key.
function close() {
  const { key } = settings;
  const retry = onNewKey;
  acceptValidFields();
  save("settings", settings);
  keyRequest.textContent = "";
  onNewKey = null;
  dialog.close();
  if (settings.key !== key) retry?.();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  close();
});
dialog.addEventListener("cancel", close);
document.getElementById("open-settings").addEventListener("click", open);
document.getElementById("reset-settings").addEventListener("click", () => {
  for (const field of fields) {
    if (field.name !== "key") field.value = "";
  }
});
onSavedByAnotherTab("settings", load);
load();
