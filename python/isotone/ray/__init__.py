"""Isotone on a Ray cluster. Needs the extra: pip install "isotone[ray]"."""

from .data import Embed, Generate
from .router import build_app

__all__ = ["Embed", "Generate", "build_app"]
