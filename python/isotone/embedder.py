"""Embeddings, and a cross-encoder's scores."""

import os
from collections.abc import Iterable
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._calls import Listener
from .options import LoadOptions, Path, load_json, load_listener, path_text, to_json


class Embedder:
    """Texts share steps, and each gets the bits that it would get alone."""

    def __init__(self, name: Path, **options: Unpack[LoadOptions]) -> None:
        with load_listener(options) as listener:
            self._handle = _native.embedder_load(os.fsencode(path_text(name)), load_json(options), listener)

    def embed(
        self, texts: str | Iterable[str], *, prompt_name: str | None = None, truncate: bool = False
    ) -> NDArray[np.float32]:
        """[texts, dimensions], or [dimensions] for a lone string."""
        listed = [texts] if isinstance(texts, str) else list(texts)
        options = to_json({"prompt_name": prompt_name, "truncate": truncate})
        with Listener() as listener:
            rows, dimensions = _native.embed(self._handle, to_json(listed), len(listed), options, listener)
        return rows if isinstance(texts, str) else rows.reshape(len(listed), dimensions)

    def rerank(
        self, query: str, documents: Iterable[str], *, prompt_name: str | None = None, truncate: bool = False
    ) -> NDArray[np.float32]:
        """A score for each document: the higher, the better it answers."""
        listed = [documents] if isinstance(documents, str) else list(documents)
        options = to_json({"prompt_name": prompt_name, "truncate": truncate})
        with Listener() as listener:
            return _native.rerank(self._handle, query, to_json(listed), len(listed), options, listener)
