"""A real model on the GPU, against Transformers and the CPU. Skipped where there is no GPU.

The model is SmolLM2-135M from the hub, or the GGUF that ISOTONE_GPU_MODEL names.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

FIXTURE = Path(__file__).resolve().parents[1] / "fixtures" / "llama"


@pytest.fixture(scope="module")
def on_gpu(isotone):
    try:
        isotone("run", FIXTURE, "--ids", "1", "-n", 1, "--device", "cuda")
    except AssertionError as error:
        if "cannot use a GPU" in str(error):
            pytest.skip(str(error))
        raise
    return lambda *arguments: isotone(*arguments, "--device", "cuda")


@pytest.fixture(scope="module")
def model(on_gpu):
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    named = os.environ.get("ISOTONE_GPU_MODEL")
    return Path(named or snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


@pytest.fixture(scope="module")
def ids(isotone, model, test_data):
    """Enough to cross a segment of attention."""
    text = (test_data / "wiki.test.raw").read_text(encoding="utf-8")[:4000]
    return json.loads(isotone("tokenize", model, stdin=text.encode()))[:600]


@pytest.fixture
def logits(on_gpu, tmp_path):
    def run(model, ids, *flags):
        on_gpu("logits", model, "--ids", ",".join(map(str, ids)), "--out", tmp_path / "logits.npy", *flags)
        return np.load(tmp_path / "logits.npy")

    return run


def test_logits_match_transformers(logits, model, ids):
    folder, extra = (model.parent, {"gguf_file": model.name}) if model.is_file() else (model, {})
    reference = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, **extra)
    with torch.no_grad():
        expected = reference(torch.tensor([ids])).logits[0].numpy()
    exact = np.abs(logits(model, ids, "--quantize", "f32", "--kv", "f32") - expected).max()
    fast = np.linalg.norm(logits(model, ids) - expected) / np.linalg.norm(expected)
    print(f"largest difference in f32 {exact:.2g}; relative error by default {fast:.2g}")
    assert exact < 1e-3
    assert fast < 1e-2


def test_perplexity_is_the_cpus(isotone, on_gpu, model, test_data):
    command = ["perplexity", model, test_data / "wiki.test.raw", "--chunks", 16, "--json"]
    found = json.loads(on_gpu(*command))["perplexity"]
    expected = json.loads(isotone(*command, "--device", "cpu"))["perplexity"]
    print(f"perplexity {found:.4f} on the GPU, {expected:.4f} on the CPU")
    assert found == pytest.approx(expected, rel=0.01)


def test_logits_are_the_same_bits_for_any_chunk(logits, model, ids):
    whole = logits(model, ids)
    for chunk in (1, 7):
        assert np.array_equal(logits(model, ids, "--chunk", chunk), whole)


def test_seeded_text_is_the_same_without_graphs_and_run_ahead(on_gpu, model):
    command = ["run", model, "Tell me about lighthouses.", "-n", 600, "--ignore-eos", "--seed", 7, "--json"]
    drafted = json.loads(on_gpu(*command))
    command += ["--draft", "none"]
    plain = [
        "--set",
        "generation.disableCommandBatching=true",
        "--set",
        "generation.disableMultiTokenDecode=true",
    ]
    fast, slow = json.loads(on_gpu(*command)), json.loads(on_gpu(*command, *plain))
    assert (fast["text"], fast["logprobs"]) == (slow["text"], slow["logprobs"])
    assert (drafted["text"], drafted["logprobs"]) == (slow["text"], slow["logprobs"])
    assert fast["stats"]["gpu"]["batched_steps"] == slow["stats"]["gpu"]["single_steps"] == 600


def test_a_model_that_overflows_f16(on_gpu, logits, tmp_path):
    """Its feed-forward activations are 2^24 times larger, and it computes the same function."""
    model = shutil.copytree(FIXTURE, tmp_path / "overflowing")
    tensors = load_file(FIXTURE / "model.safetensors")
    for name, tensor in tensors.items():
        tensors[name] = tensor.float() * (
            2.0**24 if "up_proj" in name else 2.0**-24 if "down_proj" in name else 1
        )
    save_file(tensors, model / "model.safetensors")
    prompt = (FIXTURE.parent / "prompt.txt").read_text().strip().split(",")
    expected = np.load(FIXTURE / "logits.npy")
    assert np.abs(logits(model, prompt) - expected).max() < 0.01 * np.abs(expected).max()
    unguarded = logits(
        model, prompt, "--kv", "f32", "--set", "compute.rangeAwareSelectiveWidening.enabled=false"
    )
    assert not np.isfinite(unguarded).all()
    reply = json.loads(on_gpu("run", model, "--ids", "1,2,3", "-n", 5, "--json"))
    assert reply["stats"]["gpu"]["rescaled_rows"] > 0
