"""Which replica holds the beginning of a request."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

_BLOCK_CHARACTERS = 256  # or tokens, of a raw prompt
_MOST_PREFIXES = 200_000
_MOST_EXTRA_LOAD = 8  # requests; beyond this, computing a prefix again is quicker than waiting


def prefixes(body: Mapping[str, Any]) -> list[bytes]:
    """A digest of each beginning that another request may share, the shortest first."""
    digest = hashlib.sha256(
        json.dumps([body.get(key) for key in ("model", "tools", "system", "instructions")]).encode()
    )
    messages = body.get("messages", body.get("input"))
    prompt = body.get("prompt")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if isinstance(messages, list):
        parts = messages
    elif isinstance(prompt, str | list):
        parts = [prompt[at : at + _BLOCK_CHARACTERS] for at in range(0, len(prompt), _BLOCK_CHARACTERS)]
    else:
        return []
    found = []
    for part in parts:
        digest.update(json.dumps(part, sort_keys=True).encode())
        # Every conversation may have the same system message, and every replica soon holds it.
        if not (isinstance(part, dict) and part.get("role") in ("system", "developer")):
            found.append(digest.digest()[:16])
    return found


class Affinity:
    def __init__(self, replicas: int) -> None:
        self.loads = [0] * replicas  # requests in flight
        self._turn = 0
        self._holders: OrderedDict[bytes, int] = OrderedDict()

    def choose(self, beginnings: Sequence[bytes], usable: Sequence[int]) -> int:
        """The holder of the longest beginning, or else the least busy. It holds them all from now on."""
        chosen = min(usable, key=lambda index: (self.loads[index], (index - self._turn) % len(self.loads)))
        holder = next((self._holders[key] for key in reversed(beginnings) if key in self._holders), -1)
        if holder in usable and self.loads[holder] <= self.loads[chosen] + _MOST_EXTRA_LOAD:
            chosen = holder
        else:
            self._turn = chosen + 1
        for key in beginnings:
            self._holders[key] = chosen
            self._holders.move_to_end(key)
        while len(self._holders) > _MOST_PREFIXES:
            self._holders.popitem(last=False)
        return chosen
