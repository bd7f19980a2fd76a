"""Runs `isotone serve` on a free port, for the length of a `with` block."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

TIMEOUT_SECONDS = 300
READY = "listening on "


class RefusedError(Exception):
    def __init__(self, status: int, body: Any) -> None:
        super().__init__(f"{status}: {body}")
        self.status = status
        self.message: str = body["error"]["message"]


class Server:
    def __init__(self, binary: Path, model: object, *flags: object, env: Mapping[str, str] = {}) -> None:
        self.command = [str(binary), "serve", str(model), "--port", "0", *map(str, flags)]
        self.environment = {name: value for name, value in os.environ.items() if name != "ISOTONE_API_KEY"}
        self.environment.update(env)

    def __enter__(self) -> Self:
        self._log = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(
            self.command, stdout=subprocess.PIPE, stderr=self._log, env=self.environment, text=True
        )
        assert self.process.stdout
        with self.process.stdout as output:
            line = output.readline()
        if not line.startswith(READY):
            self.process.wait(TIMEOUT_SECONDS)
            raise AssertionError(f"the server did not start: {self.log()}")
        self.url: str = line.removeprefix(READY).strip()
        self.port = urlsplit(self.url).port or 0
        return self

    def __exit__(self, *_: object) -> None:
        """Fails if the server has crashed, or does not stop when told to."""
        try:
            self.process.terminate()
            status = self.process.wait(TIMEOUT_SECONDS)
            assert status in (0, -signal.SIGKILL), f"the server ended with {status}: {self.log()[-2000:]}"
        finally:
            self.process.kill()
            self._log.close()

    def log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def send(self, path: str, body: object = None) -> http.client.HTTPConnection:
        """Sends a request and reads nothing. Closing the result is how a client leaves."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        connection.request(
            "GET" if body is None else "POST", path, None if body is None else json.dumps(body)
        )
        return connection

    def lines(self, path: str, body: object = None) -> Iterator[str]:
        connection = self.send(path, body)
        try:
            with connection.getresponse() as response:
                if response.status != 200:
                    raise RefusedError(response.status, json.load(response))
                yield from (line.decode() for line in response)
        finally:
            connection.close()

    def post(self, path: str, **body: object) -> Any:
        return json.loads("".join(self.lines(path, body)))

    def events(self, path: str, **body: object) -> Iterator[Any]:
        for line in self.lines(path, body | {"stream": True}):
            if line.startswith("data: {"):
                yield json.loads(line.removeprefix("data: "))

    def metrics(self) -> dict[str, float]:
        """By name, without the common prefix."""
        rows = (line.rsplit(" ", 1) for line in self.lines("/metrics") if not line.startswith("#"))
        return {name.removeprefix("isotone_"): float(value) for name, value in rows}

    def is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS / 3
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
