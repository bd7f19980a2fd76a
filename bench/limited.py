#!/usr/bin/env python3
"""Time Isotone and llama.cpp in turn on a GGUF file that is larger than the memory they may use.

    bench/limited.py model.gguf --limit 4096 --peer PATH/llama-bench
    bench/limited.py model.gguf --limit 400 --peer PATH/llama-completion --text wiki.test.raw

Each run starts with none of the file cached, in a new control group of Linux, so this needs the right
to make one. Isotone is not told the limit, and llama.cpp maps the file. Without --text the tokens are
arbitrary, which suits only random weights. Arguments after -- go to Isotone.
"""

import argparse
import json
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from compare import BUILD, parse_with_extra, positive, program
from engines import BenchError, execute
from tables import Row, figure, print_table

GROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Speeds:
    prefill: float  # tokens a second
    decode: float


def own_group() -> Path:
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {controller: path.lstrip("/") for _, controller, path in lines}
    return GROUPS / "memory" / paths["memory"] if "memory" in paths else GROUPS / paths[""]


@contextmanager
def limited(parent: Path, limit: int) -> Iterator[tuple[object, ...]]:
    """Gives the words that run a command inside a new group, with no swap."""
    group = parent / f"isotone-bench-{os.getpid()}"
    group.mkdir()
    try:
        is_v1 = (group / "memory.limit_in_bytes").exists()
        (group / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text(str(limit))
        swap = group / ("memory.swappiness" if is_v1 else "memory.swap.max")
        if swap.exists():
            swap.write_text("0")
        yield ("sh", "-c", 'echo $$ > "$0" && exec "$@" 2>&1', group / "cgroup.procs")
    finally:
        group.rmdir()


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_isotone(start: tuple[object, ...], options: argparse.Namespace, prompt: str | None) -> Speeds:
    words: tuple[object, ...] = ("bench", options.model, "-p", options.prompt_tokens, "-r", 1)
    if prompt is not None:
        sampling = ("--temperature", 0.8, "--seed", 1, "--ignore-eos", "--draft", "none")
        words = ("run", options.model, prompt, "--raw", "--context", options.context, *sampling)
    shared = ("-n", options.new_tokens, "--threads", options.threads, "--json", *options.extra)
    output = execute(*start, options.isotone, *words, *shared).output
    result = json.loads(next(line for line in output.splitlines() if line.startswith("{")))
    if prompt is None:
        return Speeds(result["prefill_tokens_per_second"], result["decode_tokens_per_second"])
    stats = result["stats"]
    return Speeds(
        1000 * stats["prompt_tokens"] / stats["prefill_ms"],
        1000 * (stats["generated_tokens"] - 1) / stats["decode_ms"],
    )


def time_peer(start: tuple[object, ...], options: argparse.Namespace, prompt: str | None) -> Speeds:
    # Packing would copy the weights out of the map, into memory that it does not have.
    words: tuple[object, ...] = ("-p", options.prompt_tokens, "-r", 1, "--repack", 0, "-o", "json")
    pattern = r'"avg_ts":\s*([0-9.eE+]+)'
    if prompt is not None:
        sampling = ("--temp", 0.8, "--seed", 1, "--ignore-eos", "-no-cnv", "--no-display-prompt")
        words = ("-p", prompt, "-c", options.context, "--no-repack", "-fit", "off", *sampling)
        pattern = r"eval time.*?([0-9.]+) tokens per second"
    shared = ("-n", options.new_tokens, "-t", options.threads, "-fa", 1, "--no-warmup")
    rates = re.findall(pattern, execute(*start, options.peer, "-m", options.model, *words, *shared).output)
    if len(rates) != 2:
        raise BenchError(
            f"{options.peer} gave {len(rates)} figures, not 2; see --help for which program to name"
        )
    return Speeds(*map(float, rates))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("model", type=Path)
    add("--limit", type=positive, required=True, help="in MiB")
    add("--peer", type=program, help="a llama-bench, or with --text a llama-completion")
    add("--text", type=Path, help="the prompt is its start, at about four characters a token")
    add("--isotone", type=program, default=str(BUILD / "isotone"))
    add("--group", type=Path, help="the control group to make one in; by default this process's")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--rounds", type=positive, default=3)
    add("-p", "--prompt-tokens", type=positive, default=512)
    add("-n", "--new-tokens", type=positive, default=64)
    options = parse_with_extra(parser)
    options.context = 2 * options.prompt_tokens + options.new_tokens
    return options


def main() -> None:
    options = parse_arguments()
    text = options.text.read_text(encoding="utf-8-sig") if options.text else None
    prompt = text and text[: 4 * options.prompt_tokens].strip()
    engines = {"Isotone": time_isotone} | ({"llama.cpp": time_peer} if options.peer else {})
    samples: dict[str, list[Speeds]] = {name: [] for name in engines}
    for _ in range(options.rounds):
        for name, measure in engines.items():
            evict(options.model)
            blocks = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
            with limited(options.group or own_group(), options.limit << 20) as start:
                speeds = measure(start, options, prompt)
            gigabytes = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - blocks) * 512 / 1e9
            print(
                f"{name}: {speeds.prefill:.2f}, {speeds.decode:.2f}; read {gigabytes:.1f} GB", file=sys.stderr
            )
            samples[name].append(speeds)

    def row(phase: str) -> Row:
        rates = {name: median(getattr(one, phase) for one in all) for name, all in samples.items()}
        cells = {"Model": options.model.stem, "Limit, MiB": f"{options.limit:,}", "Test": phase.capitalize()}
        ratio = {"Ratio": f"{rates['Isotone'] / rates['llama.cpp']:.2f}x"} if options.peer else {}
        return cells | {name: figure(rate) for name, rate in rates.items()} | ratio

    print_table(map(row, ("prefill", "decode")))


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"limited.py: {error}")
