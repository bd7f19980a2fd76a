"""The clipboard, scrolling, the keyboard, small screens and storage."""

import json

import pytest
from playwright.sync_api import expect

from .chat_page import ChatPage

PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


@pytest.mark.parametrize("secure", [True, False])
def test_code_and_replies_are_copied_exactly(open_page, secure):
    chat = open_page(permissions=["clipboard-read", "clipboard-write"])
    code = 'all:\n\techo "<a>"  **'
    chat.exchange("Code?", f"```make\n{code}\n```")
    chat.page.evaluate("window.clipboard = navigator.clipboard")
    if not secure:
        chat.page.evaluate("delete Navigator.prototype.clipboard")
    for name, copied in [("Copy code", code), ("Copy reply", f"```make\n{code}\n```")]:
        chat.button(name).click()
        expect(chat.button(name)).to_have_attribute("data-result", "Copied")
        assert chat.page.evaluate("clipboard.readText()") == copied


def test_scrolling_and_selection_yield_to_the_reader(chat):
    to_end = "scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop"

    def add(word):
        chat.say(f"{word}\n\n" * 40)
        expect(chat.answers).to_contain_text(word)

    chat.ask_scripted("Go on")
    add("first")
    assert chat.page.evaluate(to_end) <= 1
    chat.page.evaluate("getSelection().selectAllChildren(document.querySelector('.answer p'))")
    chat.page.evaluate("scroller.scrollTop = 100")
    add("second")
    assert chat.page.evaluate("[scroller.scrollTop, String(getSelection()).trim()]") == [100, "first"]
    chat.button("Go to the end").click()
    add("third")
    assert chat.page.evaluate(to_end) <= 1


def test_the_keyboard_reaches_everything_and_enter_spares_an_input_method(chat):
    keyboard = chat.page.keyboard
    chat.exchange("Code?", "```\nx\n```")
    expect(chat.box).to_be_focused()
    focus = """(element = document.activeElement) =>
      [element.ariaLabel ?? element.textContent.trim(), getComputedStyle(element).outlineStyle]"""
    for name in ["Regenerate", "Copy reply", "x", "Copy code", "Edit message", "Conversation", "Settings"]:
        keyboard.press("Shift+Tab")
        assert chat.page.evaluate(f"({focus})()") == [name, "solid"]
    keyboard.press("Enter")
    expect(chat.settings.get_by_label("System prompt")).to_be_focused()
    keyboard.press("Escape")
    expect(chat.button("Settings")).to_be_focused()

    chat.box.fill("日本")
    chat.box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    chat.box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    keyboard.press("Shift+Enter")
    expect(chat.box).to_have_value("日本\n")
    keyboard.press("Enter")
    expect(chat.questions).to_have_text(["Code?", "日本"])


CONTRASTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 10 ? value / 3294 : ((value / 255 + 0.055) / 1.055) ** 2.4);
  const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const ground = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour.length === 3 ? colour : ground(element.parentElement);
  };
  const ratios = [...document.body.querySelectorAll("*")].map((element) => {
    const ratio = luminance(channels(getComputedStyle(element).color)) / luminance(ground(element));
    return Math.max(ratio, 1 / ratio);
  });
  return [Math.min(...ratios), luminance(ground(document.body))];
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_needs_no_sideways_scrolling_and_has_contrast(open_page, scheme):
    chat = open_page(color_scheme=scheme, **PHONE)
    wide = "w" * 200
    chat.exchange(wide, f"> {wide} `{wide}` https://a.invalid\n\n```{wide}\n{wide}\n```\n|{wide}|b|\n|-|-|")
    chat.ask_scripted("Again")
    chat.event({"error": {"message": wide}})
    expect(chat.notice).to_contain_text(wide)
    assert chat.page.evaluate("[document.body, scroller, dock].map((part) => part.scrollWidth)") == [320] * 3
    worst, ground = chat.page.evaluate(CONTRASTS)
    assert worst >= 4.5
    assert (ground < 0.5) == (scheme == "dark")
    chat.box.press("Enter")
    expect(chat.box).to_have_value("Again\n")


def test_damaged_or_full_storage_does_not_stop_the_page(chat):
    turns = [None, {"question": "Kept", "answer": 7, "stats": {"decode_ms": "x"}}, {"answer": "Orphan"}]
    settings = {"temperature": "99", "seed": [], "max_tokens": "2", "key": "clé", "reasoning": "maybe"}
    stored = {"turns": json.dumps(turns), "settings": json.dumps(settings), "draft": '{"text": "cut'}
    for name, value in stored.items():
        chat.page.evaluate(
            "([name, value]) => localStorage.setItem(`isotone.v1.${name}`, value)", [name, value]
        )
    chat.page.reload()
    expect(chat.questions).to_have_text(["Kept"])
    chat.page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    assert set(chat.ask("Hello")) == {"messages", "stream", "stream_options", "max_tokens"}
    expect(chat.page.locator(".stats")).to_be_visible()
    expect(chat.notice).to_contain_text("storage is full")


def test_two_tabs_share_one_conversation(chat, server):
    other = ChatPage(chat.page.context.new_page())
    other.page.goto(server.url)
    other.exchange("One", "1")
    expect(chat.answers).to_have_text(["1"])
    chat.exchange("Two", "2")
    expect(other.answers).to_have_text(["1", "2"])
