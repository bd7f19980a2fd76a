#!/usr/bin/env python3
"""Time Isotone's server, and builds of llama-server in turn, on one GGUF file.

    bench/serve.py model.gguf --peer llama.cpp=PATH/llama-server -- --device cpu

Arguments after -- go to Isotone. Prompts are random token ids, so random weights will do. The cases:

    throughput   new tokens a second, with --clients streams at once
    first-token  its time for a long prompt: cold, cached, and from --cache-dir after a restart
    memory       resident memory over many requests
"""

import argparse
import os
import random
import shlex
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from compare import BUILD, named_program, parse_with_extra, positive, program
from engines import BenchError
from servers import Completion, Server, serve
from tables import print_table

Table = list[list[str]]
VARIANTS: list[dict[str, object]] = [{}, {"logprobs": 2}, {"n": 2}, {"stop": "end"}]


def prompt_of(seed: object, tokens: int, options: argparse.Namespace) -> list[int]:
    return random.Random(str(seed)).choices(range(3, options.vocabulary), k=tokens)


def isotone(options: argparse.Namespace, context: int) -> list[object]:
    sizes = ["--threads", options.threads, "--context", context]
    return [options.isotone, "serve", options.model, *sizes, *options.extra]


def rates(replies: list[Completion]) -> tuple[float, float]:
    """Tokens a second from the first request to the last reply, and while every stream is decoding."""
    seconds = max(reply.end for reply in replies) - min(reply.start for reply in replies)
    first = max(reply.pieces[0] if reply.pieces else reply.end for reply in replies)
    last = min(reply.end for reply in replies)
    together = sum(first < at <= last for reply in replies for at in reply.pieces)
    return sum(reply.new_tokens for reply in replies) / seconds, together / max(last - first, 1e-9)


def time_clients(server: Server, options: argparse.Namespace, turn: int) -> tuple[float, float]:
    def client(index: int) -> Completion:
        return server.complete(prompt_of((turn, index), options.prompt, options), options.new)

    server.complete(prompt_of("warm", 16, options), 8)
    with ThreadPoolExecutor(options.clients) as pool:
        replies = list(pool.map(client, range(options.clients)))
    if any(reply.new_tokens != options.new for reply in replies):
        raise BenchError(f"a reply did not have {options.new} tokens")
    return rates(replies)


def throughput(options: argparse.Namespace) -> Table:
    # llama-server rounds each slot's share of the context down to a multiple of 256.
    context = options.clients * ((options.prompt + options.new) // 256 + 1) * 256
    commands = {"Isotone": [*isotone(options, context), "--parallel", max(options.clients, 64)]}
    for name, binary in options.peer:
        sizes = ["-t", options.threads, "-c", context, "-np", options.clients]
        for flags in options.peer_flags or ["-fa on"]:
            commands[f"{name} {flags}"] = [binary, "-m", options.model, *sizes, *shlex.split(flags)]
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for turn in range(options.rounds):
        for name, command in commands.items():
            with serve(*command) as server:
                samples[name].append(time_clients(server, options, turn))
            print(f"{name}: {samples[name][-1][0]:.1f} tokens a second", file=sys.stderr)
    medians = {name: [median(column) for column in zip(*rows, strict=True)] for name, rows in samples.items()}
    title = f"{options.clients} clients, {options.prompt} + {options.new} tokens"
    table = [[title, "New tokens a second", "While all decode", "Isotone's ratios"]]
    for name, own in medians.items():
        ratios = (
            f"{ours / theirs:.2f}" if theirs else "-"
            for ours, theirs in zip(medians["Isotone"], own, strict=True)
        )
        table.append([name, *(f"{rate:,.1f}" for rate in own), " / ".join(ratios)])
    return table


def first_token(options: argparse.Namespace) -> Table:
    samples: dict[str, list[Completion]] = {"Cold": [], "Cached": [], "After a restart": []}
    for turn in range(options.rounds):
        prefix = prompt_of(turn, options.cached, options)
        with tempfile.TemporaryDirectory() as folder:
            for cases in [["Cold", "Cached"], ["After a restart"]]:
                with serve(*isotone(options, 2 * options.cached), "--cache-dir", folder) as server:
                    for case in cases:
                        samples[case].append(
                            server.complete(prefix + prompt_of(case, options.tail, options), 1)
                        )
    times = {case: median(reply.end - reply.start for reply in replies) for case, replies in samples.items()}
    table = [
        [f"{options.cached:,} + {options.tail} tokens", "First token, ms", "Cached tokens", "Times sooner"]
    ]
    for case, seconds in times.items():
        cached = min(reply.cached_tokens for reply in samples[case])
        table.append([case, f"{1000 * seconds:,.1f}", f"{cached:,}", f"{times['Cold'] / seconds:.1f}"])
    return table


def memory(options: argparse.Namespace) -> Table:
    def request(index: int) -> None:
        draw = random.Random(index)
        prompt = prompt_of(draw.randrange(20), 64, options) + prompt_of(index, draw.randint(1, 16), options)
        fields = draw.choice(VARIANTS)
        server.complete(prompt, draw.randint(1, 4), **fields)

    table = [["Requests", "Resident MB"]]
    with serve(*isotone(options, 4096)) as server, ThreadPoolExecutor(options.clients) as pool:
        marks = [options.requests * tenth // 10 for tenth in range(11)]
        for first, end in zip(marks, marks[1:], strict=False):
            list(pool.map(request, range(first, end)))
            table.append([f"{end:,}", f"{server.resident_bytes() / 1e6:,.1f}"])
    return table


CASES: dict[str, Callable[[argparse.Namespace], Table]] = {
    "throughput": throughput,
    "first-token": first_token,
    "memory": memory,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"), metavar="PATH")
    parser.add_argument("--peer", type=named_program, action="append", default=[], metavar="[NAME=]PATH")
    parser.add_argument(
        "--peer-flags", action="append", help="each set is timed (default: -fa on); write it with ="
    )
    counts = {
        "threads": (len(os.sched_getaffinity(0)), "for every server"),
        "rounds": (3, "of which the median counts"),
        "clients": (8, "requests at once"),
        "prompt": (128, "tokens that each client sends"),
        "new": (128, "tokens that each client gets"),
        "cached": (4000, "tokens of the long prompt"),
        "tail": (16, "tokens after it, which differ each time"),
        "requests": (5000, "for the memory case"),
        "vocabulary": (10000, "ids stay below this"),
    }
    for name, (default, meaning) in counts.items():
        parser.add_argument(
            f"--{name}", type=positive, default=default, metavar="N", help=f"{meaning} ({default})"
        )
    return parse_with_extra(parser)


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        for chosen in arguments.cases:
            head, *body = CASES[chosen](arguments)
            print_table(dict(zip(head, row, strict=True)) for row in body)
            print()
    except BenchError as error:
        sys.exit(f"error: {error}")
