// Copies text, and shows beside the button whether that worked.

import { announce } from "./notice.js";

const SHOWN_MS = 1500;

export async function copy(text, button) {
  const result = (await write(text)) ? "Copied" : "Could not copy";
  announce(result);
  button.dataset.result = result;
  setTimeout(() => delete button.dataset.result, SHOWN_MS);
}

async function write(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // There is no navigator.clipboard over plain HTTP, which is how a phone reaches the server.
    const supply = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", supply);
    return copied;
  }
}
