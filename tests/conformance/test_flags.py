"""The manual and the program's help name the same commands and flags."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MANUAL = "".join(page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"


@pytest.fixture(scope="module")
def flags(isotone):
    commands = re.findall(
        r"^  (\w+) ",
        isotone("--help").decode().partition("Commands:")[2].partition("Example:")[0],
        re.MULTILINE,
    )
    assert "run" in commands
    return {
        name: set(re.findall(rf"^  ({FLAG})", isotone(name, "--help").decode(), re.MULTILINE))
        for name in commands
    }


def test_every_command_and_flag_is_in_the_manual(flags):
    assert [name for name in flags if f"isotone {name}" not in MANUAL] == []
    assert set.union(*flags.values()) - set(re.findall(FLAG, MANUAL)) == {"-h"}


def test_every_example_has_only_flags_of_its_command(flags):
    examples = re.findall(r"isotone (\w+) ([^`|#\n]*)", MANUAL.replace("\\\n", ""))
    used = {(name, flag) for name, words in examples if name in flags for flag in re.findall(FLAG, words)}
    assert len(used) > 20
    assert {(name, flag) for name, flag in used if flag not in flags[name]} == set()
