"""The least work that any engine must do for a model, from the header of its GGUF file."""

import math
import re
import struct
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

# GGUF's tags for metadata values, as struct formats.
SCALARS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
STRING, ARRAY = 8, 9
# What a tensor type multiplies in. Every other type is quantised.
FLOAT_ARITHMETIC = {0: "f32", 1: "f32", 30: "bf16"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    arithmetic: str
    size: int


@dataclass(frozen=True)
class Workload:
    file_bytes: int
    weight_bytes: float  # read for each new token
    kv_bytes: int  # stored for each token, as f16
    block_weights: float  # multiplied by each token, the head's apart
    attention_width: int  # of the queries, summed over layers
    arithmetic: str  # of most weights: int8, bf16 or f32

    def decode_bytes(self, depth: float) -> float:
        return self.weight_bytes + self.kv_bytes * depth

    def prefill_operations(self, prompt: int) -> float:
        """For each token, on average. A multiply-add counts as two."""
        return 2 * self.block_weights + 2 * self.attention_width * prompt

    def memory_bound(self, tokens: int) -> float:
        return 1.1 * self.file_bytes + self.kv_bytes * tokens + 150e6


class Reader:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def number(self, code: str) -> int:
        return int(struct.unpack("<" + code, self.file.read(struct.calcsize(code)))[0])

    def string(self) -> str:
        return self.file.read(self.number("Q")).decode(errors="replace")

    def value(self, tag: int) -> int | None:
        """Reads a value of any type, but only whole numbers are of use here."""
        if tag == STRING:
            self.string()
        elif tag == ARRAY:
            element = self.number("I")
            for _ in range(self.number("Q")):
                self.value(element)
        elif SCALARS[tag] in "fd":
            self.file.read(struct.calcsize(SCALARS[tag]))
        else:
            return self.number(SCALARS[tag])
        return None


def read_header(path: Path) -> tuple[dict[str, int], list[Tensor]]:
    """The whole-number settings, named without their first component, and the tensors."""
    with path.open("rb") as file:
        reader = Reader(file)
        if file.read(4) != b"GGUF" or reader.number("I") < 2:
            raise ValueError("it is not a GGUF file")
        tensor_count, setting_count = reader.number("Q"), reader.number("Q")
        settings = {}
        for _ in range(setting_count):
            key = reader.string().partition(".")[2]
            if (value := reader.value(reader.number("I"))) is not None:
                settings[key] = value
        entries = []
        for _ in range(tensor_count):
            name = reader.string()
            shape = tuple(reader.number("Q") for _ in range(reader.number("I")))
            arithmetic = FLOAT_ARITHMETIC.get(reader.number("I"), "int8")
            entries.append((reader.number("Q"), name, shape, arithmetic))
        data_bytes = path.stat().st_size - file.tell()
    # A tensor ends where the next begins, give or take its padding.
    entries.sort()
    ends = [entry[0] for entry in entries[1:]] + [data_bytes]
    return settings, [Tensor(*entry[1:], end - entry[0]) for entry, end in zip(entries, ends, strict=False)]


def read_workload(path: Path) -> Workload:
    parts = [path]
    if split := re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", path.name):
        parts = [path.with_name(f"{split[1]}-{i + 1:05}-of-{split[2]}.gguf") for i in range(int(split[2]))]
    headers = [read_header(part) for part in parts]
    settings = headers[0][0]
    tensors = [tensor for _, part_tensors in headers for tensor in part_tensors]

    tied = all(tensor.name != "output.weight" for tensor in tensors)
    active = settings.get("expert_used_count", 1) / (settings.get("expert_count") or 1)
    weight_bytes = block_weights = 0.0
    weights_by_arithmetic: Counter[str] = Counter()
    for tensor in tensors:
        share = active if "_exps" in tensor.name else 1.0
        if "_embd" not in tensor.name or (tied and tensor.name == "token_embd.weight"):
            weight_bytes += share * tensor.size
        if tensor.name.startswith("blk.") and len(tensor.shape) > 1:
            block_weights += share * math.prod(tensor.shape)
            weights_by_arithmetic[tensor.arithmetic] += math.prod(tensor.shape)
    if not weights_by_arithmetic:
        raise ValueError("it holds no weights")

    layers, heads = settings["block_count"], settings["attention.head_count"]
    head_dim = settings.get("attention.key_length", settings["embedding_length"] // heads)
    return Workload(
        file_bytes=sum(part.stat().st_size for part in parts),
        weight_bytes=weight_bytes,
        kv_bytes=layers * settings.get("attention.head_count_kv", heads) * head_dim * 2 * 2,
        block_weights=block_weights,
        attention_width=layers * heads * head_dim,
        arithmetic=weights_by_arithmetic.most_common(1)[0][0],
    )
