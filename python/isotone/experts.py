"""The experts that a mixture keeps in memory."""

import json
from collections.abc import Iterable
from typing import Any

from . import _native


class ExpertCache:
    """`Model.experts`. An expert is (layer, index). Nothing done here changes a reply."""

    def __init__(self, model: _native.Model) -> None:
        self._model = model

    def status(self) -> dict[str, Any]:
        return dict(json.loads(_native.experts_status(self._model)))

    def prefetch(self, experts: Iterable[tuple[int, int]]) -> None:
        _native.experts_prefetch(self._model, list(experts))

    def pin(self, experts: Iterable[tuple[int, int]]) -> None:
        _native.experts_pin(self._model, list(experts))

    def unpin(self, experts: Iterable[tuple[int, int]]) -> None:
        _native.experts_unpin(self._model, list(experts))

    def resize(self, size: int) -> None:
        """In bytes, up to the size at loading."""
        _native.experts_resize(self._model, size)

    def clear(self) -> None:
        _native.experts_clear(self._model)
