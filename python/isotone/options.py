"""Keyword arguments, and their translation to the C API's JSON."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import NDArray

from ._calls import Event, Listener
from .errors import UsageError

Path = str | os.PathLike[str]
Ids = Sequence[int] | NDArray[np.integer[Any]]
Messages = str | Sequence[Mapping[str, Any]]
Adapters = str | Sequence[str] | Mapping[str, float]

_SETTING_KEYS = {
    "device": "engine.device",
    "threads": "engine.threads",
    "quantize": "engine.quantize",
    "context": "kvcache.maxSeqLen",
    "memory": "engine.memory",
    "gpu_memory": "engine.gpuMemory",
    "kv": "kvcache.kvDtype",
    "draft": "speculative.draft",
}


class LoadOptions(TypedDict, total=False):
    """The first eight are the command line's flags. `settings` takes any other setting by its key."""

    device: Literal["cpu", "cuda", "reference"]
    threads: int
    quantize: str
    context: int
    memory: str | int
    gpu_memory: str | int
    kv: str
    draft: Path
    settings: Mapping[str, Any]
    config_file: Path
    on_download: Callable[[str, int, int], object]


class Options(TypedDict, total=False):
    """For one reply. One that is left out, or None, takes the model's setting."""

    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    seed: int | None
    stop: str | Sequence[str] | None
    stop_ids: Ids | None
    ignore_eos: bool | None
    adapters: Adapters | None
    schema: Mapping[str, Any] | type | None
    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: str | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    reasoning: bool | None
    template_variables: Mapping[str, Any] | None
    continue_last: bool | None
    logprobs: bool | None
    top: int | None
    score_prompt: bool | None


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be passed to Isotone")


def to_json(value: object) -> str:
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except ValueError as error:
        raise UsageError(str(error)) from None


def path_text(path: Path) -> str:
    text = os.fspath(path)
    if "\0" in text:
        raise UsageError(f"{text!r} has a NUL in it")
    return text


def id_array(ids: Ids) -> NDArray[np.int32]:
    given = np.asarray(ids)
    if given.ndim != 1 or (given.size > 0 and given.dtype.kind not in "iu"):
        raise UsageError("token ids must be a flat sequence of whole numbers")
    narrow = np.ascontiguousarray(given, np.int32)
    if not np.array_equal(narrow, given):
        raise UsageError(f"token id {given[narrow != given][0]} is outside the model's vocabulary")
    return narrow


def load_json(options: LoadOptions, **more: object) -> str:
    given: dict[str, Any] = dict(options)
    for unknown in given.keys() - LoadOptions.__annotations__.keys():
        raise UsageError(f"{unknown!r} is not one of {', '.join(LoadOptions.__annotations__)}")
    flags = {key: given[name] for name, key in _SETTING_KEYS.items() if given.get(name) is not None}
    return to_json(
        {"settings": {**given.get("settings", {}), **flags}, "config_file": given.get("config_file"), **more}
    )


def load_listener(
    options: LoadOptions, on_progress: Callable[[dict[str, Any]], object] | None = None
) -> Listener:
    def hear(data: str) -> None:
        progress = json.loads(data)
        if "file" not in progress:
            if on_progress:
                on_progress(progress)
        elif on_download := options.get("on_download"):
            on_download(progress["file"], progress["done"], progress["total"])

    return Listener({Event.PROGRESS: hear})


def options_json(options: Options) -> str:
    given: dict[str, Any] = dict(options)
    if isinstance(schema := given.get("schema"), type):
        if not hasattr(schema, "model_json_schema"):
            raise UsageError(f"the schema must be a dict or a Pydantic model, not {schema.__name__}")
        given["schema"] = schema.model_json_schema()
    if bias := given.get("logit_bias"):
        given["logit_bias"] = {str(token): amount for token, amount in bias.items()}
    return to_json(given)


def messages_json(messages: Messages) -> str:
    return to_json([{"role": "user", "content": messages}] if isinstance(messages, str) else messages)
