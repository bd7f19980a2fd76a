"""Logits of the families with experts or recurrent layers, against Transformers."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from test_logits import assert_close, isotone_logits
from transformers import AutoTokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "fixtures"))
from make_fixtures import FOLDER, PROMPT, transformers_logits
from make_mixer_fixtures import FIXTURES, vary, write_fixture


def test_real_model(isotone, tmp_path):
    name = "ibm-granite/granite-3.1-1b-a400m-instruct"
    model = snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
    text = (
        "The keeper saw 14 ships on Monday and 27 on Tuesday.\n\ndef total(counts):\n    return sum(counts)"
    )
    ids = AutoTokenizer.from_pretrained(model)(text).input_ids
    assert_close(isotone_logits(isotone, model, ids, tmp_path), transformers_logits(model, ids))


@pytest.mark.parametrize("name", FIXTURES)
def test_fixture_matches_this_transformers(isotone, tmp_path, name):
    write_fixture(replace(FIXTURES[name], gguf=False), tmp_path / name)
    expected = np.load(tmp_path / name / "logits.npy")
    assert_close(np.load(FOLDER / name / "logits.npy"), expected, 1e-4)
    assert_close(isotone_logits(isotone, FOLDER / name, PROMPT, tmp_path), expected)


STACKED = ["granite-moe", "mixtral", "olmoe", "qwen3-moe", "lfm2-moe"]
VARIANTS = {f"{name}-stacked": replace(FIXTURES[name], stacked=True) for name in STACKED} | {
    "qwen35-text": replace(vary(FIXTURES["qwen35"], linear_value_head_dim=24), multimodal=False),
    "qwen35-moe-one-by-one": replace(FIXTURES["qwen35-moe"], stacked=False, multimodal=False),
    "qwen35-period": vary(FIXTURES["qwen35"], layer_types=None, num_hidden_layers=5, attention_bias=True),
    "gpt-oss-unpacked": replace(
        vary(FIXTURES["gpt-oss"], swiglu_limit=1.5, intermediate_size=40), mxfp4=False
    ),
    "olmoe-normalised": vary(FIXTURES["olmoe"], norm_topk_prob=True, attention_bias=True),
    "qwen3-moe-period": vary(
        FIXTURES["qwen3-moe"],
        mlp_only_layers=[],
        decoder_sparse_step=2,
        norm_topk_prob=False,
        use_sliding_window=True,
        sliding_window=20,
    ),
    "lfm2-biases": vary(FIXTURES["lfm2"], conv_bias=True, block_ffn_dim_multiplier=1.5, conv_L_cache=5),
    "lfm2-moe-scaled": vary(FIXTURES["lfm2-moe"], use_expert_bias=False, routed_scaling_factor=2.5),
    "lfm3-plain": vary(
        FIXTURES["lfm3"], use_attention_gate=False, use_sandwich_norm=False, attention_bias=True
    ),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant(isotone, tmp_path, name):
    model = tmp_path / name
    write_fixture(VARIANTS[name], model)
    assert_close(isotone_logits(isotone, model, PROMPT, tmp_path), np.load(model / "logits.npy"))


def test_inspect_gives_a_layers_experts_one_row(isotone):
    rows = [line.split() for line in isotone("inspect", FOLDER / "mixtral").decode().splitlines()]
    experts = [row for row in rows if row[1:2] == ["expert"]]
    assert len(experts) == 2 * 3
    assert experts[0][0] == "model.layers.0.block_sparse_moe.experts.{0..3}.w1.weight"
    assert " ".join(experts[0][2:8]) == "bf16 4 x 32 x 64"
