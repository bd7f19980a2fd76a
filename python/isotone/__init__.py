"""Runs open language models on one CPU or GPU, with the same answer every time."""

from . import _native
from .embedder import Embedder
from .errors import Error, IsotoneWarning, TooLongError, UsageError
from .experts import ExpertCache
from .model import Model, ModelInfo
from .options import LoadOptions, Options
from .reply import Delta, Reply
from .session import KeysAndValues, Session
from .stream import Stream
from .training import Trainer, train

__version__ = _native.version()
__all__ = [
    "Delta",
    "Embedder",
    "Error",
    "ExpertCache",
    "IsotoneWarning",
    "KeysAndValues",
    "LoadOptions",
    "Model",
    "ModelInfo",
    "Options",
    "Reply",
    "Session",
    "Stream",
    "TooLongError",
    "Trainer",
    "UsageError",
    "train",
]
