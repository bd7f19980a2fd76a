"""A model that gives set replies to prompts of set lengths, whatever they say.

It is a GPT-2 whose layer adds nothing, and whose position embeddings are those of the tokens to come.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH = 32


def write_scripted_model(
    folder: Path, vocabulary: int, positions: int, eos: int, replies: Mapping[int, Sequence[int]]
) -> None:
    """`replies` has the tokens to follow a prompt of each length. Everywhere else the model stops."""
    signs = ((np.arange(vocabulary)[:, None] * 40503 >> np.arange(WIDTH // 2)) & 1) * 2.0 - 1
    embeddings = np.concatenate([signs, -signs], axis=1)
    following = np.full(positions, eos)
    for length, reply in replies.items():
        following[length - 1 : length - 1 + len(reply)] = reply
    tensors = {"wte.weight": embeddings, "wpe.weight": 1000 * embeddings[following]}
    for norm in ("h.0.ln_1", "h.0.ln_2", "ln_f"):
        tensors |= {f"{norm}.weight": np.ones(WIDTH), f"{norm}.bias": np.zeros(WIDTH)}
    for part in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"):
        outputs = 3 * WIDTH if part == "attn.c_attn" else WIDTH
        tensors |= {f"h.0.{part}.weight": np.zeros((WIDTH, outputs)), f"h.0.{part}.bias": np.zeros(outputs)}
    save_file(
        {name: value.astype(np.float32) for name, value in tensors.items()}, folder / "model.safetensors"
    )
    shape = {"n_embd": WIDTH, "n_inner": WIDTH, "n_layer": 1, "n_head": 1, "n_positions": positions}
    config = {"model_type": "gpt2", "vocab_size": vocabulary, **shape}
    (folder / "config.json").write_text(json.dumps(config))
