"""Fixtures for the comparisons with other implementations, which drive the built program."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT_SECONDS = 900


def optional_folder(variable: str, default: Path) -> Path:
    """The folder that `variable` names, which must exist, or else `default`, which may not."""
    if value := os.environ.get(variable):
        if not Path(value).is_dir():
            pytest.fail(f"{variable} is {value}, which is not a folder", pytrace=False)
        return Path(value).resolve()
    if not default.is_dir():
        pytest.skip(f"{default} is absent; set {variable}")
    return default


@pytest.fixture(scope="session")
def isotone_binary() -> Path:
    binary = Path(os.environ.get("ISOTONE_BINARY") or ROOT / "build" / "isotone")
    if not binary.is_file():
        pytest.fail(f"{binary} is missing; run `make build` or set ISOTONE_BINARY", pytrace=False)
    return binary.resolve()


@pytest.fixture(scope="session")
def isotone(isotone_binary: Path) -> Callable[..., bytes]:
    """isotone("tokenize", model, stdin=b"text") gives standard output, or fails the test."""

    def run(*arguments: object, stdin: bytes = b"") -> bytes:
        command = [str(isotone_binary), *map(str, arguments)]
        result = subprocess.run(command, input=stdin, capture_output=True, timeout=TIMEOUT_SECONDS)
        if result.returncode != 0:
            message = result.stderr.decode(errors="replace").strip()
            raise AssertionError(f"{message} (status {result.returncode} from {' '.join(command)[:300]})")
        return result.stdout

    return run


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder that holds wiki.test.raw and other data that is not ours to check in."""
    return optional_folder("ISOTONE_TEST_DATA", ROOT.parent / "shared" / "data")


@pytest.fixture(scope="session")
def llama_cpp_source() -> Path:
    """A llama.cpp source tree. Only its models/ folder, of vocabularies and templates, is promised."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return optional_folder("ISOTONE_LLAMA_CPP", cache / "isotone-dev" / "llama.cpp")
