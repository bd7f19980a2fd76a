"""A loaded model."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._calls import Listener
from .errors import UsageError
from .experts import ExpertCache
from .options import (
    Adapters,
    Ids,
    LoadOptions,
    Messages,
    Options,
    Path,
    id_array,
    load_json,
    load_listener,
    messages_json,
    options_json,
    path_text,
    to_json,
)
from .reply import Reply
from .session import Session
from .stream import Stream, request
from .training import Trainer

_TENSOR_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}


@dataclass(frozen=True)
class ModelInfo:
    family: str
    device: str
    kernel_set: str
    threads: int
    context: int  # the most tokens in a prompt and its reply
    vocabulary: int  # logits in a row
    cache_layers: int  # that have keys and values
    has_tokenizer: bool
    chat: bool  # whether it has been tuned for conversations


class Model:
    """Safe from many threads, whose requests share steps and get the bits that they would get alone."""

    def __init__(self, name: Path, *, weights: bool = True, **options: Unpack[LoadOptions]) -> None:
        """`name` is a folder, a GGUF file or a hub name. Without `weights`, it can only tokenize."""
        with load_listener(options) as listener:
            self._handle = _native.load(
                os.fsencode(path_text(name)), load_json(options, weights=weights), listener
            )

    @classmethod
    def from_memory(
        cls,
        files: Mapping[str, str | Mapping[str, Any]],
        tensors: Mapping[str, ArrayLike],
        **options: Unpack[LoadOptions],
    ) -> Self:
        """From a Hugging Face folder's small files, such as config.json, and its tensors, which it copies."""
        described = []
        for name, tensor in tensors.items():
            array = np.asarray(tensor)
            if array.dtype.name not in _TENSOR_TYPES or not array.dtype.isnative:
                raise UsageError(f"tensor {name} is {array.dtype}; use one of {', '.join(_TENSOR_TYPES)}")
            described.append(
                (name, _TENSOR_TYPES[array.dtype.name], array.shape, array.ravel().view(np.uint8))
            )
        model = cls.__new__(cls)
        with load_listener(options) as listener:
            model._handle = _native.load_from_memory(to_json(files), described, load_json(options), listener)
        return model

    @cached_property
    def info(self) -> ModelInfo:
        return ModelInfo(**json.loads(_native.model_info(self._handle)))

    def status(self) -> dict[str, Any]:
        """What the engine holds now, and has done since it was loaded."""
        return dict(json.loads(_native.model_status(self._handle)))

    def chat(self, messages: Messages, **options: Unpack[Options]) -> Reply:
        """Replies to a user's text, or to a list of messages in OpenAI's form."""
        return self._chat(messages, options)(Listener())

    def stream(self, messages: Messages, **options: Unpack[Options]) -> Stream:
        return Stream(self._chat(messages, options))

    async def achat(self, messages: Messages, **options: Unpack[Options]) -> Reply:
        return await self.stream(messages, **options)._finish()

    def complete(self, prompt: str | Ids, **options: Unpack[Options]) -> Reply:
        """Continues a raw text, or exactly these tokens."""
        return self._complete(prompt, options)(Listener())

    def stream_completion(self, prompt: str | Ids, **options: Unpack[Options]) -> Stream:
        return Stream(self._complete(prompt, options))

    async def acomplete(self, prompt: str | Ids, **options: Unpack[Options]) -> Reply:
        return await self.stream_completion(prompt, **options)._finish()

    def tokenize(self, text: str) -> list[int]:
        """Adds no BOS or EOS."""
        return _native.tokenize(self._handle, text)

    def tokenize_chat(self, messages: Messages, **options: Unpack[Options]) -> list[int]:
        """The prompt that `chat` would run."""
        return _native.tokenize_chat(self._handle, messages_json(messages), options_json(options))

    def detokenize(self, ids: Ids) -> str:
        return _native.detokenize(self._handle, id_array(ids))

    def logits(self, ids: Ids, first: int = 0) -> NDArray[np.float32]:
        """After each token from `first` on, which may count from the end: [tokens, vocabulary]."""
        start = max(len(ids) + first, 0) if first < 0 else first
        with Listener() as listener:
            return _native.logits(self._handle, id_array(ids), start, listener).reshape(
                -1, self.info.vocabulary
            )

    def sample(self, logits: ArrayLike, prompt: Ids = (), reply: Ids = (), **options: Unpack[Options]) -> int:
        """The token that `complete` would draw from these logits, after the prompt and the reply so far."""
        ids = np.concatenate([id_array(prompt), id_array(reply)])
        row = np.asarray(logits, np.float32).ravel()
        return _native.sample(self._handle, row, ids, len(reply), options_json(options))

    def session(self, adapters: Adapters | None = None) -> Session:
        return Session(
            _native.session_new(self._handle, to_json({"adapters": adapters})), self.info.vocabulary
        )

    def load_adapter(self, name: str, path: Path) -> None:
        """From a PEFT folder or a GGUF file, for the option `adapters`. It replaces any of that name."""
        _native.adapter_load(self._handle, name, path_text(path))

    def unload_adapter(self, name: str) -> None:
        _native.adapter_unload(self._handle, name)

    def save_adapter(self, name: str, folder: Path) -> None:
        _native.adapter_save(self._handle, name, path_text(folder))

    def trainer(self, *, start: str | None = None, settings: Mapping[str, Any] | None = None) -> Trainer:
        """Goes on from the adapter named `start`, if any. `settings` are those of the `learning` section."""
        return Trainer(_native.trainer_new(self._handle, to_json({"start": start, "settings": settings})))

    @property
    def experts(self) -> ExpertCache:
        return ExpertCache(self._handle)

    def _chat(self, messages: Messages, options: Options) -> Callable[[Listener], Reply]:
        call = partial(_native.chat, self._handle, messages_json(messages), options_json(options))
        return request(call, options.get("schema"))

    def _complete(self, prompt: str | Ids, options: Options) -> Callable[[Listener], Reply]:
        if isinstance(prompt, str):
            call = partial(_native.complete, self._handle, prompt, options_json(options))
        else:
            call = partial(_native.complete_tokens, self._handle, id_array(prompt), options_json(options))
        return request(call, options.get("schema"))
