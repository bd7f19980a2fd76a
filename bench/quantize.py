#!/usr/bin/env python3
"""Compare `isotone quantize` with llama-quantize: time, peak memory, and KL divergence from the original.

    bench/quantize.py MODEL wiki.test.raw --peer PATH/llama-quantize

Both start from the BF16 file that Isotone writes of MODEL, and Isotone scores both results.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compare import BUILD, positive, program
from engines import BenchError, execute
from tables import Row, print_table

TYPES = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]


def compare(options: argparse.Namespace, folder: Path) -> Iterator[Row]:
    original, result = folder / "original.gguf", folder / "result.gguf"
    ours = [options.isotone, "quantize", "--overwrite", "--threads", options.threads]
    execute(*ours, options.model, "--type", "BF16", "--out", original)
    for kind in options.types:
        commands = {
            "Isotone": [*ours, original, "--type", kind, "--out", result],
            "llama.cpp": [options.peer, original, result, kind, options.threads],
        }
        row = {"Type": kind}
        for name, command in commands.items():
            run = execute(*command)
            scoring = [options.text, "--against", original, "--chunks", options.chunks, "--json"]
            score = json.loads(execute(options.isotone, "perplexity", result, *scoring).output)
            row |= {
                f"{name}, seconds": f"{run.seconds:.1f}",
                f"{name}, MB": f"{result.stat().st_size / 1e6:,.0f}",
                f"{name}, peak MiB": str(run.peak_bytes >> 20),
                f"{name}, KL": f"{score['kl_divergence']:.5f}",
            }
        yield row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("model")
    add("text", type=Path)
    add("--peer", type=program, required=True, help="a llama-quantize")
    add("--isotone", type=program, default=str(BUILD / "isotone"))
    add("--types", nargs="+", default=TYPES)
    add("--chunks", type=positive, default=4, help="of 512 tokens")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print_table(compare(options, Path(folder)))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"quantize.py: {error}")
