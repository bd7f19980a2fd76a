"""Logits with an adapter, against peft's."""

import sys
from pathlib import Path

import gguf
import numpy as np
import peft
import pytest
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "fixtures"))
from make_fixtures import FOLDER, PROMPT

TOLERANCE = 1e-3


def make_adapter(family, folder, seed=0, **settings):
    """Saves a random adapter, and returns the adapted model."""
    base = AutoModelForCausalLM.from_pretrained(
        FOLDER / family, dtype=torch.float32, attn_implementation="eager"
    )
    torch.manual_seed(seed)
    defaults = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "init_lora_weights": False}
    model = peft.get_peft_model(base, peft.LoraConfig(**defaults | settings)).eval()
    model.save_pretrained(folder)
    return model


def peft_logits(model):
    with torch.no_grad():
        return model(torch.tensor([PROMPT])).logits[0].numpy()


@pytest.fixture
def difference(isotone, tmp_path):
    def run(model, adapters, expected):
        flags = [word for adapter in adapters for word in ("--adapter", adapter)]
        exact = ["--quantize", "f32", "--kv", "f32", "--out", tmp_path / "out.npy"]
        isotone("logits", model, "--ids", ",".join(map(str, PROMPT)), *exact, *flags)
        return np.abs(np.load(tmp_path / "out.npy") - expected).max()

    return run


def gguf_of(family):
    return FOLDER / f"{family}-gguf"


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("llama", {}),
        (
            "llama",
            {
                "use_rslora": True,
                "rank_pattern": {"q_proj": 7},
                "alpha_pattern": {"layers.1.mlp.up_proj": 20},
            },
        ),
        ("llama", {"target_modules": ["k_proj", "lm_head"]}),
        ("llama", {"target_modules": ["q_proj"], "layers_to_transform": [0]}),
        ("phi3", {}),
        ("gpt2", {"fan_in_fan_out": True}),
        ("granite", {}),
        ("olmoe", {"target_modules": ["q_proj", "v_proj"]}),
    ],
)
def test_logits_match_peft_from_a_folder_and_a_gguf(difference, tmp_path, family, settings):
    expected = peft_logits(make_adapter(family, tmp_path / "adapter", **settings))
    assert difference(FOLDER / family, [], expected) > 20 * TOLERANCE
    assert difference(FOLDER / family, [tmp_path / "adapter"], expected) < TOLERANCE
    assert difference(gguf_of(family), [tmp_path / "adapter"], expected) < TOLERANCE


def test_a_weighted_stack_matches_peft(difference, tmp_path):
    make_adapter("llama", tmp_path / "second", seed=1, r=3)
    model = make_adapter("llama", tmp_path / "first")
    model.load_adapter(tmp_path / "second", "second")
    model.add_weighted_adapter(["default", "second"], [0.5, 2.0], "both", combination_type="cat")
    model.set_adapter("both")
    stack = [f"{tmp_path}/first:0.5", f"{tmp_path}/second:2"]
    assert difference(FOLDER / "llama", stack, peft_logits(model)) < TOLERANCE


def test_a_gguf_adapter_fits_both_kinds_of_model(difference, tmp_path):
    model = make_adapter("llama", tmp_path / "peft")
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    writer = gguf.GGUFWriter(tmp_path / "adapter.gguf", "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 6)
    for name, values in load_file(tmp_path / "peft" / "adapter_model.safetensors").items():
        module, half = name.removeprefix("base_model.model.").removesuffix(".weight").rsplit(".", 1)
        stored = values
        if half == "lora_B" and module.endswith(("q_proj", "k_proj")):
            stored = values.reshape(-1, 2, config.head_dim // 2, 4).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(f"{names.get_name(module)}.weight.{half.lower()}", stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for base in (FOLDER / "llama", gguf_of("llama")):
        assert difference(base, [tmp_path / "adapter.gguf"], peft_logits(model)) < TOLERANCE
