#!/usr/bin/env python3
"""Compare peak resident memory with --memory and with `isotone plan`, and decode speed with the plan's.

    bench/memory.py model.gguf --budget none --budget 400M --budget least -- --threads 2

Arguments after -- go to Isotone. The budget `least` is the smallest that the command names. The cases:

    run     one request that fills the context, beside the plan's peak, and a hash of its log-probabilities
    speed   `isotone bench`, beside the plan's speeds
    serve   many clients at once, each with a prompt of its own
"""

import argparse
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from compare import parse_with_extra
from tables import Row, figure, print_table

MIB = 1 << 20
NEW_TOKENS = 16


def peak_of(process: "subprocess.Popen[str]") -> float:
    """Waits for the process, and gives its peak in MiB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"isotone failed with status {process.returncode}")
    return usage.ru_maxrss / 1024


class Subject:
    def __init__(self, options: argparse.Namespace, budget: str) -> None:
        self.options = options
        self.budget = budget

    def command(self, name: str, budget: str, *flags: object) -> list[str]:
        limit = [] if budget == "none" else ["--memory", budget]
        shared = ["--device", "cpu", "--context", self.options.context, *self.options.extra]
        return [*map(str, [self.options.isotone, name, self.options.model, *flags, *limit, *shared])]

    def resolve(self, name: str, *flags: object) -> str:
        if self.budget != "least":
            return self.budget
        refusal = subprocess.run(self.command(name, "1M", *flags), capture_output=True, text=True).stderr
        named = re.search(r"--memory (\d+M)", refusal)
        return named[1] if named else sys.exit(refusal)

    def json(self, name: str, budget: str, *flags: object) -> tuple[Any, float]:
        with tempfile.TemporaryFile("w+") as output:
            command = self.command(name, budget, "--json", *flags)
            peak = peak_of(subprocess.Popen(command, stdout=output, text=True))
            output.seek(0)
            return json.load(output), peak

    def prompt(self, seed: int, tokens: int) -> list[int]:
        return random.Random(seed).choices(range(3, self.options.vocabulary), k=tokens)

    def run(self) -> Row:
        ids = ",".join(map(str, self.prompt(0, self.options.context - NEW_TOKENS)))
        flags = ["--ids", ids, "-n", NEW_TOKENS, "--ignore-eos", "--seed", 1]
        budget = self.resolve("run", *flags)
        planned = self.json("plan", budget)[0]["peak_bytes"] / MIB
        reply, peak = self.json("run", budget, *flags)
        digest = hash(tuple(reply["logprobs"])) % (1 << 32)
        return {"Peak MiB": f"{peak:,.0f}", "Planned MiB": f"{planned:,.0f}", "Bits": f"{digest:08x}"}

    def speed(self) -> Row:
        budget = self.resolve("run", "--ids", 1)
        plan = self.json("plan", budget)[0]
        flags = ["-p", self.options.prompt, "-n", self.options.new, "-r", self.options.repeats]
        measured = self.json("bench", budget, *flags)[0]
        cells: Row = {}
        for phase in ("prefill", "decode") if self.options.prompt else ("decode",):
            planned, real = (figures[f"{phase}_tokens_per_second"] for figures in (plan, measured))
            cells |= {phase.capitalize(): figure(real), f"Planned {phase}": figure(planned)}
        return cells

    def serve(self) -> Row:
        budget = self.resolve("serve", "--port", 0)
        command = self.command("serve", budget, "--port", 0)
        server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert server.stdout
        url = server.stdout.readline().removeprefix("listening on ").strip() + "/v1/completions"

        def ask(seed: int) -> None:
            body = {"prompt": self.prompt(seed, self.options.prompt), "max_tokens": self.options.new}
            request = urllib.request.Request(url, json.dumps(body).encode())
            request.add_header("Content-Type", "application/json")
            with urllib.request.urlopen(request) as response:
                response.read()

        try:
            with ThreadPoolExecutor(self.options.clients) as pool:
                list(pool.map(ask, range(self.options.requests)))
        finally:
            os.kill(server.pid, signal.SIGTERM)
        return {"Server's peak MiB": f"{peak_of(server):,.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--isotone", default=Path(__file__).resolve().parents[1] / "build" / "isotone")
    parser.add_argument("--budget", action="append", help="a size, none or least; repeats")
    parser.add_argument("--cases", nargs="+", choices=["run", "speed", "serve"], default=["run", "speed"])
    sizes = {"context": 512, "vocabulary": 30000, "prompt": 512, "new": 32, "repeats": 3}
    for name, default in (sizes | {"clients": 32, "requests": 64}).items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    options = parse_with_extra(parser)

    def row(budget: str) -> Row:
        cells = {"Model": Path(options.model).stem, "`--memory`": budget}
        for case in options.cases:
            cells |= getattr(Subject(options, budget), case)()
        return cells

    print_table(map(row, options.budget or ["none"]))


if __name__ == "__main__":
    main()
