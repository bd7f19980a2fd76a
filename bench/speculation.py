#!/usr/bin/env python3
"""Time speculation by kind of prompt, and check that it changes no token and no log-probability.

    bench/speculation.py model.gguf spec-bench.jsonl --draft small.gguf --peer PATH/llama-server

The prompts are Spec-Bench's (github.com/hemingkx/Spec-Bench), and a request to rewrite a source file.
Every server answers each prompt in turn, after reading it once. Arguments after -- go to Isotone.
"""

import argparse
import json
import os
import random
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import BUILD, parse_with_extra, positive, program
from engines import BenchError
from servers import Server, serve
from tables import Row, print_table

SOURCE = Path(__file__).parent.parent / "src/cache/page_pool.cpp"
REWRITE = "Rename `change` to `delta` in this file. Reply with the whole file.\n\n```cpp\n{}```"
SAMPLED = 0.8


@dataclass
class Total:
    tokens: int = 0
    ms: float = 0
    drafted: int = 0
    accepted: int = 0

    def rate(self) -> float:
        return 1000 * self.tokens / max(self.ms, 1e-9)


Totals = dict[tuple[str, float], Total]  # by server and temperature


def read_prompts(options: argparse.Namespace) -> dict[str, list[str]]:
    prompts = defaultdict(list, rewrite=[REWRITE.format(SOURCE.read_text())])
    for line in options.prompts.read_text(encoding="utf-8-sig").splitlines():
        if line.strip():
            question = json.loads(line)
            prompts[question["category"]].append(question["turns"][0])
    if unknown := set(options.category or []) - set(prompts):
        raise BenchError(f"no category {', '.join(sorted(unknown))}; there are {', '.join(prompts)}")
    for texts in prompts.values():
        random.Random(1).shuffle(texts)
    return {name: prompts[name][: options.samples] for name in options.category or prompts}


def start_servers(stack: ExitStack, options: argparse.Namespace) -> dict[str, Server]:
    ours = [options.isotone, "serve", options.model, "--threads", options.threads, *options.extra]
    commands = {"none": [*ours, "--draft", "none"], "lookup": [*ours, "--draft", "lookup"]}
    if options.draft:
        commands["model"] = [*ours, "--draft", options.draft]
    if options.peer:
        peer = [options.peer, "-m", options.model, "-t", options.threads, "-c", 4096, "-np", 1, "-fa", "on"]
        commands |= {"peer": peer, "peer n-gram": [*peer, "--spec-type", options.spec_type]}
    return {name: stack.enter_context(serve(*words)) for name, words in commands.items()}


def ask(server: Server, prompt: str, new: int, temperature: float, logprobs: bool = False) -> Any:
    fields = {"max_tokens": new, "temperature": temperature, "seed": 1, "logprobs": logprobs}
    body = json.dumps({"messages": [{"role": "user", "content": prompt}], **fields})
    with server.connect() as connection:
        connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise BenchError(f"status {response.status}: {response.read().decode(errors='replace')}")
        return json.load(response)


def add(total: Total, reply: Any) -> None:
    stats = reply.get("stats") or reply["timings"]
    total.tokens += reply["usage"]["completion_tokens"] - 1
    total.ms += stats.get("decode_ms", stats.get("predicted_ms"))
    total.drafted += stats.get("drafted_tokens", stats.get("draft_n", 0))
    total.accepted += stats.get("accepted_tokens", stats.get("draft_n_accepted", 0))


def time_prompt(servers: dict[str, Server], prompt: str, new: int, totals: Totals) -> None:
    for server in servers.values():
        ask(server, prompt, 1, 0)
    ours = [name for name in servers if not name.startswith("peer")]
    # The second pass goes backwards, so that a machine that is slowing favours nobody.
    for temperature, names in ((0, list(servers)), (SAMPLED, ours[::-1])):
        replies = {name: ask(servers[name], prompt, new, temperature, name in ours) for name in names}
        for name, reply in replies.items():
            add(totals[name, temperature], reply)
            if name in ours and reply["choices"] != replies["none"]["choices"]:
                raise BenchError(f"{name} changed the reply at temperature {temperature} to: {prompt[:200]}")


def cells(totals: Totals) -> dict[str, str]:
    def gain(name: str, plain: str, temperature: float) -> str:
        total = totals[name, temperature]
        ratio = total.rate() / max(totals[plain, temperature].rate(), 1e-9)
        return f"{ratio:.2f}x ({total.accepted}/{total.drafted})"

    row = {"Plain, tokens/s": f"{totals['none', 0].rate():.1f}"}
    for name, title in (("lookup", "Look-up"), ("model", "Draft model")):
        if (name, 0) in totals:
            row |= {title: gain(name, "none", 0), f"{title} at {SAMPLED}": gain(name, "none", SAMPLED)}
    if ("peer", 0) in totals:
        row["llama.cpp, tokens/s"] = f"{totals['peer', 0].rate():.1f}"
        row["Its n-grams"] = gain("peer n-gram", "peer", 0)
    return row


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("--isotone", type=program, default=str(BUILD / "isotone"))
    parser.add_argument("--draft", help="a draft model, or mtp")
    parser.add_argument("--peer", type=program, help="llama-server")
    parser.add_argument("--spec-type", default="ngram-simple", help="the peer's kind of speculation")
    parser.add_argument("--category", action="append", help="by default all")
    parser.add_argument("--samples", type=positive, default=2, help="prompts of each category")
    parser.add_argument(
        "--new", type=positive, default=64, help="the most tokens; a rewrite gets four times as many"
    )
    parser.add_argument("--threads", type=positive, default=len(os.sched_getaffinity(0)))
    return parse_with_extra(parser)


def main() -> None:
    options = read_options()
    prompts = read_prompts(options)
    with ExitStack() as stack:
        servers = start_servers(stack, options)
        for server in servers.values():
            ask(server, "Count from one to twenty.", 16, 0)  # the first steps pack the weights

        def row(category: str) -> Row:
            totals: Totals = defaultdict(Total)
            for text in prompts[category]:
                time_prompt(servers, text, options.new * (4 if category == "rewrite" else 1), totals)
            return {"Category": category} | cells(totals)

        print_table(map(row, prompts))
    print("\nIn brackets: accepted and drafted tokens. All of Isotone's replies equalled the plain run's.")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"speculation.py: {error}")
