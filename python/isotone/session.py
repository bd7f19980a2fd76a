"""A sequence of tokens that the caller grows, branches and cuts back."""

from functools import partial
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._calls import Listener
from .errors import UsageError
from .options import Ids, Options, id_array, options_json
from .reply import Reply
from .stream import request


class KeysAndValues(NamedTuple):
    keys: NDArray[np.float32]  # both [positions, heads, head size]
    values: NDArray[np.float32]
    first_position: int  # 0, unless the layer has a window


class Session:
    """Made by `Model.session`. Forks share their keys and values."""

    def __init__(self, handle: _native.Session, vocabulary: int) -> None:
        self._handle = handle
        self._vocabulary = vocabulary

    @property
    def tokens(self) -> list[int]:
        return _native.session_tokens(self._handle)

    def append(self, ids: Ids) -> NDArray[np.float32]:
        """Gives the logits after the last token."""
        with Listener() as listener:
            return _native.session_append(self._handle, id_array(ids), self._vocabulary, listener)

    def generate(self, **options: Unpack[Options]) -> Reply:
        """Continues the tokens, and adds the reply's."""
        call = partial(_native.session_generate, self._handle, options_json(options))
        return request(call, options.get("schema"))(Listener())

    def fork(self) -> "Session":
        return Session(_native.session_fork(self._handle), self._vocabulary)

    def roll_back(self, length: int) -> None:
        """Keeps the first so many tokens."""
        if length < 0:
            raise UsageError(f"a session cannot go back to {length} tokens")
        _native.session_roll_back(self._handle, length)

    def keys_and_values(self, layer: int) -> KeysAndValues:
        first, shape, keys, values = _native.session_keys_and_values(self._handle, layer)
        return KeysAndValues(keys.reshape(shape), values.reshape(shape), first)
