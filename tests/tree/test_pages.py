"""The links and paths in the manual lead somewhere."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page: Path, link: str) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_has_its_target() -> None:
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page))]
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_every_path_is_in_the_tree() -> None:
    pattern = r"(?<![\w/.])(?:apps|bench|cmake|docs|families|include|python|scripts|src|tests)/[\w/.*-]*[\w*]"
    paths = [(page.name, path) for page in PAGES for path in re.findall(pattern, page.read_text())]
    assert [(page, path) for page, path in paths if "NAME" not in path and not any(ROOT.glob(path))] == []


def test_the_readme_lists_every_page() -> None:
    manual = PAGES[0].read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in manual] == []


def test_every_public_header_is_named() -> None:
    text = "".join(page.read_text() for page in PAGES)
    assert [
        header.name for header in ROOT.glob("include/isotone/*.h") if f"isotone/{header.name}" not in text
    ] == []


def test_every_chart_shows_its_table(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.syspath_prepend(ROOT / "bench")
    charts, tables = map(importlib.import_module, ["charts", "tables"])
    drawn = {f"{table.name}.svg": charts.draw(table) for table in tables.read_tables(tables.PAGE)}
    assert drawn == {chart.name: chart.read_text() for chart in charts.CHARTS.iterdir()}, (
        "run bench/charts.py"
    )
    assert sorted(re.findall(r"\]\(charts/(.*?)\)", tables.PAGE.read_text())) == sorted(drawn)
