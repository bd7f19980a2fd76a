// The message box: its keys, its buttons, and the draft, which is saved as it is typed.

import { loadTexts, save } from "./storage.js";

const form = document.getElementById("composer");
const box = document.getElementById("message");
const sendButton = document.getElementById("send");
const stopButton = document.getElementById("stop");
const editingBar = document.getElementById("editing");
const touchScreen = matchMedia("(pointer: coarse)");

const joined = (first, second) => [first, second].filter((text) => text.trim()).join("\n\n");

export class Composer {
  #setAside = null; // the draft, while the box holds an edit of the last message

  constructor({ onSend, onStop, onEditLast }) {
    const draft = loadTexts("draft", ["text", "mode", "setAside"]);
    if (draft.mode === "edit") this.#setAside = draft.setAside;
    this.#show(draft.text);

    form.addEventListener("submit", (event) => {
      event.preventDefault();
      onSend();
    });
    stopButton.addEventListener("click", (event) => {
      // The second half of a double click on Send lands here.
      if (event.detail < 2) onStop();
    });
    document.getElementById("cancel-edit").addEventListener("click", () => {
      this.cancelEdit();
      this.focus();
    });
    box.addEventListener("input", () => this.#changed());
    box.addEventListener("keydown", (event) => {
      if (isComposing(event)) return;
      // A touch keyboard has no Shift+Enter, so there Enter adds a line.
      const plainEnterSends = !event.shiftKey && !event.altKey && !touchScreen.matches;
      if (event.key === "Enter" && (plainEnterSends || event.ctrlKey || event.metaKey)) onSend();
      else if (event.key === "ArrowUp" && !box.value) onEditLast();
      else return;
      event.preventDefault();
    });
    addEventListener("resize", fitToText);
  }

  get isEmpty() {
    return !box.value.trim();
  }

  get isEditing() {
    return this.#setAside !== null;
  }

  set busy(busy) {
    const hadFocus = [sendButton, stopButton].includes(document.activeElement);
    sendButton.hidden = busy;
    stopButton.hidden = !busy;
    if (hadFocus) this.focus();
  }

  // Not on a touch screen, where the keyboard would cover the reply.
  focus() {
    if (!touchScreen.matches) box.focus();
  }

  // Returns the text, and leaves in the box whatever an edit had set aside.
  take() {
    const text = box.value;
    const next = this.#setAside ?? "";
    this.#setAside = null;
    this.#show(next);
    return text;
  }

  // Puts back a message that got no reply, ahead of anything typed since.
  giveBack(text) {
    this.#show(joined(text, box.value));
  }

  edit(text) {
    if (!this.isEditing) {
      this.#setAside = box.value;
      this.#show(text);
    }
    box.focus();
  }

  cancelEdit() {
    if (this.isEditing) this.take();
  }

  // For when the message being edited is gone: the edit becomes an ordinary draft.
  detachEdit() {
    if (this.isEditing) this.giveBack(this.take());
  }

  #show(text) {
    box.value = text;
    editingBar.hidden = !this.isEditing;
    box.setAttribute("aria-describedby", this.isEditing ? "editing-label" : "keys");
    this.#changed();
  }

  #changed() {
    sendButton.setAttribute("aria-disabled", this.isEmpty);
    fitToText();
    save("draft", { text: box.value, mode: this.isEditing ? "edit" : "new", setAside: this.#setAside });
  }
}

// Whether the key belongs to an input method. Safari ends the composition first, and marks the key 229.
export function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}

// The form keeps its height while the box is measured, or the conversation above would scroll.
function fitToText() {
  form.style.minHeight = `${form.offsetHeight}px`;
  box.style.height = "0";
  box.style.height = `${box.scrollHeight}px`;
  form.style.minHeight = "";
}
