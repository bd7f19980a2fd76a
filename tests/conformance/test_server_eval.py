"""lm-eval scores a log-likelihood task through the server as it does with Transformers."""

import datasets
import lm_eval
import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from lm_eval.models.openai_completions import LocalCompletionsAPI
from lm_eval.tasks import TaskManager
from serving import Server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    ("The capital of France is", ["Paris", "a spoon", "Madrid"], 0),
    ("Water freezes at zero degrees", ["of freedom", "Celsius", "below the moon"], 1),
    ("A week has", ["three hands", "forty days", "seven days"], 2),
    ("The opposite of hot is", ["cold", "warm", "café au lait"], 0),
    ("Seventeen times twenty-three is", ["381", "391", "401"], 1),
    ("The longest river of Norway is the", ["Nile", "Tana", "Glomma"], 2),
]
TASK = {
    "task": "everyday_facts",
    "output_type": "multiple_choice",
    "test_split": "test",
    "custom_dataset": lambda **_: {
        "test": datasets.Dataset.from_list(
            [dict(zip(["start", "endings", "answer"], row, strict=True)) for row in QUESTIONS]
        )
    },
    "doc_to_text": "start",
    "doc_to_choice": "endings",
    "doc_to_target": "answer",
    "metric_list": [{"metric": "acc"}, {"metric": "acc_norm"}],
}


def evaluate(model):
    """The two accuracies, and for each ending its log-likelihood and whether it is the greedy one."""
    tasks = TaskManager(include_defaults=False)
    report = lm_eval.simple_evaluate(model, tasks=[dict(TASK)], task_manager=tasks, bootstrap_iters=0)
    scores = report["results"][TASK["task"]]
    endings = [ending for sample in report["samples"][TASK["task"]] for ending in sample["filtered_resps"]]
    return (scores["acc,none"], scores["acc_norm,none"]), *zip(*endings, strict=True)


def test_lm_eval_scores_as_with_transformers(isotone_binary):
    with Server(isotone_binary, MODEL, "--quantize", "f32", "--kv", "f32") as server:
        url = server.url + "/v1/completions"
        client = LocalCompletionsAPI(model=MODEL, base_url=url, tokenizer_backend="huggingface", batch_size=6)
        accuracy, likelihoods, greedy = evaluate(client)
    weights = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    expected_accuracy, expected_likelihoods, expected_greedy = evaluate(HFLM(weights, batch_size=6))
    assert accuracy == expected_accuracy
    assert likelihoods == pytest.approx(expected_likelihoods, abs=1e-3)
    assert greedy == expected_greedy
    assert any(greedy)
