"""The Markdown tables that benchmarks print, and that the performance page holds."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"

Row = dict[str, str]  # by the column's title


def line(cells: Iterable[object]) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def print_table(rows: Iterable[Row]) -> None:
    """Prints each row as soon as it is there."""
    for index, row in enumerate(rows):
        if index == 0:
            print(line(row), "|---" * len(row) + "|", sep="\n")
        print(line(row.values()), flush=True)


def number(cell: str) -> float | None:
    """The figure that a cell starts with."""
    found = re.match(r"[+-]?\d[\d,]*(\.\d+)?", cell)
    return float(found[0].replace(",", "")) if found else None


def figure(value: float) -> str:
    """With three significant digits, or all the whole ones."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


@dataclass(frozen=True)
class Table:
    """One of the page's, named by the comment before it: <!-- name: what its chart shows -->"""

    name: str
    chart: str
    rows: list[Row]


def read_tables(page: Path) -> Iterator[Table]:
    for name, chart, text in re.findall(r"<!-- ([\w-]+): (.*) -->\n+((?:\|.*\n)+)", page.read_text()):
        titles, _, *body = ([cell.strip() for cell in row.split("|")[1:-1]] for row in text.splitlines())
        yield Table(name, chart, [dict(zip(titles, cells, strict=True)) for cells in body])
