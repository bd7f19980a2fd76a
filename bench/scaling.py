#!/usr/bin/env python3
"""Measure how CPU time and memory grow at ten and a hundred times the usual size of a job.

    bench/scaling.py SmolLM2-135M-Instruct/ --template Qwen3.jinja --template gpt-oss.jinja

MODEL is a Hugging Face folder, of which only the tokenizer and the chat template are used. The weights are
those of a test's tiny model, so that a cost outside the kernels cannot hide behind them. Each figure is
what a job adds to a fresh process on one thread, and the least of the rounds.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import scaling_inputs as inputs
from compare import BUILD, positive, program
from engines import BenchError, execute
from servers import Server, serve

TINY = Path(__file__).resolve().parent.parent / "tests/fixtures/llama"
FACTORS = (1, 10, 100)
REPLY = {"max_tokens": 16, "seed": 1}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int


@dataclass(frozen=True)
class Job:
    name: str
    usual: int
    unit: str
    measure: Callable[[int], Cost]
    power: int = 1  # of its size, by which the job itself grows


def make_model(
    folder: Path, text_from: Path, *, window: bool, template: Path | None = None, context: int = 131072
) -> Path:
    """The tiny model with another's tokenizer. With a window, its attention has no square."""
    folder.mkdir()
    for name in ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]:
        if (text_from / name).exists():
            shutil.copyfile(text_from / name, folder / name)
    if template:
        shutil.copyfile(template, folder / "chat_template.jinja")
    own = json.loads((text_from / "config.json").read_text())
    config = json.loads((TINY / "config.json").read_text()) | {"max_position_embeddings": context}
    config |= {key: own.get(key) for key in ["vocab_size", "bos_token_id", "eos_token_id"]}
    if window:
        config |= {"model_type": "mistral", "architectures": ["MistralForCausalLM"], "sliding_window": 64}
    (folder / "config.json").write_text(json.dumps(config))

    file = (TINY / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    header, data = {}, b""
    for name, entry in json.loads(file[8:start]).items():
        if name == "__metadata__":
            continue
        values = file[start:][slice(*entry["data_offsets"])]
        if "embed_tokens" in name:
            rows, wanted = entry["shape"][0], config["vocab_size"]
            values = (values * (wanted // rows + 1))[: len(values) // rows * wanted]
            entry["shape"][0] = wanted
        header[name] = entry | {"data_offsets": [len(data), len(data) + len(values)]}
        data += values
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    return folder


def call(server: Server, route: str, body: object = None, status: int = 200) -> bytes:
    with server.connect() as connection:
        text = None if body is None else json.dumps(body)
        connection.request("POST" if text else "GET", route, text, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = response.read()
    if response.status != status:
        raise BenchError(f"{route} gave status {response.status}: {answer[:300].decode(errors='replace')}")
    return answer


def cost_to_server(server: Server, work: Callable[[], object]) -> Cost:
    pid = server.process.pid
    clock = ~pid << 3 | 2  # as clock_getcpuclockid() gives it
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak so far
    resident, seconds = server.resident_bytes(), time.clock_gettime(clock)
    work()
    seconds = time.clock_gettime(clock) - seconds
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
    return Cost(seconds, max(peak - resident, 0))


@dataclass(frozen=True)
class Runner:
    isotone: Path
    scratch: Path

    def request(
        self, model: Path, route: str, body: Callable[[int], object], size: int, status: int = 200
    ) -> Cost:
        with serve(self.isotone, "serve", model, "--device", "cpu", "--threads", 1) as server:
            call(server, route, body(1))  # what only the first request pays
            return cost_to_server(server, partial(call, server, route, body(size), status))

    def train(self, model: Path, size: int) -> Cost:
        def run(count: int) -> Cost:
            data = self.scratch / "examples.jsonl"
            data.write_text("".join(json.dumps(example) + "\n" for example in inputs.examples(count)))
            flags = ["--out", self.scratch / "adapter", "--overwrite", "--epochs", 1, "--threads", 1]
            finished = execute(self.isotone, "train", model, data, *flags, "--json")
            # The system's own figure would be this script's peak, if that is higher.
            return Cost(finished.cpu_seconds, json.loads(finished.output)["memory_bytes"])

        least, whole = run(1), run(size)
        return Cost(whole.seconds - least.seconds, max(whole.peak_bytes - least.peak_bytes, 0))

    def learn(self, model: Path, size: int, *, then_post: bool) -> Cost:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            # Random weights would fail the usual gate, and then every round would start afresh.
            flags = [
                "--device",
                "cpu",
                "--threads",
                1,
                "--adapters",
                folder,
                "--learn",
                "--general-rise",
                1000,
            ]
            with serve(self.isotone, "serve", model, *flags) as server:
                cost = cost_to_server(server, partial(learn_all, server, size))
                return cost_to_server(server, partial(post_more, server, size)) if then_post else cost


def post_more(server: Server, after: int) -> None:
    """Too few to start a round."""
    for example in inputs.examples(after + 10)[after:]:
        call(server, "/v1/adapters/taught/examples", example)


def learn_all(server: Server, count: int) -> None:
    call(server, "/v1/adapters/taught/examples", {"examples": inputs.examples(count), "style_only": True})
    while (report := json.loads(call(server, "/v1/adapters/taught")))["needed"] == 0:
        if report["state"] == "failed":
            raise BenchError(report["status"])
        time.sleep(0.5)


def list_jobs(options: argparse.Namespace, scratch: Path) -> Iterator[Job]:
    run = Runner(options.isotone, scratch)
    real = make_model(scratch / "real", options.model, window=True)
    windowed = make_model(scratch / "windowed", TINY, window=True)
    dense = make_model(scratch / "dense", TINY, window=False)

    def ask(model: Path, route: str, body: Callable[[int], object]) -> Callable[[int], Cost]:
        return partial(run.request, model, route, body)

    def complete(model: Path, fields: Callable[[int], dict[str, Any]]) -> Callable[[int], Cost]:
        return ask(model, "/v1/completions", lambda size: {"prompt": [9, 8], **REPLY, **fields(size)})

    def user(text: str) -> dict[str, Any]:
        return {"messages": [{"role": "user", "content": text}], **REPLY}

    def constrain(schema: Callable[[int], object]) -> Callable[[int], Cost]:
        def body(size: int) -> object:
            wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema(size)}}
            return user("Hello") | {"response_format": wanted}

        return ask(real, "/v1/chat/completions", body)

    def long_reply(size: int) -> dict[str, Any]:
        stops = [f"never {number}" for number in range(64)]
        more = {"stream": True, "logprobs": 1, "frequency_penalty": 0.01}
        return {"max_tokens": size, "ignore_eos": True, "stop": stops, **more}

    def tokenize(text: Callable[[int], str]) -> Callable[[int], Cost]:
        return ask(real, "/tokenize", lambda size: {"prompt": text(1000 * size)})

    yield Job("Tokenize prose", 16, "kB", tokenize(inputs.prose))
    yield Job("Tokenize one word", 16, "kB", tokenize(inputs.letters))
    yield Job("Prompt, full attention", 250, "tokens", complete(dense, inputs.prompt), power=2)
    yield Job("Prompt, window attention", 1000, "tokens", complete(windowed, inputs.prompt))
    yield Job("Reply with 64 stops, a penalty and look-up", 250, "tokens", complete(windowed, long_reply))
    chat = "/v1/chat/completions"
    short = make_model(scratch / "short", options.model, window=True, context=4096)
    refuse = partial(run.request, short, chat, lambda size: user(inputs.letters(1000 * size)), status=400)
    yield Job("Refuse a prompt beyond a context of 4,096", 160, "kB", refuse)
    yield Job("Schema, properties", 20, "properties", constrain(inputs.wide_schema))
    yield Job("Schema, an enum", 100, "values", constrain(inputs.enum_schema))
    yield Job("Schema, nested objects", 4, "levels", constrain(inputs.deep_schema))
    for route in [chat, "/v1/messages"]:
        yield Job(
            f"`{route}`",
            20,
            "messages",
            ask(real, route, lambda size: inputs.chat(size) | {"max_tokens": 16}),
        )
    for number, template in enumerate(options.template):
        model = make_model(scratch / f"template-{number}", options.model, window=True, template=template)
        yield Job(
            f"Template {template.stem}, with calls", 20, "messages", ask(model, "/tokenize", inputs.agent)
        )
        if number == 0:
            tools = ask(model, chat, lambda size: user("Hello") | inputs.tools(size))
            yield Job(f"Template {template.stem}, strict tools", 5, "tools", tools)
    yield Job("Train for one epoch", 50, "examples", partial(run.train, dense))
    yield Job("Learn from posted examples", 50, "examples", partial(run.learn, dense, then_post=False))
    post = partial(run.learn, dense, then_post=True)
    yield Job("Post 10 more, one by one", 50, "examples learned", post, power=0)


def measure_row(job: Job, rounds: int) -> list[str]:
    costs = []
    for factor in FACTORS:
        samples = [job.measure(factor * job.usual) for _ in range(rounds)]
        costs.append(Cost(min(cost.seconds for cost in samples), min(cost.peak_bytes for cost in samples)))
    growth = (f"{larger.seconds / smaller.seconds:.1f}" for smaller, larger in pairwise(costs))
    return [
        job.name,
        f"{job.usual:,} {job.unit}",
        " / ".join(f"{1000 * cost.seconds:,.1f}" for cost in costs),
        " / ".join(growth),
        str(10**job.power),
        " / ".join(f"{cost.peak_bytes / 1e6:,.1f}" for cost in costs),
    ]


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--template", type=Path, action="append", default=[], help="one that takes tools")
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"), metavar="PATH")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N", help="(3)")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the jobs whose names match")
    options = parser.parse_args(words)
    head = ["Job", "Usual size", "CPU ms at 1x / 10x / 100x", "Growth", "The job's growth", "Peak MB added"]
    print_row(head)
    print_row(["---"] * len(head))
    with tempfile.TemporaryDirectory() as scratch:
        for job in list_jobs(options, Path(scratch)):
            if re.search(options.only, job.name):
                print_row(measure_row(job, options.rounds))


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (BenchError, OSError) as error:
        sys.exit(f"error: {error}")
