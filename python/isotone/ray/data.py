"""Stages for Ray Data's `map_batches`. Each worker loads the model once."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

import numpy as np
import ray

from ..embedder import Embedder
from ..errors import TooLongError
from ..model import Model
from ..options import LoadOptions, Options

Batch = dict[str, Any]
_MOST_AT_ONCE = 64


def assigned_threads() -> int | None:
    """The cores that Ray gave this worker. Without a limit, each worker of a machine would take them all."""
    if not ray.is_initialized() or ray.get_runtime_context().get_actor_id() is None:
        return None
    return max(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)), 1)


def _with_threads(load: LoadOptions | None) -> LoadOptions:
    threads = assigned_threads()
    return {"threads": threads, **(load or {})} if threads else load or {}


class Generate:
    """Adds `reply` and `finish_reason` to each row, whose `column` is a user's text or a list of messages."""

    def __init__(
        self,
        model: str,
        column: str = "prompt",
        *,
        raw: bool = False,
        load: LoadOptions | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._model = Model(model, **_with_threads(load))
        self._column = column
        self._raw = raw
        # Ray may run a batch twice, and must get the same rows.
        self._options: Options = {"seed": 0, **options}

    def __call__(self, batch: Batch) -> Batch:
        with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
            results = list(pool.map(self._reply, batch[self._column]))
        texts = np.array([text for text, _ in results], dtype=object)
        return batch | {
            "reply": texts,
            "finish_reason": np.array([reason for _, reason in results], dtype=object),
        }

    def _reply(self, prompt: Any) -> tuple[str, str]:
        try:
            reply = (self._model.complete if self._raw else self._model.chat)(prompt, **self._options)
        except TooLongError:
            return "", "too_long"
        return reply.text, reply.finish_reason


class Embed:
    """Adds `embedding` to each row, whose `column` is a text."""

    def __init__(
        self,
        model: str,
        column: str = "text",
        *,
        prompt_name: str | None = None,
        truncate: bool = False,
        load: LoadOptions | None = None,
    ) -> None:
        self._embedder = Embedder(model, **_with_threads(load))
        self._column = column
        self._prompt_name = prompt_name
        self._truncate = truncate

    def __call__(self, batch: Batch) -> Batch:
        rows = self._embedder.embed(
            batch[self._column], prompt_name=self._prompt_name, truncate=self._truncate
        )
        return batch | {"embedding": rows}
