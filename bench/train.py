#!/usr/bin/env python3
"""Measure `isotone train` on the generated tasks of tasks.py.

    bench/train.py HuggingFaceTB/SmolLM2-135M-Instruct quality

Arguments after -- go to `isotone train`. The cases:

    quality   exact matches of the base, of few-shot prompting, and of the trained adapter
    speed     tokens a second and peak memory, in turn with peft_train.py under --python
    layers    exact matches after --seconds of training all layers, the top ones, or the scheduler's
"""

import argparse
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from compare import BUILD, parse_with_extra, positive, program
from engines import BenchError, execute
from servers import Server, serve
from tables import Row, print_table
from tasks import CITIES, ITEMS, ROOMS, TASKS, Example, Message, examples

SHOTS = 8


def write(path: Path, rows: list[Any]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def train_command(options: argparse.Namespace, data: Path, *flags: object) -> list[object]:
    place = ["--out", options.folder / "adapter", "--overwrite", "--json", "--threads", options.threads]
    return [options.isotone, "train", options.model, data, *place, *flags, *options.extra]


def train(options: argparse.Namespace, rows: list[Example], *flags: object) -> tuple[dict[str, Any], float]:
    """The report, and the whole command's seconds."""
    finished = execute(*train_command(options, write(options.folder / "data.jsonl", rows), *flags))
    return json.loads(finished.output), finished.seconds


def exact_matches(server: Server, tests: list[Example], shots: list[Message], **fields: object) -> float:
    """The percentage of greedy replies that are the answer, but for spaces around it."""

    def is_right(example: Example) -> bool:
        system, question, answer = example["messages"]
        body = {"messages": [system, *shots, question], "temperature": 0, "max_tokens": 24, **fields}
        with server.connect() as connection:
            connection.request(
                "POST", "/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"}
            )
            reply = json.load(connection.getresponse())
        if "choices" not in reply:
            raise BenchError(f"the server answered {reply}")
        return bool(reply["choices"][0]["message"]["content"].strip() == answer["content"])

    with ThreadPoolExecutor(25) as pool:
        return 100 * sum(pool.map(is_right, tests)) / len(tests)


def score(options: argparse.Namespace, task: str, *flags: object, shots: int = 0) -> str:
    shown = [message for example in examples(task, shots) for message in example["messages"][1:]]
    with serve(options.isotone, "serve", options.model, "--threads", options.threads, *flags) as server:
        return f"{exact_matches(server, examples(task, options.tests, test=True), shown):.0f}%"


def quality(options: argparse.Namespace) -> Iterator[Row]:
    for task in options.tasks:
        _, seconds = train(options, examples(task, 200))
        trained = score(options, task, "--adapter", options.folder / "adapter")
        yield {
            "Task": task,
            "Base": score(options, task),
            f"{SHOTS} examples in the prompt": score(options, task, shots=SHOTS),
            "Trained": trained,
            "Seconds to train": f"{seconds:.0f}",
        }


def speed(options: argparse.Namespace) -> Iterator[Row]:
    draw = random.Random(0)
    words = f"{ITEMS}, {ROOMS}, {CITIES}".split(", ")
    sets: dict[str, list[Any]] = {
        "chats": examples("json", 24),
        "texts": [{"text": " ".join(draw.choices(words, k=70))} for _ in range(12)],
    }
    for name, rows in sets.items():
        data = write(options.folder / "data.jsonl", rows)
        peer = [
            options.python,
            Path(__file__).with_name("peft_train.py"),
            options.peft_model or options.model,
        ]
        commands = {
            "Isotone": train_command(options, data, "--epochs", 1, "--set", "learning.heldOut=0"),
            "peft": [*peer, data, "--threads", options.threads],
        }
        rounds = [[execute(*command) for command in commands.values()] for _ in range(options.rounds)]
        row = {"Data": name}
        for trainer, runs in zip(commands, zip(*rounds, strict=True), strict=True):
            reports = [json.loads(run.output) for run in runs]
            rate = median(report["tokens_per_second"] for report in reports)
            peak = max(run.peak_bytes for run in runs) >> 20
            row |= {trainer: f"{rate:.0f}", f"{trainer}, peak MiB": f"{peak:,}"}
        yield row


def layers(options: argparse.Namespace) -> Iterator[Row]:
    """A short run gives each choice's speed, and its real run gets as many examples as fit the time."""
    limit = ["--set", f"learning.maxActiveLayers={options.layers}"]
    choices = {
        "all": [],
        f"top {options.layers}": [*limit, "--set", "learning.layerChoice=top"],
        f"scheduler, {options.layers}": [*limit, "--set", "learning.layerChoice=scheduler"],
    }
    for task in options.tasks:
        for name, choice in choices.items():
            flags = [*choice, "--epochs", "1", "--set", "learning.heldOut=0"]
            trial, _ = train(options, examples(task, 32), *flags)
            steps = max(round(options.seconds * trial["steps"] / trial["seconds"]), 1)
            report, _ = train(options, examples(task, 4 * steps), *flags)
            matches = score(options, task, "--adapter", options.folder / "adapter")
            seconds = f"{report['seconds']:.1f}"
            yield {
                "Task": task,
                "Layers": name,
                "Steps": str(steps),
                "Seconds": seconds,
                "Exact matches": matches,
            }


def main() -> None:
    cases = {"quality": quality, "speed": speed, "layers": layers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("model")
    add("case", choices=cases)
    add("--isotone", type=program, default=str(BUILD / "isotone"))
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--tests", type=positive, default=100, help="test examples for each task")
    add("--rounds", type=positive, default=3, help="of the speed case")
    add("--python", type=program, default=sys.executable, help="an interpreter that has peft")
    add("--peft-model", help="the model for peft, if MODEL is a GGUF")
    add("--layers", type=positive, default=10, help="the most that a step of the layers case trains")
    add("--seconds", type=positive, default=8, help="for each run of the layers case")
    options = parse_with_extra(parser)
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        print_table(cases[options.case](options))


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
