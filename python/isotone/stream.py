"""A reply as it is written, for `for` and `async for`."""

import asyncio
import contextlib
import json
import queue
import threading
from collections.abc import AsyncGenerator, Callable, Generator

from ._calls import Event, Listener
from .errors import UsageError
from .reply import Delta, Reply

_Item = Delta | Reply | BaseException


class Stream:
    """Gives the text piece by piece, once. Leaving the loop cancels the reply."""

    def __init__(self, generate: Callable[[Listener], Reply]) -> None:
        self._generate: Callable[[Listener], Reply] | None = generate
        self._reply: Reply | None = None

    @property
    def reply(self) -> Reply:
        """The whole reply, once the stream has ended."""
        if self._reply is None:
            raise UsageError("the stream has not been read to its end")
        return self._reply

    def __iter__(self) -> Generator[str, None, None]:
        with contextlib.closing(self.deltas()) as deltas:
            yield from (delta.text for delta in deltas if delta.kind == "text")

    async def __aiter__(self) -> AsyncGenerator[str, None]:
        async with contextlib.aclosing(self.adeltas()) as deltas:
            async for delta in deltas:
                if delta.kind == "text":
                    yield delta.text

    def deltas(self) -> Generator[Delta, None, None]:
        """The reasoning and the tool calls too."""
        items: queue.SimpleQueue[_Item] = queue.SimpleQueue()
        listener, thread = self._start(items.put)
        try:
            while delta := self._take(items.get()):
                yield delta
        finally:
            listener.cancelled = True
            # The collector may close a forgotten stream on any thread.
            if thread is not threading.current_thread():
                thread.join()

    async def adeltas(self) -> AsyncGenerator[Delta, None]:
        loop = asyncio.get_running_loop()
        items: asyncio.Queue[_Item] = asyncio.Queue()

        def deliver(item: _Item) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(items.put_nowait, item)

        listener, _ = self._start(deliver)
        try:
            while delta := self._take(await items.get()):
                yield delta
        finally:
            listener.cancelled = True

    async def _finish(self) -> Reply:
        async for _ in self.adeltas():
            pass
        return self.reply

    def _take(self, item: _Item) -> Delta | None:
        if isinstance(item, BaseException):
            raise item
        if isinstance(item, Delta):
            return item
        self._reply = item
        return None

    def _start(self, deliver: Callable[[_Item], object]) -> tuple[Listener, threading.Thread]:
        generate, self._generate = self._generate, None
        if generate is None:
            raise UsageError("a stream can be read only once")

        def deliver_call(data: str) -> None:
            piece = json.loads(data)
            deliver(
                Delta(
                    "tool_call",
                    piece["arguments"],
                    piece["index"],
                    piece.get("id", ""),
                    piece.get("name", ""),
                )
            )

        listener = Listener(
            {
                Event.TEXT: lambda text: deliver(Delta("text", text)),
                Event.REASONING: lambda text: deliver(Delta("reasoning", text)),
                Event.TOOL_CALL: deliver_call,
            }
        )

        def run() -> None:
            try:
                deliver(generate(listener))
            except BaseException as error:
                deliver(error)

        thread = threading.Thread(target=run, name="isotone reply", daemon=True)
        thread.start()
        return listener, thread


def request(call: Callable[[Listener], str], schema: object) -> Callable[[Listener], Reply]:
    """Wraps a native call that gives a reply's JSON."""

    def generate(listener: Listener) -> Reply:
        with listener:
            return Reply._from_json(call(listener), schema)

    return generate
