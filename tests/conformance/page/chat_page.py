"""Drives the chat page in a browser as a user would, and can script the server's side of a reply."""

import json
from typing import Any

from playwright.sync_api import Locator, Page, expect

# A route can only be fulfilled whole, so a reply that must pause comes from a stream in the page.
SCRIPT_NEXT_REPLY = """() => {
  const realFetch = window.fetch;
  window.fetch = async (address, options) => {
    if (!address.endsWith("completions")) return realFetch(address, options);
    window.fetch = realFetch;
    window.replySignal = options.signal;
    return new Response(new ReadableStream({ start: (stream) => (window.replyStream = stream) }));
  };
}"""

# A byte at a time, which splits every event and every character.
SEND_BYTES = """(text) => {
  for (const byte of new TextEncoder().encode(text)) window.replyStream.enqueue(Uint8Array.of(byte));
}"""


class ChatPage:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.box = page.get_by_role("textbox", name="Message")
        self.questions = page.locator(".question")
        self.answers = page.locator(".answer")
        self.notice = page.get_by_role("alert")
        self.settings = page.get_by_role("dialog", name="Settings")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def configure(self, values: dict[str, str]) -> None:
        self.button("Settings").click()
        for label, value in values.items():
            self.settings.get_by_label(label).fill(value)
        self.button("Done").click()

    def send(self, text: str) -> None:
        self.box.fill(text)
        self.box.press("Control+Enter")

    def wait_for_reply(self) -> None:
        expect(self.button("Stop")).to_be_hidden(timeout=60_000)

    def ask(self, text: str) -> Any:
        """Sends a message, waits for the request to end, and returns the request's body."""
        with self.page.expect_request("**/v1/chat/completions") as request:
            self.send(text)
        self.wait_for_reply()
        return request.value.post_data_json

    def ask_scripted(self, text: str) -> None:
        """Sends a message whose reply comes from `say` and `finish`."""
        self.page.evaluate(SCRIPT_NEXT_REPLY)
        self.send(text)

    def event(self, data: object) -> None:
        self.page.evaluate(SEND_BYTES, f"data: {json.dumps(data, ensure_ascii=False)}\n\n")

    def say(self, text: str, field: str = "content") -> None:
        self.event({"choices": [{"delta": {field: text}}]})

    def finish(self, reason: str = "stop", stats: dict[str, float] | None = None) -> None:
        self.event({"choices": [{"delta": {}, "finish_reason": reason}], "stats": stats})
        self.page.evaluate(SEND_BYTES, "data: [DONE]\n\n")
        self.wait_for_reply()

    def exchange(self, question: str, answer: str) -> None:
        self.ask_scripted(question)
        self.say(answer)
        self.finish()
