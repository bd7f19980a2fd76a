"""`isotone train` against peft: one step's gradients, several steps of AdamW, and resuming after a kill."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM

pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
# Each letter is one token. The prompts begin alike, and the first is longer than the fixtures' windows.
PAIRS = [("thequickbrownfoxjumpsoverthelazydog", "andruns"), ("thequickred", "hen"), ("a", "bc")]
END = 2
LETTERS = {chr(ord("a") + i): 10 + i for i in range(26)}


def with_tokenizer(name, folder):
    shutil.copytree(FIXTURES / name, folder, ignore=shutil.ignore_patterns("token*", "chat*", "generation*"))
    fillers = {chr(ord("0") + i): i for i in range(10)}
    tokenizer = Tokenizer(models.BPE(fillers | LETTERS, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": str(END), "add_bos_token": False}))
    return folder


def write_data(path):
    path.write_text("".join(json.dumps({"prompt": p, "completion": c}) + "\n" for p, c in PAIRS))
    return path


def base_model(name):
    return AutoModelForCausalLM.from_pretrained(
        FIXTURES / name, dtype=torch.float32, attn_implementation="eager"
    )


def mean_loss(model):
    total, count = 0, 0
    for prompt, completion in PAIRS:
        ids = torch.tensor([LETTERS[c] for c in prompt + completion] + [END])
        logits = model(ids[None, :-1]).logits[0, len(prompt) - 1 :]
        total += torch.nn.functional.cross_entropy(logits, ids[len(prompt) :], reduction="sum")
        count += len(logits)
    return total / count


def random_adapter(name, folder):
    torch.manual_seed(0)
    model = get_peft_model(
        base_model(name), LoraConfig(r=5, lora_alpha=7, target_modules="all-linear")
    ).eval()
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if "lora_B" in key:
                parameter.normal_(std=0.02)
    model.save_pretrained(folder)
    return model, {key.replace(".default", ""): p for key, p in model.named_parameters() if p.requires_grad}


def train(isotone, tmp_path, name, *flags, **settings):
    arguments = [with_tokenizer(name, tmp_path / "model"), write_data(tmp_path / "data.jsonl"), *flags]
    # Within its original context, where Transformers uses the short factors of Phi's LongRoPE.
    arguments += ["--set", "kvcache.maxSeqLen=64"]
    for key, value in ({"heldOut": 0} | settings).items():
        arguments += ["--set", f"learning.{key}={value}"]
    report = isotone("train", *arguments, "--out", tmp_path / "out", "--threads", 1, "--json")
    return json.loads(report), load_file(tmp_path / "out" / "adapter_model.safetensors")


@pytest.mark.parametrize(
    "name", ["llama", "qwen2", "qwen3", "gpt2", "gemma2", "gemma3", "gemma4", "phi3", "granite"]
)
def test_one_step_has_pefts_gradients(isotone, tmp_path, name):
    model, parameters = random_adapter(name, tmp_path / "start")
    loss = mean_loss(model)
    loss.backward()
    # Adam's first step is g / (|g| + 1e-8), so a gradient clipped to about that size can be read back.
    clip = 1e-7
    flags = ["--adapter", tmp_path / "start", "--quantize", "f32"]
    report, after = train(isotone, tmp_path, name, *flags, epochs=1, rate=1, clipNorm=clip)
    assert report["loss"] == pytest.approx(loss.item(), rel=1e-5)
    for key, parameter in parameters.items():
        change = parameter.detach().double() - after[key]
        gradient = change / (1 - change.abs()) * 1e-8 / clip * report["gradient_norm"]
        wanted = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        assert (gradient - wanted).norm() <= 2e-4 * wanted.norm() + 1e-6, key


def test_steps_follow_torchs_adamw(isotone, tmp_path):
    model, parameters = random_adapter("qwen2", tmp_path / "start")
    optimiser = torch.optim.AdamW(parameters.values(), weight_decay=0.5)
    for step in range(4):
        optimiser.param_groups[0]["lr"] = 0.01 * (4 - step) / 4
        optimiser.zero_grad()
        mean_loss(model).backward()
        assert torch.nn.utils.clip_grad_norm_(parameters.values(), 0.1) > 0.1
        optimiser.step()
    flags = ["--adapter", tmp_path / "start", "--quantize", "f32"]
    _, after = train(isotone, tmp_path, "qwen2", *flags, epochs=4, rate=0.01, clipNorm=0.1, weightDecay=0.5)
    for key, parameter in parameters.items():
        assert (after[key] - parameter).abs().mean() < 1e-5, key


@pytest.mark.parametrize("name", ["llama", "gpt2", "phi3", "gemma4"])
def test_a_new_adapter_loads_in_peft(isotone, tmp_path, name):
    report, tensors = train(isotone, tmp_path, name, epochs=20, rate=0.01)
    before = mean_loss(base_model(name))
    model = PeftModel.from_pretrained(base_model(name), tmp_path / "out")
    assert {key.replace(".default", "") for key, _ in model.named_parameters() if "lora_" in key} == set(
        tensors
    )
    assert mean_loss(model) < report["loss"] < before
    isotone(
        "logits", FIXTURES / name, "--adapter", tmp_path / "out", "--ids", 1, "--out", tmp_path / "logits.npy"
    )


def test_a_killed_run_resumes_to_the_same_bytes(isotone, isotone_binary, tmp_path):
    model, data = with_tokenizer("qwen3", tmp_path / "model"), write_data(tmp_path / "data.jsonl")
    command = ["train", model, data, "--epochs", "100", "--batch", "1", "--json"]
    isotone(*command, "--out", tmp_path / "whole", "--threads", "1")
    command += ["--out", tmp_path / "killed", "--threads", "2"]
    with subprocess.Popen(
        [isotone_binary, *command, "--save-every", "0"], stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not (tmp_path / "killed" / "training.state").exists():
            time.sleep(0.001)
        process.kill()
    assert json.loads(isotone(*command))["first_step"] > 0
    whole, killed = (
        (tmp_path / run / "adapter_model.safetensors").read_bytes() for run in ("whole", "killed")
    )
    assert whole == killed
