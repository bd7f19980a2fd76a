#!/usr/bin/env python3
"""Time decoding through the installed Python package, in turn with the command.

bench/python_cost.py model.gguf
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Callable
from statistics import median

import isotone
from compare import BUILD, positive, program
from engines import START_PROMPT, BenchError, execute
from tables import Row, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"))
    parser.add_argument("--new", type=positive, default=256, help="tokens in each reply")
    parser.add_argument("--rounds", type=positive, default=9)
    options = parser.parse_args()

    def command() -> float:
        flags = ["--raw", "-n", options.new, "--seed", 1, "--ignore-eos", "--draft", "none", "--json"]
        output = execute(options.isotone, "run", options.model, START_PROMPT, *flags).output
        return float(json.loads(output)["stats"]["decode_ms"])

    def package(manner: str) -> float:
        # A model of its own, as the command has: the first tokens pack the weights.
        model = isotone.Model(options.model, draft="none")
        asked: isotone.Options = {"max_tokens": options.new, "seed": 1, "ignore_eos": True}
        if manner == "complete":
            return float(model.complete(START_PROMPT, **asked).stats["decode_ms"])
        stream = model.stream_completion(START_PROMPT, **asked)

        async def read() -> list[str]:
            return [piece async for piece in stream]

        "".join(stream if manner == "for" else asyncio.run(read()))
        return float(stream.reply.stats["decode_ms"])

    ways: dict[str, Callable[[], float]] = {
        "isotone run": command,
        "complete": lambda: package("complete"),
        "for": lambda: package("for"),
        "async for": lambda: package("async for"),
    }
    rounds = [{name: way() for name, way in ways.items()} for _ in range(options.rounds)]

    def row(name: str) -> Row:
        each = median(one[name] for one in rounds) / (options.new - 1)
        added = median(one[name] / one["isotone run"] for one in rounds) - 1
        return {
            "Through": f"`{name}`",
            "Milliseconds a token": f"{each:.2f}",
            "Against the command": f"{added:+.1%}",
        }

    print_table(map(row, ways))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, isotone.Error) as error:
        sys.exit(f"python_cost.py: {error}")
