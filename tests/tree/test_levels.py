"""Includes and links point down the table of levels in docs/architecture.md."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
FRONT_ENDS = ("apps/server", "apps/cli", "python")


def read_levels() -> dict[str, int]:
    levels = {}
    page = (ROOT / "docs/architecture.md").read_text()
    for level, cell in re.findall(r"^\| (\d+) \| (.*?) \|", page, re.MULTILINE):
        for stem, endings in re.findall(r"`([\w/]+)(?:\{(.*?)\})?`", cell):
            levels |= {stem + ending: int(level) for ending in endings.split(",")}
    return levels


LEVELS = read_levels()


def sources(folder: str) -> list[Path]:
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cpp", ".cuh", ".cu")]


def includes(source: Path) -> Iterator[Path]:
    for name in re.findall(r'^#include ["<](.*?)[">]', source.read_text(), re.MULTILINE):
        candidates = (base / name for base in (source.parent, ROOT / "src", ROOT / "apps", ROOT / "include"))
        yield from (path.resolve() for path in candidates if path.is_file())


def folder_of(path: Path) -> str:
    return next((folder for folder in LEVELS if path.is_relative_to(ROOT / folder)), "include")


def crossings() -> Iterator[tuple[str, Path, Path]]:
    for folder in LEVELS:
        for source in sources(folder):
            yield from (
                (folder, source, header) for header in includes(source) if folder_of(header) != folder
            )


def reaches_model(header: Path) -> bool:
    return header.name == "model.h" or any(map(reaches_model, includes(header)))


def test_the_table_lists_every_folder() -> None:
    built = {
        path.parent for top in ("src", "apps", "python") for path in (ROOT / top).rglob("CMakeLists.txt")
    }
    assert built == {ROOT / folder for folder in LEVELS}


def test_includes_point_down() -> None:
    wrong = [
        (source, header)
        for folder, source, header in crossings()
        if LEVELS.get(folder_of(header), -1) >= LEVELS[folder]
    ]
    assert wrong == []


def test_links_point_down() -> None:
    folders = {Path(folder).name: folder for folder in LEVELS}
    wrong = [
        (folder, name)
        for folder in LEVELS
        for name in re.findall(r"\bisotone_(\w+)", (ROOT / folder / "CMakeLists.txt").read_text())
        if folders.get(name, folder) != folder and LEVELS[folders[name]] >= LEVELS[folder]
    ]
    assert wrong == []


def test_public_headers_include_only_each_other() -> None:
    assert {folder_of(header) for source in sources("include") for header in includes(source)} == {"include"}


def test_nothing_under_the_engine_sees_a_model() -> None:
    wrong = [
        (source, header)
        for folder, source, header in crossings()
        if LEVELS[folder] < LEVELS["src/engine"] and folder_of(header) == "include" and reaches_model(header)
    ]
    assert wrong == []


def test_front_ends_reach_models_only_through_the_public_headers() -> None:
    used = {folder_of(header) for folder, _, header in crossings() if folder in FRONT_ENDS}
    assert used <= {"include", "src/base", "src/system", *FRONT_ENDS}
