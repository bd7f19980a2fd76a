"""One copy of `isotone serve`, as a Ray Serve deployment. Only its own machine can reach the port."""

import importlib.metadata
import subprocess
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import aiohttp

from ..errors import Error
from .data import assigned_threads

_READY = "listening on "
# The shell ends the server once its input closes, which happens however the actor dies.
_WATCHDOG = '"$@" </dev/null & exec >&-; read -r _; kill $!'


@dataclass(frozen=True)
class Call:
    method: str
    target: str  # the path and the query
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Head:
    status: int
    headers: dict[str, str]


def _program() -> str:
    """The command that came with this package, which need not be on the PATH."""
    files = importlib.metadata.files("isotone") or []
    return next((str(file.locate()) for file in files if file.parts[-2:] == ("bin", "isotone")), "isotone")


class Replica:
    def __init__(self, model: str, flags: Sequence[str]) -> None:
        threads = ["--threads", str(assigned_threads())] if assigned_threads() else []
        command = [_program(), "serve", model, *threads, *flags, "--host", "127.0.0.1", "--port", "0"]
        self._process = subprocess.Popen(
            ["sh", "-c", _WATCHDOG, "sh", *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        line = self._process.stdout.readline() if self._process.stdout else ""
        if not line.startswith(_READY):
            raise Error(f"`isotone serve {model}` did not start; the replica's log has its error")
        self._url = line.removeprefix(_READY).strip()

    async def check_health(self) -> None:
        async with aiohttp.request("GET", f"{self._url}/health") as response:
            response.raise_for_status()

    async def forward(self, call: Call) -> AsyncIterator[Head | bytes]:
        """Gives the response's head, and then its body as it comes."""
        async with aiohttp.request(
            call.method,
            self._url + call.target,
            headers=call.headers,
            data=call.body or None,
            timeout=aiohttp.ClientTimeout(),
            allow_redirects=False,
        ) as response:
            yield Head(response.status, {name.lower(): value for name, value in response.headers.items()})
            async for chunk in response.content.iter_any():
                yield chunk
