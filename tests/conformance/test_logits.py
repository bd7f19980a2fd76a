"""Logits against Transformers: on real models, and on the fixtures that the C++ tests rely on."""

import dataclasses
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "fixtures"))
from make_fixtures import FIXTURES, FOLDER, PROMPT, transformers_logits, write_fixture

TOLERANCE = 1e-3
TEXT = (
    "A lighthouse keeper counts the ships that pass each night. On Monday she saw 14, on Tuesday 27, and on "
    "Wednesday, in thick fog, none at all.\n\ndef total(counts):\n    return sum(counts)\n\n"
    "Naturally, the caf\u00e9 by the harbour kept its own tally, and the two never agreed. Which was right?"
)


def isotone_logits(isotone, model, ids, folder):
    out = folder / "isotone.npy"
    exact = ["--quantize", "f32", "--kv", "f32", "--device", "cpu"]
    isotone("logits", model, "--ids", ",".join(map(str, ids)), "--out", out, *exact)
    return np.load(out)


def assert_close(actual, expected, tolerance=TOLERANCE):
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() < tolerance


REAL_MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]


@pytest.mark.parametrize("name", REAL_MODELS + os.environ.get("ISOTONE_MORE_MODELS", "").split())
def test_real_model(isotone, tmp_path, name):
    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    model = snapshot_download(name, allow_patterns=files)
    ids = AutoTokenizer.from_pretrained(model)(TEXT).input_ids
    assert len(ids) > 64
    assert_close(isotone_logits(isotone, model, ids, tmp_path), transformers_logits(model, ids))


@pytest.mark.parametrize("name", FIXTURES)
def test_fixture_matches_this_transformers(isotone, tmp_path, name):
    source = FOLDER / name
    if FIXTURES[name].gguf:
        source = tmp_path / name
        write_fixture(dataclasses.replace(FIXTURES[name], gguf=False), source)
    expected = transformers_logits(source, PROMPT)
    assert_close(np.load(FOLDER / name / "logits.npy"), expected, 1e-4)
    assert_close(isotone_logits(isotone, FOLDER / name, PROMPT, tmp_path), expected)


YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 256}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("qwen2", {"rope_scaling": YARN | {"beta_fast": 8, "beta_slow": 2, "truncate": False}}),
        ("qwen2", {"rope_scaling": YARN | {"attention_factor": 0.9}}),
        ("qwen2", {"rope_scaling": YARN | {"mscale": 1.5, "mscale_all_dim": 0.5}}),
        ("qwen3", {"attention_bias": True, "tie_word_embeddings": True}),
        ("mistral", {"hidden_size": 72, "num_attention_heads": 3, "intermediate_size": 50, "vocab_size": 91}),
        ("llama-linear", {"hidden_act": "gelu"}),
        ("gpt2", {"activation_function": "relu", "n_inner": 96, "tie_word_embeddings": False}),
    ],
)
def test_variant(isotone, tmp_path, name, settings):
    model = tmp_path / name
    write_fixture(dataclasses.replace(FIXTURES[name], config=FIXTURES[name].config | settings), model)
    assert_close(isotone_logits(isotone, model, PROMPT, tmp_path), np.load(model / "logits.npy"))
