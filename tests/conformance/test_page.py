"""The chat page, in Chromium, against the real server."""

import json
import re
import shutil
from pathlib import Path

import pytest
from chat_page import ChatPage
from playwright.sync_api import expect, sync_playwright
from serving import Server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY_MODEL = Path(__file__).resolve().parents[1] / "fixtures" / "llama"
SHORT_AND_GREEDY = {"Temperature": "0", "Max tokens": "8"}
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


@pytest.fixture(scope="module")
def server(isotone_binary):
    with Server(isotone_binary, MODEL, "--context", "1024") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    if not executable:
        pytest.fail("chromium is missing; run `scripts/install-packages browser`", pytrace=False)
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser, server):
    """Opens the page in a fresh profile. An exception, a breach of policy or a foreign request fails."""
    contexts, faults = [], []

    def open_at(url=server.url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(url)
        return ChatPage(page)

    yield open_at
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def chat(open_page):
    return open_page()


def test_a_conversation_is_answered_from_the_cache_and_survives_a_reload(chat):
    expect(chat.page).to_have_title(re.compile("SmolLM2-135M-Instruct"))
    chat.configure({**SHORT_AND_GREEDY, "System prompt": "Be brief.", "Top-p": "0.5", "Seed": "0"})
    chat.ask("What is the capital of France?")
    expect(chat.answers).to_contain_text("Paris")
    first = chat.answers.inner_text()

    chat.box.fill("Tell me its whole history.")
    chat.page.reload()
    expect(chat.box).to_have_value("Tell me its whole history.")
    request = chat.ask(chat.box.input_value())
    assert [(message["role"], message["content"].strip()) for message in request["messages"]] == [
        ("system", "Be brief."),
        ("user", "What is the capital of France?"),
        ("assistant", first),
        ("user", "Tell me its whole history."),
    ]
    assert [request[name] for name in ("temperature", "top_p", "max_tokens", "seed")] == [0, 0.5, 8, 0]
    stats = r"[\d.]+ tokens/s 8 tokens first in [\d.]+ m?s [1-9]\d+ of \d+ prompt tokens cached"
    expect(chat.page.locator(".stats").last).to_have_text(re.compile(stats))
    expect(chat.page.locator(".remark").last).to_contain_text("Max tokens")


def test_escape_stops_a_real_reply_and_keeps_what_came(chat):
    chat.configure({"Temperature": "0"})
    with chat.page.expect_event("requestfailed"):
        chat.send("Write a very long story about a lighthouse.")
        expect(chat.answers).to_contain_text(re.compile(r"\w"))
        chat.page.keyboard.press("Escape")
    expect(chat.page.locator(".remark")).to_have_text("Stopped.")
    kept = chat.answers.inner_text()
    chat.page.reload()
    expect(chat.answers).to_have_text(kept)


def test_empty_settings_are_left_to_the_server_and_reasoning_can_be_turned_off(chat):
    chat.page.route("**/completions", lambda route: route.abort(), times=1)
    assert set(chat.ask("Hello")) == {"messages", "stream", "stream_options"}
    chat.button("Settings").click()
    chat.settings.get_by_label("Reasoning").select_option("Off")
    chat.settings.get_by_label("Max tokens").fill("2")
    chat.settings.get_by_label("Temperature").fill("-1")
    chat.button("Done").click()
    expect(chat.settings).to_be_visible()
    chat.page.keyboard.press("Escape")
    request = chat.ask("Hello")
    assert request["chat_template_kwargs"] == {"enable_thinking": False}
    assert "temperature" not in request
    expect(chat.page.locator(".stats")).to_be_visible()


def test_an_overflow_gives_the_message_back(chat):
    chat.exchange("Hello", "Hi")
    message = "word " * 2000
    chat.ask(message)
    expect(chat.notice).to_contain_text(re.compile("Too long for the model.*1,?024"))
    expect(chat.questions).to_have_text(["Hello"])
    chat.notice.get_by_role("button", name="New chat").click()
    expect(chat.questions).to_have_count(0)
    expect(chat.box).to_have_value(message)
    chat.button("Undo").click()
    expect(chat.answers).to_have_text(["Hi"])


def test_the_key_is_asked_for_and_a_server_that_has_gone_loses_nothing(open_page, isotone_binary):
    with Server(isotone_binary, TINY_MODEL, "--api-key", "sesame") as keyed:
        chat = open_page(keyed.url)
        key = chat.settings.get_by_label("API key")
        for complaint, attempt in [("needs an API key", "wrong"), ("refused this API key", " sesame ")]:
            expect(chat.settings).to_contain_text(complaint)
            expect(key).to_be_focused()
            key.fill(attempt)
            key.press("Enter")
        expect(chat.page).to_have_title(re.compile("llama"))
        chat.configure(SHORT_AND_GREEDY)
        chat.ask("Hello")
        expect(chat.page.locator(".stats")).to_be_visible()

    chat.ask("Anyone there?")
    expect(chat.notice).to_contain_text("cannot be reached")
    expect(chat.box).to_have_value("Anyone there?")
    chat.button("Regenerate").click()
    expect(chat.notice).to_contain_text("cannot be reached")
    expect(chat.page.locator(".stats")).to_have_count(1)


def test_a_reply_that_breaks_off_is_kept_and_can_be_tried_again(chat):
    chat.configure(SHORT_AND_GREEDY)
    chat.ask_scripted("What is the capital of France?")
    chat.say("Half 🙂")
    chat.page.evaluate("replyStream.close()")
    expect(chat.notice).to_contain_text("connection to the server was lost")
    expect(chat.answers).to_have_text("Half 🙂")
    chat.button("Try again").click()
    expect(chat.answers).to_contain_text("Paris")
    chat.wait_for_reply()

    chat.ask_scripted("Next")
    chat.box.fill("Typed meanwhile")
    chat.event({"error": {"message": "<b>out of memory</b>"}})
    expect(chat.notice).to_contain_text("<b>out of memory</b>")
    expect(chat.box).to_have_value("Next\n\nTyped meanwhile")


def test_a_stop_or_a_reload_before_any_reply_gives_the_message_back(chat):
    chat.ask_scripted("First")
    chat.button("Stop").click()
    assert chat.page.evaluate("replySignal.aborted")
    expect(chat.box).to_have_value("First")
    chat.ask_scripted("Second")
    chat.page.reload()
    expect(chat.box).to_have_value("Second")
    expect(chat.questions).to_have_count(0)


def test_editing_replaces_the_last_turn_and_keeps_the_draft(chat):
    chat.configure(SHORT_AND_GREEDY)
    chat.exchange("One", "1")
    chat.exchange("Two", "2")
    chat.box.press("ArrowUp")
    expect(chat.box).to_have_value("Two")
    chat.box.press("Escape")
    expect(chat.box).to_have_value("")

    chat.box.fill("A draft")
    chat.button("Edit message").click()
    chat.page.reload()
    request = chat.ask("Three")
    assert [message["content"] for message in request["messages"]] == ["One", "1", "Three"]
    expect(chat.questions).to_have_text(["One", "Three"])
    expect(chat.box).to_have_value("A draft")


def test_reasoning_is_folded_and_stays_as_the_reader_left_it(chat):
    chat.ask_scripted("Why?")
    chat.say("Let me **think**.", "reasoning_content")
    reasoning = chat.page.locator(".reasoning")
    expect(reasoning).to_have_text("Let me think.")
    expect(reasoning).to_be_hidden()
    chat.page.locator("summary").press("Enter")
    chat.say("Because.")
    stats = {"prompt_tokens": 1200, "cached_tokens": 1000, "generated_tokens": 11}
    chat.finish("length", {**stats, "first_token_ms": 1340, "decode_ms": 400})
    expect(reasoning).to_be_visible()
    expect(chat.page.get_by_role("status")).to_have_text("Reply: Because.")
    expect(chat.page.locator(".remark")).to_contain_text("context is full")
    expect(chat.page.locator(".stats")).to_have_text(
        "25.0 tokens/s 11 tokens first in 1.3 s 1,000 of 1,200 prompt tokens cached"
    )


def test_text_stays_text(chat):
    markup = "<img src=x onerror=alert(1)><script>alert(1)</script> &amp; [a](javascript:alert(1))"
    chat.exchange(
        markup + " **b**", f"{markup}\n\n![picture](https://example.invalid/a.png)\n\n```<i>\n</pre>"
    )
    expect(chat.questions).to_have_text(markup + " **b**")
    expect(chat.answers.locator("p").first).to_have_text(markup)
    expect(chat.page.locator("#transcript :is(img, script, i)")).to_have_count(0)
    expect(chat.answers.get_by_role("link")).to_have_text(["picture"])
    expect(chat.answers.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")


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


# Renders each [text, growing] into one element in turn, so that each is also a patch of the last.
RENDER = """async (cases) => {
  const [{ markdown }, { draw }] = await Promise.all([import("./markdown.js"), import("./view.js")]);
  const element = document.createElement("div");
  const outline = (node) => {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.matches(".code")) return `pre:${node.firstChild.textContent}{${node.lastChild.textContent}}`;
    const detail = node.href ?? (node.start > 1 ? node.start : node.dataset.align?.replace("start", ""));
    const inside = [...node.childNodes].map(outline).join("");
    const isWrapper = node.matches("div, thead, tbody");
    return isWrapper ? inside : `${node.localName}${detail ? `:${detail}` : ""}{${inside}}`;
  };
  return cases.map(([text, growing]) => (draw(element, markdown(text, growing)), outline(element)));
}"""

WHOLE = {
    "# A #\n###### B\n#tag": "h2{A}h6{B}p{#tag}",
    "A\n===\r\n\r\nb\r\n    c\n\n* * *": "h2{A}p{bbr{}    c}hr{}",
    "*a* __b__ ***c*** ~~d~~": "p{em{a} strong{b} em{strong{c}} del{d}}",
    "**a *b* c** *a**b**c* **Note:**d": "p{strong{a em{b} c} em{astrong{b}c} strong{Note:}d}",
    r"2*3*4 2**8**2 a_b_c \*d\* * e ~5 **f": "p{2*3*4 2**8**2 a_b_c *d* * e ~5 **f}",
    "`*a*` `` ` `` `b": "p{code{*a*} code{`} `b}",
    "3. a\n  - b\n    - c\n\n4. d\ne\n- f": "ol:3{li{p{a}ul{li{p{b}ul{li{p{c}}}}}}li{p{dbr{}e}}}ul{li{p{f}}}",
    "1. a\n   ```c\n   x\n\n    y\n   ```\nz": "ol{li{p{a}pre:c{x\n\n y}}}p{z}",
    "````md\n```\n````\n\n    x": "pre:md{```}pre:{x}",
    "> a\n> > - b": "blockquote{p{a}blockquote{ul{li{p{b}}}}}",
    "t\na|b\n:-:|-:\n`1\\|`|2|3": "p{t}table{tr{th:center{a}th:end{b}}tr{td:center{code{1|}}td:end{2 | 3}}}",
    '[*a*](http://a.b/c_(d) "t") <mailto:a@b.c>': "p{a:http://a.b/c_(d){em{a}} a:mailto:a@b.c{mailto:a@b.c}}",
    "(see http://a.b/c).": "p{(see a:http://a.b/c{http://a.b/c}).}",
    "[http://a.b](http://c.d)": "p{a:http://c.d/{http://a.b}}",
    "[a](data:text/html,b) [c](//d) e[0](f)": "p{[a](data:text/html,b) [c](//d) e[0](f)}",
}
GROWING = {
    "a **b": "p{a strong{b}}",
    "a **b*": "p{a strong{b}}",
    "a **": "p{a }",
    "a `b*": "p{a code{b*}}",
    "a [b](http://c": "p{a b}",
    "```py\nx\n``": "pre:py{x}",
    "a\n-": "p{a}",
    "1. *a\n2": "ol{li{p{em{a}}}}",
    "*a\n\nb": "p{*a}p{b}",
    "| a | b |\n|--": "table{tr{th{a}th{b}}}",
}


def test_markdown_whole_and_half_streamed(chat):
    for expected, growing in [(WHOLE, False), (GROWING, True)]:
        rendered = chat.page.evaluate(RENDER, [[text, growing] for text in expected])
        assert dict(zip(expected, rendered, strict=True)) == expected
    for text, expected in WHOLE.items():
        prefixes = [[text[:length], True] for length in range(len(text))]
        assert chat.page.evaluate(RENDER, [*prefixes, [text, False]])[-1] == expected


def test_hostile_markdown_nests_only_so_deep(chat):
    depth = """async ([opening, closing]) => {
      const { markdown } = await import("./markdown.js");
      const depthOf = (views) =>
        views.reduce((most, view) => Math.max(most, view.children ? 1 + depthOf(view.children) : 0), 0);
      return depthOf(markdown(opening.repeat(20000) + "a" + closing.repeat(20000)));
    }"""
    pairs = [
        (">", ""),
        ("- ", ""),
        ("> 1. ", ""),
        ("***a ", " a***"),
        ("*[a ", "](http://a.b)*"),
        ("[a](", ""),
    ]
    assert max(chat.page.evaluate(depth, list(pair)) for pair in pairs) <= 32


def test_a_correction_is_stored_and_its_version_is_shown_and_undone(isotone_binary, open_page, tmp_path):
    flags = ["--threads", 1, "--adapters", tmp_path, "--learn", "--general-rise", 100]
    with Server(isotone_binary, TINY_MODEL, *flags) as learner:
        chat = open_page(learner.url)
        chat.configure(SHORT_AND_GREEDY)
        assert "model" not in chat.ask("Hello")
        chat.button("Correct reply").click()
        chat.page.get_by_label("What it should have said").fill("<b>Ahoy</b>")
        chat.page.get_by_label("Adapter to teach").fill("llama")
        chat.button("Save").click()
        expect(chat.page.get_by_role("dialog")).to_contain_text("the model's name")
        chat.page.get_by_label("Adapter to teach").fill("pirate")
        chat.button("Save").click()
        expect(chat.notice).to_contain_text("19 more examples")
        expect(chat.answers).to_have_text("<b>Ahoy</b>")
        question, answer = json.loads((tmp_path / "pirate" / "examples.jsonl").read_text())["messages"]
        assert (question["content"], answer["content"]) == ("Hello", "<b>Ahoy</b>")

        chat.button("Versions").click()
        more = [{"messages": [question | {"content": str(number)}, answer]} for number in range(19)]
        learner.post("/v1/adapters/pirate/examples", examples=more)
        expect(chat.page.get_by_role("row", name="v1")).to_contain_text("Current")
        assert len(chat.page.locator("polyline").get_attribute("points").split()) == 20
        chat.button("Use version 0").click()
        expect(chat.page.get_by_role("row", name="v0")).to_contain_text("Current")
        chat.button("Close").click()
        chat.page.reload()
        expect(chat.page.get_by_role("combobox", name="Adapter")).to_have_value("pirate")
        assert chat.ask("Again")["model"] == "pirate"
        expect(chat.page.locator(".stats").last).to_contain_text("pirate@0")
