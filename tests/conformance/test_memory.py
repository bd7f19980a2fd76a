"""--memory holds for whole processes, on a model of random weights that is larger than the budget."""

import json
import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from serving import RefusedError, Server

WIDTH, HIDDEN, LAYERS, VOCABULARY = 512, 2048, 8, 8192
IDS = ",".join(str(7 * i) for i in range(24))
# A child's peak counts its parent's, so a small parent measures it.
MEASURE = (
    "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0);"
    "print(usage.ru_maxrss); sys.exit(status != 0)"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """160 MiB of f32."""
    folder = tmp_path_factory.mktemp("large")
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": HIDDEN}
    config |= {"num_hidden_layers": LAYERS, "num_attention_heads": 8, "vocab_size": VOCABULARY}
    config |= {"max_position_embeddings": 8192, "rms_norm_eps": 1e-5, "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    layer |= {
        "mlp.gate_proj": (HIDDEN, WIDTH),
        "mlp.up_proj": (HIDDEN, WIDTH),
        "mlp.down_proj": (WIDTH, HIDDEN),
    }
    layer |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    shapes = {
        "model.embed_tokens": (VOCABULARY, WIDTH),
        "lm_head": (VOCABULARY, WIDTH),
        "model.norm": (WIDTH,),
    }
    shapes |= {f"model.layers.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    header, end = {}, 0
    for name, shape in shapes.items():
        begin, end = end, end + 4 * int(np.prod(shape))
        header[f"{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        (np.random.default_rng(0).random(end // 4, dtype=np.float32) - 0.5).tofile(file)
    return folder


def peak_mib(binary, *arguments):
    command = [sys.executable, "-S", "-c", MEASURE, *map(str, [binary, *arguments, "--device", "cpu"])]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    return int(result.stdout.splitlines()[-1]) / 1024


def smallest(binary, *arguments):
    command = [*map(str, [binary, *arguments, "--device", "cpu", "--memory", "1M"])]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    named = re.search(r"the smallest that works is --memory (\d+)M", result.stderr)
    assert result.returncode == 1, result.stderr
    assert named, result.stderr
    return int(named[1])


@pytest.mark.parametrize("flags", [[], ["--quantize", "q8_0"]])
def test_logits_are_the_same_within_any_budget_from_the_smallest(isotone_binary, model, tmp_path, flags):
    out = tmp_path / "logits.npy"
    command = ["logits", model, "--ids", IDS, "--out", out, "--threads", 2, *flags]
    peak_mib(isotone_binary, *command)
    expected = out.read_bytes()
    least = smallest(isotone_binary, *command)
    assert least < 100
    for budget in (least, least + 50):
        assert peak_mib(isotone_binary, *command, "--memory", f"{budget}M") <= budget
        assert out.read_bytes() == expected


def test_other_commands_keep_to_their_smallest_budget(isotone_binary, model):
    fixtures = Path(__file__).resolve().parents[1] / "fixtures"
    for command in (
        ["run", model, "--ids", IDS, "-n", 8],
        ["bench", model, "-p", 32, "-n", 2, "-r", 1],
        ["embed", fixtures / "bert"],
    ):
        least = smallest(isotone_binary, *command, "--threads", 2)
        assert peak_mib(isotone_binary, *command, "--threads", 2, "--memory", f"{least}M") <= least


def test_a_busy_server_keeps_to_its_budget(isotone_binary, model):
    least = smallest(isotone_binary, "serve", model, "--port", 0, "--threads", 2)
    with Server(isotone_binary, model, "--device", "cpu", "--threads", 2, "--memory", f"{least}M") as server:
        assert "holds a context of 512 tokens" in server.log()
        with ThreadPoolExecutor(24) as pool:
            list(pool.map(lambda i: server.post("/v1/completions", prompt=[i] * 8, max_tokens=2), range(24)))
        with pytest.raises(RefusedError, match="memory budget"):
            server.post("/v1/completions", prompt="word " * 200_000)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
        assert peak
        assert int(peak[1]) / 1024 <= least
