#!/usr/bin/env python3
"""Teach a running server to route tickets, and time its first tokens while it learns.

    bench/learn.py HuggingFaceTB/SmolLM2-135M-Instruct --case learn -- --quantize q8_0

Arguments after -- go to Isotone. The tickets are generated from templates. The cases:

    learn        exact match on new tickets: before, after learning, and after rolling back
    shuffled     the same with the labels shuffled, which must publish nothing
    first-token  time to the first token, from a server that is idle and one that is training, in turn
"""

import argparse
import json
import random
import sys
import tempfile
import time
from statistics import median, quantiles
from typing import Any

from compare import BUILD, positive, program
from engines import BenchError
from servers import Server, serve

ADAPTER = "/v1/adapters/tickets"
TROUBLES = {
    "ledger": [
        "I was charged twice",
        "my invoice shows the wrong amount",
        "I am still waiting for a refund",
        "my card payment was declined",
        "the price on my bill went up",
    ],
    "keys": [
        "I forgot my password",
        "my account is locked",
        "the login code never arrives",
        "I cannot sign in",
        "I need to reset my two-factor device",
    ],
    "wheels": [
        "my parcel has not arrived",
        "the courier went to the wrong address",
        "the tracking has not moved",
        "the delivery is a week late",
        "the package was left in the rain",
    ],
    "sparks": [
        "the app crashes on start",
        "the page shows an error",
        "the screen freezes when I save",
        "the export button does nothing",
        "the update broke the search",
    ],
}
OPENINGS = [
    "Hello,",
    "Hi there,",
    "Good morning,",
    "Help:",
    "Sorry to bother you, but",
    "Urgent:",
    "Dear team,",
]
ENDINGS = ["Please help.", "What should I do?", "Thanks.", "This is the second time.", "Can someone look?"]


def tickets(count: int) -> list[tuple[str, str]]:
    """All different, and the same ones first whatever the count."""
    all_tickets = [
        (f"Route this ticket: {opening} {trouble}. {ending}", f"desk: {desk}")
        for desk, troubles in TROUBLES.items()
        for trouble in troubles
        for opening in OPENINGS
        for ending in ENDINGS
    ]
    random.Random(1).shuffle(all_tickets)
    if count > len(all_tickets):
        raise BenchError(f"there are only {len(all_tickets)} tickets")
    return all_tickets[:count]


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


def post(server: Server, pairs: list[tuple[str, str]]) -> None:
    chats = [
        [{"role": "user", "content": text}, {"role": "assistant", "content": desk}] for text, desk in pairs
    ]
    call(server, f"{ADAPTER}/examples", [{"messages": chat} for chat in chats])


def replies(server: Server, model: str | None, pairs: list[tuple[str, str]]) -> list[str]:
    bodies = [
        {"model": model, "messages": [{"role": "user", "content": text}], "temperature": 0, "max_tokens": 6}
        for text, _ in pairs
    ]
    return [call(server, "/v1/chat/completions", body)["choices"][0]["message"]["content"] for body in bodies]


def learn(server: Server, options: argparse.Namespace) -> None:
    pairs = tickets(options.tests + options.examples)
    tests, examples = pairs[: options.tests], pairs[options.tests :]
    if options.case == "shuffled":
        desks = random.Random(2).sample([desk for _, desk in examples], len(examples))
        examples = [(text, desk) for (text, _), desk in zip(examples, desks, strict=True)]

    def score(label: str, model: str | None) -> list[str]:
        texts = replies(server, model, tests)
        right = sum(text == desk for text, (_, desk) in zip(texts, tests, strict=True))
        print(f"{label}: {right} of {len(tests)} exact, such as {texts[0]!r}", flush=True)
        return texts

    before = score("before", None)
    start = time.perf_counter()
    post(server, examples)
    while (adapter := call(server, ADAPTER))["state"] in ("waiting", "training", "judging"):
        time.sleep(0.5)
    print(f"after {time.perf_counter() - start:.0f} s: {adapter['status']}")
    for version in adapter["versions"]:
        print(
            f"version {version['version']} is {version['full_bytes'] / version['bytes']:.1f}x smaller than f32"
        )
    for evidence in filter(
        None, [*(version["evidence"] for version in adapter["versions"]), adapter["refused"]]
    ):
        print(json.dumps({key: value for key, value in evidence.items() if key != "curve"}))
    if adapter["versions"]:
        score("learned", "tickets")
        call(server, f"{ADAPTER}/rollback", {"version": 0})
        print(f"the same replies as before: {score('rolled back', 'tickets') == before}")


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
        post(server, tickets(options.examples))
        while call(server, ADAPTER)["state"] == "waiting":
            time.sleep(0.05)
        for _ in range(options.requests):
            ask("training")
        print(f"meanwhile: {call(server, ADAPTER)['status']}", flush=True)
        call(server, f"{ADAPTER}/rollback", {"version": 0})
        time.sleep(2)  # until the round has been given up
    for state, values in times.items():
        figures = median(values), quantiles(values, n=20)[-1], max(values)
        print("{}: median {:.0f} ms, 95th percentile {:.0f} ms, worst {:.0f} ms".format(state, *figures))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--case", choices=["learn", "shuffled", "first-token"], default="learn")
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"))
    parser.add_argument("--examples", type=positive, default=200)
    parser.add_argument("--tests", type=positive, default=40, help="tickets that are never posted")
    parser.add_argument("--prompt", type=positive, default=32, help="tokens, for first-token")
    parser.add_argument("--requests", type=positive, default=25, help="in each turn of first-token")
    parser.add_argument("--repeats", type=positive, default=4)
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--adapters", folder, "--learn", *sys.argv[split + 1 :]]
        with serve(options.isotone, "serve", options.model, *flags) as server:
            (first_token if options.case == "first-token" else learn)(server, options)


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"error: {error}")
