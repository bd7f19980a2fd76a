#!/usr/bin/env python3
"""Teach a running server one of the tasks of bench/tasks.py, and time its first tokens while it learns.

    bench/learn.py HuggingFaceTB/SmolLM2-135M-Instruct --case learn -- --quantize q8_0

Arguments after -- go to Isotone. The cases:

    learn        exact match on test examples: before, after learning, and after rolling back
    shuffled     the same with the labels shuffled, which must publish nothing
    first-token  time to the first token, from a server that is idle and one that is training, in turn
"""

import argparse
import json
import random
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles
from typing import Any

from compare import BUILD, parse_with_extra, positive, program
from engines import BenchError
from servers import Server, serve
from tables import print_table
from tasks import TASKS, Example, examples

ADAPTER = "/v1/adapters/task"


def call(server: Server, path: str, body: object = None) -> Any:
    with server.connect() as connection:
        connection.request(
            "GET" if body is None else "POST", path, None if body is None else json.dumps(body)
        )
        response = connection.getresponse()
        reply = json.load(response)
    if response.status != 200:
        raise BenchError(reply["error"]["message"])
    return reply


def shuffled(given: list[Example]) -> list[Example]:
    answers = random.Random(1).sample([example["messages"][-1] for example in given], len(given))
    return [{"messages": [*it["messages"][:-1], answer]} for it, answer in zip(given, answers, strict=True)]


def score(server: Server, label: str, model: str | None, tests: list[Example]) -> list[str]:
    def reply(test: Example) -> str:
        body = {"model": model, "messages": test["messages"][:-1], "temperature": 0, "max_tokens": 24}
        return str(call(server, "/v1/chat/completions", body)["choices"][0]["message"]["content"])

    with ThreadPoolExecutor(len(tests)) as pool:
        texts = list(pool.map(reply, tests))
    right = sum(text.strip() == it["messages"][-1]["content"] for text, it in zip(texts, tests, strict=True))
    print(f"{label}: {right} of {len(tests)} exact, such as {texts[0]!r}", flush=True)
    return texts


def show(evidence: dict[str, object]) -> None:
    print(json.dumps({key: value for key, value in evidence.items() if key != "curve"}), flush=True)


def learn(server: Server, options: argparse.Namespace) -> None:
    tests = examples(options.task, options.tests, test=True)
    given = examples(options.task, options.examples)
    before = score(server, "before", None, tests)
    start = time.perf_counter()
    call(server, f"{ADAPTER}/examples", shuffled(given) if options.case == "shuffled" else given)
    while (adapter := call(server, ADAPTER))["state"] in ("waiting", "training", "judging"):
        time.sleep(0.5)
    print(f"after {time.perf_counter() - start:.0f} s: {adapter['status']}")
    if adapter["refused"]:
        show(adapter["refused"])
    for version in adapter["versions"]:
        show(version["evidence"])
        print(f"it is {version['full_bytes'] / version['bytes']:.2f}x smaller than a full copy")
    if adapter["versions"]:
        score(server, "learned", "task", tests)
        call(server, f"{ADAPTER}/rollback", {"version": 0})
        print(f"the same replies as before: {score(server, 'rolled back', 'task', tests) == before}")


def first_token(server: Server, options: argparse.Namespace) -> None:
    draws = random.Random(1)
    times: dict[str, list[float]] = {"idle": [], "training": []}

    def ask(state: str) -> None:
        time.sleep(draws.uniform(0.05, 0.25))
        if state == "training" and call(server, ADAPTER)["state"] not in ("training", "judging"):
            raise BenchError("the round ended too soon; raise --examples")
        reply = server.complete(draws.choices(range(1000, 5000), k=options.prompt), 1)
        times[state].append(1000 * ((reply.pieces[0] if reply.pieces else reply.end) - reply.start))

    server.complete([1000] * 16, 8)
    for _ in range(options.repeats):
        for _ in range(options.requests):
            ask("idle")
        call(server, f"{ADAPTER}/examples", examples(options.task, options.examples))
        while call(server, ADAPTER)["state"] == "waiting":
            time.sleep(0.05)
        for _ in range(options.requests):
            ask("training")
        print(f"meanwhile: {call(server, ADAPTER)['status']}", flush=True)
        call(server, f"{ADAPTER}/rollback", {"version": 0})
        time.sleep(2)  # until the round has been given up
    print_table(
        {
            "Server": state,
            "Median": f"{median(values):.0f}",
            "95th percentile": f"{quantiles(values, n=20)[-1]:.0f}",
            "Worst": f"{max(values):.0f}",
        }
        for state, values in times.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--case", choices=["learn", "shuffled", "first-token"], default="learn")
    parser.add_argument("--task", choices=TASKS, default="label")
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"))
    parser.add_argument("--examples", type=positive, default=200)
    parser.add_argument("--tests", type=positive, default=40, help="examples that are never posted")
    parser.add_argument("--prompt", type=positive, default=32, help="tokens, for first-token")
    parser.add_argument("--requests", type=positive, default=25, help="in each turn of first-token")
    parser.add_argument("--repeats", type=positive, default=4)
    options = parse_with_extra(parser)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--adapters", folder, "--learn", *options.extra]
        with serve(options.isotone, "serve", options.model, *flags) as server:
            (first_token if options.case == "first-token" else learn)(server, options)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
