// Shows the turns. A turn is {question, answer, reasoning, finish, stats, adapter}, and is replaced rather
// than changed. `finish` is null while the reply arrives.

import { copy } from "./clipboard.js";
import { markdown } from "./markdown.js";
import { keepingPlace } from "./scroll.js";
import { draw, h, icon } from "./view.js";

const MIN_PAUSE_MS = 40;
const REMARKS = new Map([
  ["stopped", "Stopped."],
  ["corrected", "Corrected by you."],
  ["interrupted", "The reply was interrupted."],
  ["max_tokens", "Cut off at the Max tokens setting. Raise it, then regenerate."],
  ["length", "Cut off: the model’s context is full, or the server’s token limit was reached."],
]);

const element = document.getElementById("transcript");

export class Transcript {
  #turns = [];
  #earlierViews = new WeakMap(); // turn -> view, so that only the last turn is parsed again
  #timer = null;
  #nextDrawTime = 0;

  constructor({ onEdit, onRegenerate, onCorrect }) {
    element.addEventListener("click", (event) => {
      const button = event.target.closest("button");
      const action = button?.dataset.action;
      const at = [...element.children].indexOf(button?.closest("article"));
      if (action === "correct") onCorrect(at);
      if (action === "edit") onEdit();
      if (action === "regenerate") onRegenerate();
      if (action === "copy-code") copy(button.closest(".code").querySelector("code").textContent, button);
      if (action === "copy") copy(this.#turns[at].answer, button);
    });
  }

  get lastAnswerText() {
    return element.lastElementChild?.querySelector(".answer").innerText ?? "";
  }

  show(turns) {
    const start = performance.now();
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#turns = turns;
    const views = turns.map((turn, at) => (at === turns.length - 1 ? turnView(turn, true) : this.#earlierView(turn)));
    keepingPlace(() => draw(element, views));
    const end = performance.now();
    this.#nextDrawTime = end + Math.max(MIN_PAUSE_MS, 9 * (end - start));
  }

  // Drawing gets at most a tenth of the time, since the model may be running on the same cores.
  showSoon(turns) {
    this.#turns = turns;
    this.#timer ??= setTimeout(() => this.show(this.#turns), this.#nextDrawTime - performance.now());
  }

  #earlierView(turn) {
    if (!this.#earlierViews.has(turn)) this.#earlierViews.set(turn, turnView(turn, false));
    return this.#earlierViews.get(turn);
  }
}

function turnView(turn, isLast) {
  const growing = turn.finish === null;
  const answer = markdown(turn.answer, growing);
  const remark = REMARKS.get(turn.finish) ?? (!growing && answer.length === 0 && "The reply was empty.");
  return h("article", {}, [
    h("div", { class: "asked" }, [
      h("h2", { class: "unseen" }, ["You"]),
      h("p", { class: "question", dir: "auto" }, [turn.question]),
      isLast && !growing && actionButton("edit", "Edit message"),
    ]),
    h("div", { class: "reply", "aria-busy": String(growing) }, [
      h("h2", { class: "unseen" }, ["Assistant"]),
      turn.reasoning.trim() && reasoningView(turn.reasoning, growing && !turn.answer),
      h("div", { class: "answer markdown" }, answer),
      remark && h("p", { class: "remark" }, [remark]),
      growing ? h("div", { class: "working" }) : footerView(turn, isLast),
    ]),
  ]);
}

function reasoningView(text, growing) {
  return h("details", {}, [
    h("summary", {}, [growing ? "Reasoning…" : "Reasoning"]),
    h("div", { class: "reasoning markdown" }, markdown(text, growing)),
  ]);
}

function footerView(turn, isLast) {
  return h("div", { class: "footer" }, [
    turn.answer && actionButton("copy", "Copy reply"),
    isLast && actionButton("regenerate", "Regenerate"),
    actionButton("correct", "Correct reply"),
    turn.stats && h("p", { class: "stats" }, statsTexts(turn).map((text) => h("span", {}, [`${text} `]))),
  ]);
}

function actionButton(action, label) {
  return h("button", { type: "button", "data-action": action, title: label, "aria-label": label }, [icon(action)]);
}

// decode_ms runs from the first token to the last, so it covers one token fewer than the reply.
function statsTexts({ stats, adapter }) {
  const { prompt_tokens, cached_tokens, generated_tokens, first_token_ms, decode_ms } = stats;
  const number = (value, digits = 0) =>
    value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
  return [
    generated_tokens > 1 && decode_ms > 0 && `${number((1000 * (generated_tokens - 1)) / decode_ms, 1)} tokens/s`,
    `${number(generated_tokens)} ${generated_tokens === 1 ? "token" : "tokens"}`,
    `first in ${first_token_ms < 1000 ? `${number(first_token_ms)} ms` : `${number(first_token_ms / 1000, 1)} s`}`,
    `${number(cached_tokens)} of ${number(prompt_tokens)} prompt tokens cached`,
    adapter,
  ].filter(Boolean);
}
