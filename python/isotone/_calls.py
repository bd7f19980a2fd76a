"""Hearing the engine's events during a call, and ending calls before the interpreter does."""

import atexit
import enum
import os
import sys
import threading
import warnings
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Self

from .errors import IsotoneWarning


class Event(enum.IntEnum):
    TICK = 0
    TEXT = 1
    REASONING = 2
    TOOL_CALL = 3
    TOKEN = 4
    WARNING = 5
    PROGRESS = 6


def _warn(message: str) -> None:
    """Blames the first caller outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IsotoneWarning, stacklevel=level)


class Listener:
    """For one call, made within a `with` block. Setting `cancelled` ends the call soon."""

    def __init__(self, handlers: Mapping[Event, Callable[[str], object]] | None = None) -> None:
        self._handlers: dict[int, Callable[[str], object]] = {Event.WARNING: _warn}
        self._handlers.update((handlers or {}).items())
        self.events = sum(1 << event for event in self._handlers)
        self.cancelled = False
        self._ended = threading.Event()

    def __call__(self, event: int, data: bytes) -> bool:
        if event != Event.TICK:
            self._handlers[event](data.decode(errors="replace"))
        return self.cancelled

    def __enter__(self) -> Self:
        _running.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _running.discard(self)
        self._ended.set()


_running: set[Listener] = set()
os.register_at_fork(after_in_child=_running.clear)


@atexit.register
def _end_calls() -> None:
    """A thread that returns from the engine into a finished interpreter would abort the process."""
    listeners = list(_running)
    for listener in listeners:
        listener.cancelled = True
    for listener in listeners:
        listener._ended.wait()
