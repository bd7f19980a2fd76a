"""Starts a server on a free port, and times completions of token-id prompts."""

import http.client
import json
import re
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engines import BenchError

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 900
# Spelled out, because the servers' defaults differ.
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0, "seed": 1, "ignore_eos": True}


@dataclass(frozen=True)
class Completion:
    start: float
    pieces: list[float]  # when each piece of text arrived; nearly every token makes one
    end: float
    new_tokens: int
    cached_tokens: int


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def connect(self) -> closing[http.client.HTTPConnection]:
        return closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_SECONDS))

    def is_ready(self) -> bool:
        with suppress(ConnectionError), self.connect() as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False

    def complete(self, prompt: list[int], new: int, **fields: Any) -> Completion:
        stream = {"stream": True, "stream_options": {"include_usage": True}}
        body = json.dumps({"prompt": prompt, "max_tokens": new, **stream, **SAMPLING, **fields})
        with self.connect() as connection:
            start = time.perf_counter()
            connection.request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if response.status != 200:
                raise BenchError(f"status {response.status}: {response.read().decode(errors='replace')}")
            events = [(time.perf_counter(), line) for line in response if line.startswith(b"data: {")]
        end, last = events[-1]
        usage = json.loads(last.removeprefix(b"data: ")).get("usage")
        if not usage:
            raise BenchError(f"a stream ended with {last.decode(errors='replace').strip()}")
        pieces = [at for at, line in events if b'"text":"' in line and b'"text":""' not in line]
        cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
        return Completion(start, pieces, end, usage["completion_tokens"], cached)

    def resident_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmRSS:\s*(\d+)", status)[0])


@contextmanager
def serve(*words: object) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [*map(str, words), "--host", HOST, "--port", str(port)]
    with tempfile.TemporaryFile() as log:
        server = Server(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log), port)
        try:
            while not server.is_ready():
                if server.process.poll() is not None:
                    log.seek(0)
                    raise BenchError(
                        f"{shlex.join(command)} failed: {log.read().decode(errors='replace')[-400:]}"
                    )
                time.sleep(0.05)
            yield server
        finally:
            server.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.process.wait(60)
            server.process.kill()
