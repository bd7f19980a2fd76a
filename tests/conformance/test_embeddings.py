"""Embeddings and scores against sentence-transformers, with Isotone's default settings."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from huggingface_hub import snapshot_download

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
sys.path.insert(0, str(FIXTURES))

import make_embedders as oracle  # noqa: E402

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
LEAST_COSINE = 0.9999

TEXTS = [
    "A river runs through the old town, and two bridges cross it.",
    "x",
    "  Ça coûte 3,50 €, n'est-ce pas? 東京 😀\tdone  ",
    "title [SEP] abstract",
    "int main() { return argc > 1 ? 0 : -1; }",
    "The town has had two bridges since the flood. " * 80,  # longer than every context here
]


def lines(texts):
    return "".join(f"{text}\n" for text in texts).encode()


def assert_same_embeddings(isotone, model, expected, *flags):
    output = isotone("embed", model, "--truncate", *flags, stdin=lines(TEXTS))
    actual = np.array([json.loads(line) for line in output.splitlines()])
    assert actual.shape == expected.shape
    lengths, expected_lengths = np.linalg.norm(actual, axis=1), np.linalg.norm(expected, axis=1)
    cosines = (actual * expected).sum(axis=1) / lengths / expected_lengths
    print(f"least cosine {cosines.min():.7f}")
    assert cosines.min() >= LEAST_COSINE
    np.testing.assert_allclose(lengths, expected_lengths, rtol=1e-2)


def assert_same_scores(isotone, model, query, tolerance):
    output = isotone("rerank", model, query, "--json", "--truncate", stdin=lines(TEXTS))
    results = [json.loads(line) for line in output.splitlines()]
    expected = oracle.expected_scores(model, query, TEXTS)
    assert [result["document"] for result in results] == [TEXTS[index] for index in np.argsort(-expected)]
    difference = max(abs(result["score"] - expected[result["index"]]) for result in results)
    print(f"largest difference {difference:.5f}")
    assert difference < tolerance


@pytest.fixture(scope="module")
def minilm_embeddings():
    return oracle.expected_embeddings(MINILM, TEXTS)


def test_minilm_from_the_hub(isotone, minilm_embeddings):
    assert_same_embeddings(isotone, MINILM, minilm_embeddings)


def test_minilm_as_gguf(isotone, minilm_embeddings, llama_cpp_source, tmp_path, monkeypatch):
    if not (llama_cpp_source / "conversion").is_dir():
        pytest.skip("ISOTONE_LLAMA_CPP has no converter")
    monkeypatch.syspath_prepend(llama_cpp_source / "gguf-py")
    monkeypatch.syspath_prepend(llama_cpp_source)
    folder = snapshot_download(MINILM, allow_patterns=["*.json", "model.safetensors"])
    oracle.convert(Path(folder), tmp_path / "model.gguf", known_tokenizer=True)
    # The file does not record max_seq_length.
    assert_same_embeddings(isotone, tmp_path / "model.gguf", minilm_embeddings, "--context", 256)


def test_real_cross_encoder(isotone):
    assert_same_scores(isotone, CROSS_ENCODER, "How many bridges does the town have?", tolerance=0.01)


@pytest.mark.parametrize("name", ["bert", "qwen3-embedder", "embedding-gemma"])
def test_tiny_model(isotone, name):
    assert_same_embeddings(isotone, FIXTURES / name, oracle.expected_embeddings(FIXTURES / name, TEXTS))


@pytest.mark.parametrize("pooling", ["mean", "cls", "lasttoken"])
def test_prompt_left_out_of_pooling_then_dense_with_bias_and_tanh(isotone, tmp_path, pooling):
    folder = shutil.copytree(FIXTURES / "bert", tmp_path / "model")
    pooling_config = {"embedding_dimension": 64, "pooling_mode": pooling, "include_prompt": False}
    oracle.write_json(folder / "1_Pooling" / "config.json", pooling_config)
    model_config = {"prompts": {"query": "the query, "}, "truncate_dim": 17}
    oracle.write_json(folder / "config_sentence_transformers.json", model_config)
    oracle.write_json(folder / "2_Dense" / "config.json", {"in_features": 64, "out_features": 21})
    weights = {
        "linear.weight": oracle.random_tensor("w", 21, 64),
        "linear.bias": oracle.random_tensor("b", 21),
    }
    safetensors.torch.save_file(weights, folder / "2_Dense" / "model.safetensors")
    (folder / "modules.json").write_text((folder / "modules.json").read_text().replace("Normalize", "Dense"))
    expected = oracle.expected_embeddings(folder, TEXTS, prompt_name="query")
    assert_same_embeddings(isotone, folder, expected, "--prompt", "query")


def test_decoder_with_a_score_head(isotone, tmp_path):
    config = oracle.QWEN3 | {"num_labels": 1, "pad_token_id": 3, "max_position_embeddings": 200}
    oracle.save_model(oracle.Embedder(config, pooling=None), tmp_path)
    assert_same_scores(isotone, tmp_path, "Who asks?", tolerance=0.01)
