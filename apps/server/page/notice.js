// What the page has to say: a notice above the message box, and words for screen readers alone.

import { draw, h, icon } from "./view.js";

const notice = document.getElementById("notice");
const announcer = document.getElementById("announcer");
let action = null;

// `kind` is "error" or "plain". `offer` is {label, run}, for a button.
export function showNotice(kind, text, offer = null) {
  action = offer?.run;
  draw(notice, [
    h("div", { class: kind }, [
      h("p", {}, [text]),
      offer && h("button", { type: "button", class: "offer" }, [offer.label]),
      h("button", { type: "button", "aria-label": "Dismiss" }, [icon("close")]),
    ]),
  ]);
}

export function clearNotice() {
  draw(notice, []);
}

export function announce(text) {
  announcer.textContent = text;
}

notice.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  document.getElementById("scroller").focus();
  clearNotice();
  if (button.matches(".offer")) action();
});
