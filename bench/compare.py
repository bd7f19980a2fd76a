#!/usr/bin/env python3
"""Time Isotone and builds of llama.cpp in turn on each GGUF file, and print how they compare.

    bench/compare.py model.gguf --peer llama.cpp=PATH/llama-bench --peer ik=PATH/llama-bench \\
        --start-peer llama.cpp=PATH/llama-completion -- --set kernelPath=avx2

Arguments after -- go to Isotone. A machine's speed drifts, so every round runs every engine, and
the medians are compared. `make ceilings` builds the two programs of ours that this runs.
"""

import argparse
import json
import os
import struct
import sys
from dataclasses import asdict
from pathlib import Path

from engines import BenchError, Case, Isotone, Peer, Sample, bench_variants, execute, start_variants
from report import Entry, Limits, Row, cells, fastest, make_entry, make_row, median_limits
from tables import print_table
from workload import Workload, read_workload

BUILD = Path(__file__).resolve().parents[1] / "build"
CASES = ["prefill", "decode", "deep", "start"]


def program(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    if not path.is_file() or not os.access(path, os.X_OK):
        raise argparse.ArgumentTypeError(f"{path} is not a program; build it first")
    return path


def named_program(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    return name, program(path or name)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be at least 1")
    return int(text)


def parse_with_extra(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """The words after -- are left for Isotone, as `extra`."""
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    return parser.parse_args(words[:split], argparse.Namespace(extra=tuple(words[split + 1 :])))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("models", type=Path, nargs="+")
    for flag, meaning in [
        ("--peer", "a llama-bench"),
        ("--start-peer", "a llama-completion or llama-simple"),
    ]:
        add(flag, type=named_program, action="append", default=[], metavar="[NAME=]PATH", help=meaning)
    add("--cases", nargs="+", choices=CASES, default=CASES)
    for flags, default, meaning in [
        (["--threads"], len(os.sched_getaffinity(0)), "for every engine"),
        (["--rounds"], 3, "turns that each engine takes"),
        (["--deep-rounds"], 1, "the same for the deep case, whose prefill is slow"),
        (["-r", "--repeats"], 2, "timings in a turn; the deep case has one"),
        (["-p", "--prompt"], 512, "tokens to prefill"),
        (["-n", "--new"], 64, "tokens to decode"),
        (["-d", "--depth"], 8192, "tokens cached in the deep case"),
    ]:
        add(*flags, type=positive, default=default, metavar="N", help=f"{meaning} (default {default})")
    add("--limit-set", default="", choices=["avx2", "avx512", "neon"], help="whose rate limits prefill")
    add("--isotone", type=program, default=str(BUILD / "isotone"), metavar="PATH")
    add("--ceilings", type=program, default=str(BUILD / "ceilings"), metavar="PATH")
    add("--json", action="store_true", help="print every figure, as a line of JSON for each model")
    return parse_with_extra(parser)


class Comparison:
    def __init__(self, args: argparse.Namespace, model: Path) -> None:
        self.args = args
        self.model = model
        self.ours = Isotone(args.isotone, args.extra)
        self.peers = [variant for peer in args.peer for variant in bench_variants(*peer)]
        self.start_peers = [variant for peer in args.start_peer for variant in start_variants(*peer)]
        self.entries: dict[Case, list[Entry]] = {}
        self.limit_samples: list[Limits] = []

    def peers_for(self, case: Case) -> list[Peer]:
        if case.name == "start":
            return self.start_peers
        decode = next((done for done in self.entries if done.name == "decode"), None)
        if case.name != "deep" or decode is None:
            return self.peers
        # Packing does not touch attention, so the flags that won at decode win here too.
        entries = self.entries[decode]
        best = {e.engine: fastest(decode, [o for o in entries if o.engine == e.engine]) for e in entries}
        return [peer for peer in self.peers if " ".join(peer.flags) == best[peer.name].flags]

    def run(self, case: Case, rounds: int) -> None:
        engines: list[Isotone | Peer] = [self.ours, *self.peers_for(case)]
        samples: list[list[Sample]] = [[] for _ in engines]
        for round_index in range(rounds):
            if case.name != "start" or not self.limit_samples:
                measured = execute(self.args.ceilings, self.args.threads)
                self.limit_samples.append(Limits(**json.loads(measured.output)))
            # Each round starts with another engine, so that none always runs first.
            for turn in range(len(engines)):
                index = (round_index + turn) % len(engines)
                engine = engines[index]
                sample = engine.measure(self.model, case, self.args.threads)
                samples[index].append(sample)
                print(case.name, engine.name, *engine.flags, f"-> {sample.figure:.4g}", file=sys.stderr)
        self.entries[case] = [
            make_entry(engine.name, " ".join(engine.flags), taken)
            for engine, taken in zip(engines, samples, strict=True)
        ]


def workload_of(model: Path) -> Workload:
    try:
        return read_workload(model)
    except KeyError as error:
        raise BenchError(f"{model} lacks the setting {error}") from error
    except ValueError as error:
        raise BenchError(f"cannot read {model}: {error}") from error
    except (struct.error, OverflowError, MemoryError) as error:
        raise BenchError(f"{model} is truncated or damaged; download it again") from error


def compare(args: argparse.Namespace, model: Path, work: Workload) -> tuple[list[Row], Limits]:
    comparison = Comparison(args, model)
    # Untimed, to bring the file into the page cache.
    comparison.ours.measure(model, Case("start"), args.threads)
    for case, rounds in [
        (Case("prefill", prompt=args.prompt, repeats=args.repeats), args.rounds),
        (Case("decode", new=args.new, repeats=args.repeats), args.rounds),
        (Case("deep", new=args.new, depth=args.depth), args.deep_rounds),
        (Case("start"), args.rounds),
    ]:
        if case.name in args.cases:
            comparison.run(case, rounds)
    limits = median_limits(comparison.limit_samples)
    return [make_row(*item, work, limits, args.limit_set) for item in comparison.entries.items()], limits


def main() -> None:
    args = parse_arguments()
    works = {model: workload_of(model) for model in args.models}
    results = {model: compare(args, model, work) for model, work in works.items()}
    if args.json:
        for model, (rows, limits) in results.items():
            facts = {
                "version": 1,
                "model": model.name,
                "threads": args.threads,
                "workload": asdict(works[model]),
            }
            print(json.dumps({**facts, "limits": asdict(limits), "rows": [asdict(row) for row in rows]}))
        return
    all_rows = [(model, row) for model, (rows, _) in results.items() for row in rows]
    engines = list(dict.fromkeys(entry.engine for _, row in all_rows for entry in row.entries))
    print_table({"Model": model.stem} | cells(row, engines) for model, row in all_rows)
    print(f"\nLimits: {median_limits([limits for _, limits in results.values()])}.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as failure:
        sys.exit(f"compare.py: {failure}")
