// What survives a reload. The version is in each key, so pages of different ages leave each other's
// data alone. Whatever is read may be damaged: the sound parts are kept.

const PREFIX = "isotone.v1.";
const STATS = ["prompt_tokens", "cached_tokens", "generated_tokens", "first_token_ms", "decode_ms"];

const text = (value) => (typeof value === "string" ? value : "");

function read(name) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + name));
  } catch {
    return null;
  }
}

// False if the browser's storage is full or forbidden.
export function save(name, value) {
  try {
    localStorage.setItem(PREFIX + name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export function onSavedByAnotherTab(name, listener) {
  addEventListener("storage", (event) => {
    if (event.key === PREFIX + name) listener();
  });
}

// An object with a string for each of the fields.
export function loadTexts(name, fields) {
  const saved = read(name);
  return Object.fromEntries(fields.map((field) => [field, text(saved?.[field])]));
}

export function loadTurns() {
  const saved = read("turns");
  return (Array.isArray(saved) ? saved : [])
    .filter((turn) => text(turn?.question))
    .map((turn) => ({
      question: turn.question,
      answer: text(turn.answer),
      reasoning: text(turn.reasoning),
      adapter: text(turn.adapter),
      finish: text(turn.finish) || "interrupted",
      stats: STATS.every((name) => Number.isFinite(turn.stats?.[name])) ? turn.stats : null,
    }));
}
