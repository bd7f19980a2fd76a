"""Training LoRA adapters."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

from . import _native
from ._calls import Listener
from .options import LoadOptions, Path, load_json, load_listener, path_text, to_json

Examples = Sequence[Mapping[str, Any]]


def train(
    model: Path,
    data: Path,
    out: Path,
    *,
    overwrite: bool = False,
    on_progress: Callable[[dict[str, Any]], object] | None = None,
    **options: Unpack[LoadOptions],
) -> dict[str, Any]:
    """Does what `isotone train` does, and gives its report. An interrupted run resumes."""
    paths = (path_text(model), path_text(data), path_text(out))
    with load_listener(options, on_progress) as listener:
        return dict(json.loads(_native.train(*paths, load_json(options, overwrite=overwrite), listener)))


class Trainer:
    """Made by `Model.trainer`. An example is like a line of training data, and a loss is in nats a token."""

    def __init__(self, handle: _native.Trainer) -> None:
        self._handle = handle

    def accumulate(self, examples: Examples) -> float:
        """Adds the examples' gradients to those for the next step, and gives their loss."""
        with Listener() as listener:
            return _native.trainer_accumulate(self._handle, to_json(examples), listener)

    def step(self, rate_scale: float = 1) -> float:
        """Gives the length of the gradient, before clipping."""
        return _native.trainer_step(self._handle, rate_scale)

    def evaluate(self, examples: Examples) -> float:
        with Listener() as listener:
            return _native.trainer_evaluate(self._handle, to_json(examples), listener)

    def publish(self, name: str) -> None:
        """Gives the model what has been learned so far, as an adapter of this name."""
        _native.trainer_publish(self._handle, name)
