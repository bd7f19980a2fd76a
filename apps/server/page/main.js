// The conversation, and what each of the user's actions does to it. A request that ends before any of
// the reply has come is undone: the earlier turns return, and so does the message, to its box.

import { adapters, refreshAdapters } from "./adapters.js";
import { modelName, streamReply } from "./client.js";
import { Composer, isComposing } from "./composer.js";
import { correct } from "./correction.js";
import { announce, clearNotice, showNotice } from "./notice.js";
import { scrollToEnd } from "./scroll.js";
import { askForKey, settings } from "./settings.js";
import { loadTurns, onSavedByAnotherTab, save } from "./storage.js";
import { Transcript } from "./transcript.js";

let turns = [];
let pending = null; // {controller, before, giveBack} while a reply is awaited

const composer = new Composer({ onSend: send, onStop: stop, onEditLast: editLast });
const transcript = new Transcript({ onEdit: editLast, onRegenerate: regenerate, onCorrect: correctTurn });

function send() {
  if (pending || composer.isEmpty) return;
  const { isEditing } = composer;
  const question = composer.take();
  if (isEditing) ask(turns.slice(0, -1), question, { giveBack: () => composer.edit(question), retry: send });
  else ask(turns, question, { giveBack: () => composer.giveBack(question), retry: send });
}

function regenerate() {
  if (pending || turns.length === 0) return;
  composer.focus();
  ask(turns.slice(0, -1), turns.at(-1).question, { retry: regenerate });
}

function editLast() {
  if (!pending && turns.length > 0) composer.edit(turns.at(-1).question);
}

// Later messages are answered as if the model had said the correction.
function correctTurn(at) {
  if (pending) return;
  const wrong = turns[at];
  correct(turns.slice(0, at + 1), (answer) => {
    const right = { question: wrong.question, answer, reasoning: "", finish: "corrected", stats: null };
    if (!pending) keep(turns.map((turn) => (turn === wrong ? right : turn)));
  });
}

function stop() {
  if (pending) end({ finish: "stopped" });
}

function newChat() {
  stop();
  const old = turns;
  composer.detachEdit();
  composer.focus();
  if (old.length === 0) return;
  keep([]);
  showNotice("plain", "The conversation was cleared.", { label: "Undo", run: () => keep([...old, ...turns]) });
}

async function ask(earlier, question, { giveBack, retry }) {
  const controller = new AbortController();
  const { signal } = controller;
  const maxTokens = Number(settings.max_tokens);
  const adapter = adapters.chosen;
  pending = { controller, before: turns, giveBack };
  turns = [...earlier, { question, answer: "", reasoning: "", finish: null, stats: null }];
  composer.busy = true;
  clearNotice();
  announce("Waiting for the reply.");
  transcript.show(turns);
  scrollToEnd();
  try {
    const { finish, stats, model } = await streamReply(turns, { ...settings, adapter }, signal, (piece) => {
      if (!signal.aborted) append(piece);
    });
    if (signal.aborted) return;
    const atLimit = finish === "length" && stats?.generated_tokens === maxTokens;
    end({ finish: atLimit ? "max_tokens" : finish, stats, adapter: adapter && model });
    // The server may have been started since the page was, or with another model.
    showModel().catch(() => {});
  } catch (error) {
    if (signal.aborted) return;
    const again = hasText(turns.at(-1)) ? regenerate : retry;
    end({ finish: "interrupted" });
    report(error, again);
  }
}

const hasText = (turn) => Boolean(turn.answer || turn.reasoning);

function append({ answer, reasoning }) {
  const last = turns.at(-1);
  turns = [...turns.slice(0, -1), { ...last, answer: last.answer + answer, reasoning: last.reasoning + reasoning }];
  if (!hasText(last)) save("turns", turns);
  transcript.showSoon(turns);
}

function end(outcome) {
  const { controller, before, giveBack } = pending;
  const last = { ...turns.at(-1), ...outcome };
  const cutShort = last.finish === "stopped" || last.finish === "interrupted";
  pending = null;
  if (cutShort) controller.abort();
  composer.busy = false;
  if (cutShort && !hasText(last)) {
    keep(before);
    giveBack?.();
  } else {
    keep([...turns.slice(0, -1), last]);
  }
  announce(cutShort ? "The reply has stopped." : `Reply: ${transcript.lastAnswerText}`);
}

function keep(newTurns) {
  turns = newTurns;
  transcript.show(turns);
  if (!save("turns", turns)) {
    showNotice("error", "The browser’s storage is full or turned off, so a reload will lose this conversation.");
  }
}

function report(error, retry) {
  if (error.status === 401) {
    askForKey(retry);
  } else if (error.code === "context_length_exceeded") {
    const text = `Too long for the model: ${error.message}`;
    showNotice("error", text, turns.length > 0 ? { label: "New chat", run: newChat } : null);
  } else {
    showNotice("error", error.message, { label: "Try again", run: retry });
  }
}

async function showModel() {
  const name = await modelName(settings);
  const label = document.getElementById("model");
  label.title = name;
  label.textContent = name.replace(/^.*\/(?=.)/, "");
  document.title = `${label.textContent} · Isotone`;
  await refreshAdapters();
}

function connect() {
  showModel().catch((error) => report(error, connect));
}

function load() {
  if (pending) return;
  turns = loadTurns();
  transcript.show(turns);
  if (turns.length === 0) composer.detachEdit();
}

document.getElementById("new-chat").addEventListener("click", newChat);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.repeat || isComposing(event) || document.querySelector("dialog[open]")) return;
  if (pending) stop();
  else composer.cancelEdit();
});
addEventListener("pagehide", stop);
// A phone may discard a hidden page without a word.
document.addEventListener("visibilitychange", () => {
  if (pending && hasText(turns.at(-1))) save("turns", turns);
});
onSavedByAnotherTab("turns", () => {
  composer.detachEdit();
  load();
});

load();
composer.focus();
connect();
