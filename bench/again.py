#!/usr/bin/env python3
"""Time a table of docs/performance.md again, and print it with the new figures.

    bench/again.py h100 FOLDER --bandwidth 3070 --peak 800000

It suits the tables that give each row's `isotone bench` flags. FOLDER holds MODEL.gguf for each model.
A peer's column is kept as it is. Arguments after -- go to Isotone.
"""

import argparse
import json
import shlex
import sys
from pathlib import Path

from compare import BUILD, parse_with_extra, program
from engines import BenchError, execute
from tables import PAGE, Row, figure, number, print_table, read_tables

FLAGS = "`isotone bench` flags"


def time_row(row: Row, options: argparse.Namespace) -> Row:
    flags = [*shlex.split(row[FLAGS].strip("`")), *options.extra]
    model = options.folder / f"{row['Model']}.gguf"
    found = json.loads(execute(options.isotone, "bench", model, *flags, "--json").output)
    phase = "prefill" if found["prompt_tokens"] else "decode"
    rate = found[f"{phase}_tokens_per_second"]
    work, limit = ("operations", options.peak) if phase == "prefill" else ("bytes", options.bandwidth)
    peer = number(row.get("llama.cpp", ""))
    cells = {
        "Isotone": figure(rate),
        "Ratio": f"{rate / peer:.2f}x" if peer else "",
        "Share of limit": f"{rate * found[f'{phase}_{work}_per_token'] / 1e9 / limit:.0%}" if limit else "",
    }
    return {title: cells.get(title, cell) for title, cell in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", help="the name in the comment before it")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--page", type=Path, default=PAGE)
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"))
    parser.add_argument("--bandwidth", type=float, help="in GB/s: the limit of decoding")
    parser.add_argument("--peak", type=float, help="in Gop/s: the limit of prefill")
    options = parse_with_extra(parser)
    tables = {table.name: table.rows for table in read_tables(options.page) if FLAGS in table.rows[0]}
    if options.table not in tables:
        raise BenchError(f"there is no table {options.table}; choose from: {', '.join(tables)}")
    print_table(time_row(row, options) for row in tables[options.table])


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"again.py: {error}")
