#!/usr/bin/env python3
"""Write blocks/TYPE.bin for every element type: random blocks, then the little-endian floats that
the `gguf` package decodes them to."""

import hashlib
from pathlib import Path

import gguf
import numpy as np

TYPES = ["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1"]
TYPES += ["q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"]
VALUES = 1024
FOLDER = Path(__file__).resolve().parent / "blocks"


def fixture(name: str) -> bytes:
    """Every byte is random, so scales of either sign and any size occur. Only NaN is left out."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    count = VALUES // block_values
    # A hash, unlike NumPy's generators, gives the same stream in every version.
    noise = hashlib.shake_128(name.encode()).digest(4 * count * block_bytes)
    blocks = np.frombuffer(noise, np.uint8).reshape(-1, block_bytes)
    with np.errstate(all="ignore"):
        values = gguf.quants.dequantize(blocks, kind)
    chosen = np.flatnonzero(~np.isnan(values).any(axis=1))[:count]
    return bytes(blocks[chosen].tobytes() + values[chosen].astype("<f4").tobytes())


if __name__ == "__main__":
    for type_name in TYPES:
        (FOLDER / f"{type_name}.bin").write_bytes(fixture(type_name))
