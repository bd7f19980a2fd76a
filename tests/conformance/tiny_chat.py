"""Tiny chat models for the server's tests: a puppet that says what it is told to, and hybrid ones."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
BOS, START, END = range(3)

JSON_CALL = (
    '<tool_call>\n{"name": "{{ call.name }}", "arguments": {{ call.arguments | tojson }}}\n</tool_call>'
)
XML_CALL = (
    "<tool_call>\n<function={{ call.name }}>\n{% for name, value in call.arguments | items %}"
    "<parameter={{ name }}>\n{{ value if value is string else value | tojson }}\n</parameter>\n"
    "{% endfor %}</function>\n</tool_call>"
)


def chat_template(call: str) -> str:
    """Writes the BOS itself, takes a system message only at the start, and forgets earlier reasoning."""
    return (
        "{{ bos_token }}{% if tools %}<|im_start|>system\nTools: {{ tools | tojson }}<|im_end|>\n{% endif %}"
        "{% for message in messages %}{% if message.role == 'system' and not loop.first %}"
        "{{ raise_exception('the system message must come first') }}{% endif %}"
        "<|im_start|>{{ message.role }}\n{{ message.content or '' }}"
        "{% for item in message.tool_calls or [] %}{% set call = item.function %}" + call + "{% endfor %}"
        "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n"
        "{% if enable_thinking %}<think>\n{% else %}<think>\n\n</think>\n\n{% endif %}{% endif %}"
    )


def spelling(piece: bytes) -> str:
    """As a byte-level vocabulary writes these bytes."""
    hidden = [*range(33), *range(127, 161), 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in piece)


def write_tokenizer(folder: Path, pieces: Iterable[bytes], template: str) -> None:
    """It has no merges, so a prompt is always encoded a byte at a time."""
    tokenizer = json.loads((FIXTURES / "llama" / "tokenizer.json").read_text())
    tokenizer["added_tokens"] = tokenizer["added_tokens"][: len(SPECIAL_TOKENS)]
    names = SPECIAL_TOKENS + [spelling(piece) for piece in pieces]
    tokenizer["model"] |= {"vocab": {name: index for index, name in enumerate(names)}, "merges": []}
    bos = SPECIAL_TOKENS[BOS]
    tokenizer["post_processor"]["single"].insert(0, {"SpecialToken": {"id": bos, "type_id": 0}})
    tokenizer["post_processor"]["special_tokens"] = {bos: {"id": bos, "ids": [BOS], "tokens": [bos]}}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"bos_token": bos, "eos_token": SPECIAL_TOKENS[END], "tokenizer_class": "TokenizersBackend"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "chat_template.jinja").write_text(template)


def write_hybrid(folder: Path, fixture: str) -> Path:
    """A fixture with a vocabulary of 96, and a tokenizer for most of ASCII."""
    shutil.copytree(FIXTURES / fixture, folder)
    characters = [bytes([byte]) for byte in [10, *range(32, 127)] if byte not in b"^`~"]
    write_tokenizer(folder, characters, chat_template(JSON_CALL))
    return folder


def cut(script: str) -> list[bytes]:
    """Into different pieces of about three bytes, with no regard for characters or markup."""
    pieces: list[bytes] = []
    rest = script.encode()
    while rest:
        size = 3
        while rest[:size] in pieces and size < len(rest):
            size += 1
        while rest[:size] in pieces:
            rest = pieces.pop() + rest
            size = len(rest)
        pieces.append(rest[:size])
        rest = rest[size:]
    return pieces


class Puppet:
    """A model whose logits are all zero, with a token for each piece of its scripts."""

    def __init__(self, folder: Path, scripts: Iterable[str], call: str = JSON_CALL) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        pieces = [bytes([byte]) for byte in range(256)] + [piece for text in scripts for piece in cut(text)]
        self.ids = {piece: index for index, piece in enumerate(dict.fromkeys(pieces), len(SPECIAL_TOKENS))}
        write_tokenizer(folder, self.ids, chat_template(call))
        width, vocabulary = 32, len(SPECIAL_TOKENS) + len(self.ids)
        config = json.loads((FIXTURES / "llama" / "config.json").read_text())
        config |= dict.fromkeys(["hidden_size", "intermediate_size", "head_dim"], width)
        config |= dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1)
        config |= {"vocab_size": vocabulary, "max_position_embeddings": 8192, "dtype": "float32"}
        (folder / "config.json").write_text(json.dumps(config))
        matrices = [f"self_attn.{name}" for name in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
        norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
        shapes: dict[str, tuple[int, ...]] = {"embed_tokens": (vocabulary, width)}
        shapes |= {f"layers.0.{name}_proj": (width, width) for name in matrices}
        shapes |= dict.fromkeys(norms, (width,))
        tensors = {f"model.{name}.weight": np.zeros(shape, np.float32) for name, shape in shapes.items()}
        save_file(tensors, folder / "model.safetensors")

    def says(self, script: str) -> dict[str, Any]:
        """The fields of a request that put the pieces in order: each is the best until it is penalised."""
        ids = [self.ids[piece] for piece in cut(script)] + [END]
        bias = {str(token): 50 - place / len(ids) for place, token in enumerate(ids)}
        return {"logit_bias": bias, "presence_penalty": 2, "temperature": 0}
