"""A mock hub, and the program with a home of its own that points at it."""

import ssl
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from .checks import NEEDED, UNNEEDED, Result
from .mock_hub import REPOSITORY, MockHub


@pytest.fixture
def start_hub() -> Iterator[Callable[..., MockHub]]:
    started = []

    def start(tls: ssl.SSLContext | None = None) -> MockHub:
        started.append(MockHub(NEEDED | UNNEEDED, tls))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def hub(start_hub: Callable[..., MockHub]) -> MockHub:
    return start_hub()


@pytest.fixture
def cache(tmp_path: Path) -> Path:
    return tmp_path / ".cache" / "huggingface" / "hub"


@pytest.fixture
def folder(cache: Path) -> Path:
    return cache / "models--owner--model"


@pytest.fixture
def run(isotone_binary: Path, hub: MockHub, tmp_path: Path) -> Callable[..., Result]:
    """Runs a command with no settings but the mock's address, a new home and `variables`."""

    def run(
        name: str = REPOSITORY,
        *,
        command: str = "inspect",
        before: Callable[[], None] | None = None,
        **variables: Any,
    ) -> Result:
        environment = {"HOME": tmp_path, "HF_ENDPOINT": hub.url, **variables}
        options: dict[str, Any] = {
            "cwd": tmp_path,
            "input": "ab",
            "text": True,
            "capture_output": True,
            "timeout": 60,
        }
        return subprocess.run([isotone_binary, command, name], env=environment, preexec_fn=before, **options)

    return run
