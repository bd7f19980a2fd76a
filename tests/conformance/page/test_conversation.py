"""Asking, stopping, editing and correcting, and what a failure leaves."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect
from serving import Server

TINY_MODEL = Path(__file__).resolve().parents[2] / "fixtures" / "llama"
SHORT_AND_GREEDY = {"Temperature": "0", "Max tokens": "8"}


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
