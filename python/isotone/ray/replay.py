"""Joining the event streams of two replicas that were given one request.

The second says the same again from the start, but with ids and times of its own. What the client has had is
checked and dropped, and the rest gets the first one's ids.
"""

import json
from collections import Counter, defaultdict
from typing import Any

_OWN_KEYS = frozenset({"id", "item_id", "call_id", "created", "created_at"})
_MEASURED_KEYS = frozenset({"stats", "usage", "completed_at"})


class DivergedError(Exception):
    """The second replica wrote another text."""


class Replay:
    def __init__(self) -> None:
        self._sent: defaultdict[object, list[Any]] = defaultdict(list)  # by choice, since choices interleave
        self.restart()

    def restart(self) -> None:
        """The next bytes are the start of another replica's stream."""
        self._seen: Counter[object] = Counter()
        self._names: dict[str | int, object] = {}
        self._partial = b""

    def feed(self, chunk: bytes) -> bytes:
        """Gives the whole events that are new to the client."""
        *events, self._partial = (self._partial + chunk).split(b"\n\n")
        return b"".join(map(self._pass, events))

    def _pass(self, event: bytes) -> bytes:
        head, has_data, data = event.partition(b"data: ")
        if not has_data:
            return event + b"\n\n"  # a comment that keeps the connection alive
        value = json.loads(data) if data.startswith(b"{") else data
        choices = value.get("choices") if isinstance(value, dict) else None
        channel = choices[0].get("index") if choices else None
        sent, index = self._sent[channel], self._seen[channel]
        self._seen[channel] += 1
        if index < len(sent):
            self._match(sent[index], value)
            return b""
        if self._names and isinstance(value, dict):
            value = self._renamed(value)
            event = head + has_data + json.dumps(value, separators=(",", ":")).encode()
        sent.append(value)
        return event + b"\n\n"

    def _match(self, old: Any, new: Any, key: str = "") -> None:
        if key in _MEASURED_KEYS:
            return
        if key in _OWN_KEYS and isinstance(new, str | int):
            self._names[new] = old
        elif isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
            for name in old:
                self._match(old[name], new[name], name)
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for pair in zip(old, new, strict=True):
                self._match(*pair)
        elif old != new:
            raise DivergedError

    def _renamed(self, value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._renamed(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._renamed(item) for item in value]
        return self._names.get(value, value) if key in _OWN_KEYS else value
