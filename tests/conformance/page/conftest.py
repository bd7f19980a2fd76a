"""One server and one browser for all the tests of the page."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserContext, expect, sync_playwright
from serving import Server

from .chat_page import ChatPage

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="package")
def server(isotone_binary: Path) -> Iterator[Server]:
    with Server(isotone_binary, MODEL, "--context", "1024") as running:
        yield running


@pytest.fixture(scope="package")
def browser() -> Iterator[Browser]:
    executable = shutil.which("chromium")
    if not executable:
        pytest.fail("chromium is missing; run `scripts/install-packages browser`", pytrace=False)
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def open_page(browser: Browser, server: Server) -> Iterator[Callable[..., ChatPage]]:
    """Opens the page in a fresh profile. An exception, a breach of policy or a foreign request fails."""
    contexts: list[BrowserContext] = []
    faults: list[object] = []

    def open_at(url: str = server.url, **options: Any) -> ChatPage:
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on(
            "console",
            lambda line: faults.append(line.text) if "Content Security Policy" in line.text else None,
        )
        page.on(
            "request", lambda request: None if request.url.startswith(url) else faults.append(request.url)
        )
        page.goto(url)
        return ChatPage(page)

    yield open_at
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def chat(open_page: Callable[..., ChatPage]) -> ChatPage:
    return open_page()
