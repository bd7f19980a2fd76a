"""The Ray Serve application: one router before several replicas."""

import contextlib
import json
import secrets
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from typing import Any

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from ..errors import UsageError
from .affinity import Affinity, prefixes
from .replay import DivergedError, Replay
from .replica import Call, Head, Replica

_SAMPLED = ("/completions", "/responses", "/messages")
_HOP_HEADERS = frozenset(
    {"connection", "content-length", "date", "expect", "keep-alive", "server", "transfer-encoding"}
)
_MOST_BODY_BYTES = 16 << 20  # as the server has it
_MOST_IN_FLIGHT = 320  # for each replica: those that its server runs and queues
_RESTING_SECONDS = 30  # for which a replica that failed is tried last
_ATTEMPTS_PER_REPLICA = 2


class _UnavailableError(Exception):
    pass


def _error(message: str, kind: str = "server_error") -> dict[str, Any]:
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _end_to_end(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in _HOP_HEADERS}


def _is_stream(head: Head) -> bool:
    return head.headers.get("content-type", "").startswith("text/event-stream")


class Router:
    def __init__(self, replicas: Sequence[Any], adds_seed: bool) -> None:
        self._replicas = [replica.options(stream=True) for replica in replicas]
        self._adds_seed = adds_seed
        self._affinity = Affinity(len(replicas))
        self._resting_until = [0.0] * len(replicas)

    async def __call__(self, request: Request) -> Response:
        data = bytearray()
        async for chunk in request.stream():
            data += chunk
            if len(data) > _MOST_BODY_BYTES:
                return JSONResponse(
                    _error(f"a body may have {_MOST_BODY_BYTES} bytes", "invalid_request_error"), 413
                )
        items = self._answer(*self._prepare(request, bytes(data)))
        try:
            head = await anext(items)
        except _UnavailableError as error:
            return JSONResponse(_error(str(error)), 503)
        assert isinstance(head, Head)
        return StreamingResponse(self._body(items), head.status, _end_to_end(head.headers))

    def _prepare(self, request: Request, data: bytes) -> tuple[Call, list[bytes]]:
        path = request.url.path.removeprefix(request.scope.get("root_path", ""))
        beginnings: list[bytes] = []
        # A body that cannot be read goes on as it is, and the replica says what is wrong with it.
        with contextlib.suppress(ValueError, RecursionError):
            if path.endswith(_SAMPLED) and isinstance(body := json.loads(data), dict):
                beginnings = prefixes(body)
                if self._adds_seed and body.get("seed") in (None, -1):
                    data = json.dumps(body | {"seed": secrets.randbits(31)}).encode()
        target = f"{path}?{request.url.query}" if request.url.query else path
        return Call(request.method, target, _end_to_end(request.headers), data), beginnings

    @staticmethod
    async def _body(items: AsyncGenerator[Head | bytes, None]) -> AsyncIterator[bytes]:
        async with contextlib.aclosing(items):
            try:
                async for item in items:
                    if isinstance(item, bytes):
                        yield item
            except _UnavailableError as error:
                yield b"event: error\ndata: " + json.dumps(_error(str(error))).encode() + b"\n\n"

    async def _answer(self, call: Call, beginnings: list[bytes]) -> AsyncGenerator[Head | bytes, None]:
        """Gives a head, and then a body, from as many replicas as that takes."""
        replay = Replay()
        begun = False
        cause = ""
        for _ in range(_ATTEMPTS_PER_REPLICA * len(self._replicas)):
            index = self._choose(beginnings)
            replay.restart()
            try:
                async with contextlib.aclosing(self._ask(index, call)) as items:
                    head = await anext(items)
                    assert isinstance(head, Head)
                    if not _is_stream(head):
                        body = b"".join([chunk async for chunk in items if isinstance(chunk, bytes)])
                        if begun:
                            raise _UnavailableError(f"it answered {head.status}")
                        yield head
                        yield body
                        return
                    if not begun:
                        begun = True
                        yield head
                    async for chunk in items:
                        if isinstance(chunk, bytes) and (events := replay.feed(chunk)):
                            yield events
                    return
            except DivergedError:
                raise _UnavailableError(
                    "a replica died, and the next wrote another text; give all the same device and flags"
                ) from None
            except Exception as error:
                self._resting_until[index] = time.monotonic() + _RESTING_SECONDS
                cause = type(error).__name__
        raise _UnavailableError(f"no replica could answer; the last failed with {cause}")

    def _choose(self, beginnings: list[bytes]) -> int:
        awake_by = max(time.monotonic(), min(self._resting_until))
        usable = [index for index, until in enumerate(self._resting_until) if until <= awake_by]
        return self._affinity.choose(beginnings, usable)

    async def _ask(self, index: int, call: Call) -> AsyncGenerator[Head | bytes, None]:
        response = self._replicas[index].forward.remote(call)
        self._affinity.loads[index] += 1
        try:
            async for item in response:
                if isinstance(item, Head):
                    item = Head(item.status, item.headers | {"x-isotone-replica": str(index)})
                yield item
        finally:
            self._affinity.loads[index] -= 1
            response.cancel()


def build_app(
    model: str, *, replicas: int = 2, flags: Sequence[str] = (), num_cpus: float = 1, num_gpus: float = 0
) -> Any:
    """An application for `ray.serve.run`. Each replica runs `isotone serve MODEL FLAGS` on its own cores."""
    if replicas < 1:
        raise UsageError(f"there must be at least one replica, not {replicas}")
    if isinstance(flags, str):
        raise UsageError("flags must be a list of words, not one string")
    names = {flag.partition("=")[0] for flag in flags}
    for refused in names & {"--host", "--port", "--learn"}:
        raise UsageError(f"a replica cannot take {refused}")
    # Each is a deployment of its own, because Ray's own choice of a replica knows nothing of prefixes.
    bound = [
        serve.deployment(
            name=f"replica-{index}",
            max_ongoing_requests=_MOST_IN_FLIGHT,
            health_check_period_s=2,
            ray_actor_options={"num_cpus": num_cpus, "num_gpus": num_gpus},
        )(Replica).bind(model, list(flags))
        for index in range(replicas)
    ]
    router = serve.deployment(
        name="router", max_ongoing_requests=_MOST_IN_FLIGHT * replicas, ray_actor_options={"num_cpus": 0}
    )
    return router(Router).bind(bound, "--seed" not in names)
