#!/usr/bin/env python3
"""Draw docs/charts from the benchmarks' tables in docs/performance.md.

A comment before a table names its chart, the columns that label each group of bars, the columns that
give the bars, and their unit:

    <!-- avx2: Model & Test; Isotone & llama.cpp; tokens a second; each row to its own scale -->
"""

from html import escape

from tables import PAGE, Table, number, read_tables

CHARTS = PAGE.parent / "charts"
COLOURS = ["#0b6bcb", "#e08a1e", "#7d8590", "#2f9e6e"]
WIDTH, MARGIN, BAR, GAP, LETTER = 760, 12, 13, 9, 6.6  # in pixels


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, series: int) -> str:
    size = f'width="{max(width, 1):.0f}" height="{BAR - 2}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{COLOURS[series]}"/>'


def draw(table: Table) -> str:
    labels, columns, unit, *scale = table.chart.split("; ")
    series = columns.split(" & ")
    groups = [
        (", ".join(row[title].replace("`", "") for title in labels.split(" & ") if row[title]), row)
        for row in table.rows
    ]
    left = 2 * MARGIN + LETTER * max(len(label) for label, _ in groups)
    room = WIDTH - left - 5 * MARGIN
    largest = max(number(row[title]) or 0 for row in table.rows for title in series)

    shapes = [text(MARGIN, MARGIN + 10, "; ".join([unit[0].upper() + unit[1:], *scale]))]
    x, y = float(MARGIN), MARGIN + 20.0
    for index, title in enumerate(series if len(series) > 1 else []):
        shapes += [bar(x, y, BAR - 2, index), text(x + BAR + 2, y + 10, title.replace("`", ""))]
        x += 3 * BAR + LETTER * len(title)
    y += 2 * BAR if len(series) > 1 else 0
    for label, row in groups:
        bars = [(i, value) for i, title in enumerate(series) if (value := number(row[title])) is not None]
        full = max((value for _, value in bars), default=0) if scale else largest
        shapes.append(text(left - MARGIN, y + BAR * len(bars) / 2 + 3, label, "end"))
        for index, value in bars:
            width = room * value / (full or 1)
            shapes += [
                bar(left, y, width, index),
                text(left + width + 5, y + 10, row[series[index]].split()[0].rstrip(",")),
            ]
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN - GAP:.0f}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="#ffffff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def main() -> None:
    charts = {f"{table.name}.svg": draw(table) for table in read_tables(PAGE)}
    CHARTS.mkdir(exist_ok=True)
    for stale in CHARTS.glob("*.svg"):
        stale.unlink()
    for name, chart in charts.items():
        (CHARTS / name).write_text(chart)


if __name__ == "__main__":
    main()
