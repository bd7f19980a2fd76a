// The requests that the page makes. Addresses are relative, so a proxy may serve it under any path.

// `status` is the HTTP status, or 0 when there was none; `code` is that of OpenAI's error format.
export class ServerError extends Error {
  constructor(message, status = 0, code = null) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

export async function modelName(settings) {
  const response = await request("v1/models", settings, {});
  return String((await response.json()).data[0].id);
}

// A server without --adapters has none.
export async function listAdapters(settings) {
  return exchange("v1/adapters", settings).catch((error) => {
    if (error.status === 404) return { data: [], learning: false };
    throw error;
  });
}

export const describeAdapter = (name, settings) => exchange(adapterAddress(name), settings);

export const rollBack = (name, version, settings) => exchange(`${adapterAddress(name)}/rollback`, settings, { version });

export function addExample(name, turns, settings) {
  return exchange(`${adapterAddress(name)}/examples`, settings, { messages: messagesOf(turns, settings) });
}

// Calls onPiece({answer, reasoning}) as text arrives, and resolves to {finish, stats, model}.
export async function streamReply(turns, settings, signal, onPiece) {
  const body = JSON.stringify(chatRequest(turns, settings));
  const response = await request("v1/chat/completions", settings, { method: "POST", body, signal });
  let finish = null;
  let stats = null;
  let model = "";
  for await (const data of events(response.body)) {
    if (data === "[DONE]") break;
    const chunk = JSON.parse(data);
    if (chunk.error) throw new ServerError(chunk.error.message, 0, chunk.error.code);
    const choice = chunk.choices?.[0];
    const piece = { answer: choice?.delta?.content ?? "", reasoning: choice?.delta?.reasoning_content ?? "" };
    if (piece.answer || piece.reasoning) onPiece(piece);
    finish = choice?.finish_reason ?? finish;
    stats = chunk.stats ?? stats;
    model = chunk.model ?? model;
  }
  if (!finish) throw new ServerError("The connection to the server was lost.");
  return { finish, stats, model };
}

function messagesOf(turns, settings) {
  const messages = turns.flatMap((turn) => [
    { role: "user", content: wellFormed(turn.question) },
    { role: "assistant", content: wellFormed(turn.answer) },
  ]);
  if (settings.system.trim()) messages.unshift({ role: "system", content: wellFormed(settings.system) });
  return messages;
}

// The last turn is the one to answer. A setting that is empty is left to the server.
function chatRequest(turns, settings) {
  const messages = messagesOf(turns, settings).slice(0, -1);
  const body = { messages, stream: true, stream_options: { include_usage: true } };
  if (settings.adapter) body.model = settings.adapter;
  for (const name of ["temperature", "top_p", "max_tokens", "seed"]) {
    if (settings[name] !== "") body[name] = Number(settings[name]);
  }
  if (settings.reasoning) body.chat_template_kwargs = { enable_thinking: settings.reasoning === "on" };
  return body;
}

// Half of a surrogate pair, which a careless paste can leave, has no UTF-8 form.
function wellFormed(text) {
  return text.replace(/\p{Surrogate}/gu, "\uFFFD");
}

const adapterAddress = (name) => `v1/adapters/${encodeURIComponent(name)}`;

async function exchange(address, settings, body = null) {
  return (await request(address, settings, body ? { method: "POST", body: JSON.stringify(body) } : {})).json();
}

async function request(address, settings, options) {
  const headers = options.body ? { "Content-Type": "application/json" } : {};
  if (settings.key.trim()) headers.Authorization = `Bearer ${settings.key.trim()}`;
  const response = await fetch(address, { ...options, headers, cache: "no-store" }).catch(() => {
    throw new ServerError("The server cannot be reached. Is it still running?");
  });
  if (response.ok) return response;
  const error = (await response.json().catch(() => null))?.error;
  const message = error?.message ?? `The server answered with status ${response.status}.`;
  throw new ServerError(message, response.status, error?.code);
}

// The data of each server-sent event. A broken connection just ends them.
async function* events(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) return;
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) yield line.slice("data:".length).trim();
    }
  }
}
