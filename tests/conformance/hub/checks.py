"""The files of the mock hub's model, and checks on what a command did with them."""

import subprocess
from pathlib import Path

from tokenizers import Tokenizer, models

from .mock_hub import MockHub, checksum

FIXTURES = Path(__file__).resolve().parents[2] / "fixtures"
WEIGHTS = "model.safetensors"
NEEDED = {
    "config.json": (FIXTURES / "gpt2" / "config.json").read_bytes(),
    "generation_config.json": b"{}",
    "tokenizer.json": Tokenizer(models.BPE({"a": 0, "b": 1}, [])).to_str().encode(),
    "tokenizer_config.json": b"{ }",
    WEIGHTS: (FIXTURES / "gpt2" / WEIGHTS).read_bytes(),
}
UNNEEDED = {"README.md": b"hello", "pytorch_model.bin": b"pickle", "onnx/model.safetensors": b"other"}
GGUF = next((FIXTURES / "gpt2-gguf").glob("*.gguf")).read_bytes()
HALF = len(NEEDED[WEIGHTS]) // 2


Result = subprocess.CompletedProcess[str]


def assert_works(result: Result) -> None:
    assert result.returncode == 0, result.stderr


def assert_fails(result: Result, *phrases: str) -> None:
    assert result.returncode == 1
    for phrase in phrases:
        assert phrase in result.stderr.splitlines()[-1]


def snapshot(folder: Path) -> dict[str, bytes]:
    root = folder / "snapshots" / (folder / "refs" / "main").read_text()
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def leave_partial(folder: Path, content: bytes) -> None:
    (folder / "blobs").mkdir(parents=True)
    (folder / "blobs" / f"{checksum(WEIGHTS, NEEDED[WEIGHTS])}.incomplete").write_bytes(content)


def weight_offsets(hub: MockHub) -> list[int]:
    return [request.first_byte for request in hub.requests if request.path.endswith(WEIGHTS)]
