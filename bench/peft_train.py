#!/usr/bin/env python3
"""Train as `isotone train` does by default, with Transformers and peft, and print the speed as JSON."""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

BATCH = 4
UNLEARNED = -100


def encode(tokenizer: Any, example: dict[str, Any]) -> tuple[list[int], int]:
    """The tokens, and how many of them are not learned."""
    if "text" in example:
        return [*tokenizer.encode(example["text"]), tokenizer.eos_token_id], 1
    *asked, answer = example["messages"]
    prompt = tokenizer.encode(
        tokenizer.apply_chat_template(asked, tokenize=False, add_generation_prompt=True)
    )
    return [*prompt, *tokenizer.encode(answer["content"]), tokenizer.eos_token_id], len(prompt)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    base = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model = get_peft_model(base, LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, lr=5e-4, weight_decay=0, fused=True)
    rows = [encode(tokenizer, json.loads(line)) for line in options.data.read_text().splitlines()]

    def step(batch: list[tuple[list[int], int]]) -> None:
        width = max(len(ids) for ids, _ in batch)
        # Padding comes last, where causal attention needs no mask for it.
        inputs = torch.tensor([ids + [0] * (width - len(ids)) for ids, _ in batch])
        labels = [
            [UNLEARNED] * first + ids[first:] + [UNLEARNED] * (width - len(ids)) for ids, first in batch
        ]
        model(input_ids=inputs, labels=torch.tensor(labels), use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimiser.step()
        optimiser.zero_grad()

    step(rows[:1])  # warms up, and is not timed
    start = time.perf_counter()
    for first in range(0, len(rows), BATCH):
        step(rows[first : first + BATCH])
    seconds = time.perf_counter() - start
    tokens = sum(len(ids) for ids, _ in rows)
    print(json.dumps({"tokens": tokens, "tokens_per_second": tokens / seconds}))


if __name__ == "__main__":
    main()
