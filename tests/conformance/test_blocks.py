"""The blocks that the C++ tests decode are paired with what the installed `gguf` package gives."""

from pathlib import Path

import gguf
import numpy as np
import pytest

FIXTURES = sorted((Path(__file__).resolve().parents[1] / "tensor" / "blocks").glob("*.bin"))
assert FIXTURES


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_fixture_holds_what_gguf_decodes(path: Path) -> None:
    kind = gguf.GGMLQuantizationType[path.stem.upper()]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    data = np.fromfile(path, np.uint8)
    split = len(data) // (block_bytes + 4 * block_values) * block_bytes
    decoded = gguf.quants.dequantize(data[:split], kind)
    np.testing.assert_array_equal(decoded.view("<u4"), data[split:].view("<u4"))
