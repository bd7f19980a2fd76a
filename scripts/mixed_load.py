#!/usr/bin/env python3
"""Put `isotone serve` on the tiny fixtures under every kind of request at once, and stop it in the midst.

It is for a build with ThreadSanitizer, whose reports fail the run. So does any answer of 500.
"""

import argparse
import collections
import http.client
import json
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
SETTINGS = [
    "kvcache.totalPositions=768",
    "learning.rank=1",
    "learning.rate=0.02",
    "learning.epochs=1",
    "learning.batchSize=15",
]


class Client:
    def __init__(self, port: int, seed: int) -> None:
        self.port = port
        self.random = random.Random(seed)
        self.answers: collections.Counter[tuple[str, int]] = collections.Counter()

    def send(self, method: str, path: str, body: object = None, leave: bool = False) -> bytes:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        try:
            connection.request(method, path, None if body is None else json.dumps(body))
            if leave:
                time.sleep(self.random.random() / 2)
                return b""
            response = connection.getresponse()
            self.answers[f"{method} {path}", response.status] += 1
            return response.read()
        finally:
            connection.close()

    def options(self) -> dict[str, object]:
        model = self.random.choice(["tiny", "tiny", "kept", "kept:0.5+kept", "changing"])
        return {"model": model, "max_tokens": 6, "stream": self.random.random() < 0.5}

    def prompt(self) -> str:
        """Long enough for the disk cache, and with a start that others share."""
        return self.random.choice("abcdef") * 140 + self.random.choice("xyz") * 3

    def complete(self) -> None:
        self.send(
            "POST", "/v1/completions", {"prompt": self.prompt(), "n": 2, "logprobs": 1, **self.options()}
        )

    def leave(self) -> None:
        endless = {"prompt": self.prompt(), **self.options(), "max_tokens": 200, "ignore_eos": True}
        self.send("POST", "/v1/completions", endless, leave=True)

    def chat(self) -> None:
        schema = {"type": "array", "items": {"type": "string", "maxLength": self.random.randrange(9)}}
        form = {"type": "json_schema", "json_schema": {"schema": schema}}
        messages = [{"role": "user", "content": "a"}]
        self.send(
            "POST", "/v1/chat/completions", {"messages": messages, "response_format": form, **self.options()}
        )
        self.send("POST", "/v1/messages", {"messages": messages, **self.options()})
        self.send("POST", "/v1/responses", {"input": "a", "max_output_tokens": 2, "stream": True})

    def embed(self) -> None:
        self.send("POST", "/v1/embeddings", {"input": ["a", "b c"]})
        self.send("POST", "/v1/rerank", {"query": "a", "documents": ["b", "c"]})

    def look(self) -> None:
        for path in "/metrics", "/v1/models", "/v1/adapters", "/v1/adapters/kept/adapter_model.safetensors":
            self.send("GET", path)

    def teach(self, name: str) -> None:
        examples = [{"prompt": letter, "completion": "X"} for letter in "abcdefghijklmnopqrst"]
        self.send("POST", f"/v1/adapters/{name}/examples", examples)

    def learn(self, name: str) -> None:
        self.teach(name)
        while json.loads(self.send("GET", f"/v1/adapters/{name}"))["version"] == 0:
            self.send("POST", "/v1/completions", {"prompt": "a", "max_tokens": 1, "model": name})
            time.sleep(0.5)

    def change(self) -> None:
        self.teach("changing")
        self.send("POST", "/v1/adapters/kept/rollback", {"version": self.random.randrange(2)})
        if self.random.random() < 0.5:
            self.send("DELETE", "/v1/adapters/changing")

    def run(self, pause: Callable[[], float]) -> None:
        actions = [self.complete, self.leave, self.chat, self.embed, self.look, self.change]
        try:
            while True:
                self.random.choice(actions)()
                time.sleep(pause())
        except (ConnectionError, http.client.HTTPException):
            pass  # the server has stopped


def serve(program: str, folder: str, port: int) -> subprocess.Popen[bytes]:
    command = [
        program, "serve", f"{FIXTURES}/llama", "--name", "tiny", "--port", str(port), "--threads", "3",
        "--context", "384", "--parallel", "6", "--cache-dir", f"{folder}/.cache", "--adapters", folder,
        "--learn", "--general-text", f"{folder}/.general", "--general-rise", "100",
        "--embedding-model", f"{FIXTURES}/bert", "--rerank-model", f"{FIXTURES}/bert-cross-encoder",
        *(word for one in SETTINGS for word in ("--set", one)),
    ]  # fmt: skip
    with Path(folder, ".log").open("ab") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
    while server.poll() is None:
        try:
            Client(port, 0).send("GET", "/health")
            break
        except ConnectionError:
            time.sleep(0.2)
    return server


def run_once(program: str, folder: str, seconds: float, signals: int) -> bool:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = serve(program, folder, port)
    clients = [Client(port, 8 * signals + index) for index in range(8)]
    # The learner works only while the server is idle, so every ten seconds all clients pause.
    threads = [
        threading.Thread(target=one.run, args=[lambda: max(0, 3 - time.time() % 10)]) for one in clients
    ]
    try:
        if not Path(folder, "kept").exists():
            clients[0].learn("kept")
        for thread in threads:
            thread.start()
        time.sleep(seconds)
        for _ in range(signals):
            server.send_signal(signal.SIGTERM)
            time.sleep(0.1)
        status = server.wait()
    finally:
        server.kill()
    for thread in threads:
        thread.join()
    answers = sum((one.answers for one in clients), collections.Counter[tuple[str, int]]())
    for (route, code), count in sorted(answers.items()):
        print(f"{count:6} x {code} {route}")
    return status == 0 and all(code != 500 for _, code in answers)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--seconds", type=float, default=30, help="of each of the two runs")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, ".general").write_text("Rain.")
        passed = False
        try:
            # One signal drains and two cancel. The second server finds the first one's files.
            passed = all(run_once(args.program, folder, args.seconds, signals) for signals in (1, 2))
        finally:
            if not passed:
                print(Path(folder, ".log").read_text(errors="replace"))
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
