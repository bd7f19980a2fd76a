"""The installed Python package, on the tiny fixtures."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import isotone as package
import numpy as np
import pytest
from pydantic import BaseModel
from safetensors.torch import load_file

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
LLAMA = FIXTURES / "llama"
SEEDED = {"max_tokens": 20, "seed": 3, "ignore_eos": True}
ENDLESS = {"max_tokens": 10**6, "ignore_eos": True}
ENDLESS_MODEL = f"""
import isotone, threading, warnings
warnings.simplefilter("ignore")
model = isotone.Model({str(LLAMA)!r}, context=10**6, threads=1)
"""


@pytest.fixture(scope="module")
def model():
    return package.Model(LLAMA, threads=1)


@pytest.fixture(scope="module")
def endless():
    with pytest.warns(package.IsotoneWarning, match="may ramble"):
        return package.Model(LLAMA, context=10**6, threads=1)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_every_way_of_asking_gives_the_commands_reply(model):
    command = [Path(sys.executable).with_name("isotone"), "run", LLAMA, "Hello", "--json", "--ignore-eos"]
    expected = json.loads(subprocess.check_output([*command, "-n", "20", "--seed", "3"]))
    reply = model.chat("Hello", **SEEDED)
    assert (str(reply), reply.ids) == (expected["text"], expected["ids"])
    messages = [{"role": "user", "content": "Hello"}]
    assert model.complete(np.array(model.tokenize_chat(messages)), **SEEDED).ids == reply.ids
    stream = model.stream(messages, **SEEDED)
    assert "".join(stream) == stream.reply.text == reply.text

    async def ask():
        pieces = [piece async for piece in model.stream("Hello", **SEEDED)]
        return "".join(pieces), (await model.achat("Hello", **SEEDED)).text

    assert asyncio.run(ask()) == (reply.text, reply.text)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: model.chat("Hello", **SEEDED).text, range(16))) == {reply.text}


def test_arrays_in_memory_give_the_logits_of_transformers():
    tensors = {
        name: tensor.float().numpy() for name, tensor in load_file(LLAMA / "model.safetensors").items()
    }
    files = {"config.json": json.loads((LLAMA / "config.json").read_text())}
    loaded = package.Model.from_memory(files, tensors, quantize="f32", kv="f32")
    ids = [int(word) for word in (FIXTURES / "prompt.txt").read_text().split(",")]
    np.testing.assert_allclose(loaded.logits(ids), np.load(LLAMA / "logits.npy"), atol=1e-4)
    assert np.array_equal(loaded.logits(ids, first=-1)[0], loaded.session().append(ids))


def test_a_pydantic_model_is_a_schema(model):
    class Answer(BaseModel):
        sure: bool

    assert isinstance(model.chat("Hello", schema=Answer, seed=1).parsed, Answer)
    with pytest.raises(package.Error, match="cut off"):
        _ = model.chat("Hello", schema=Answer, max_tokens=2).parsed


def test_text_keeps_its_nuls_and_its_characters(model):
    text = "a\0b \U0001f600"
    assert model.detokenize(model.tokenize(text)) == text


@pytest.mark.parametrize(
    ("call", "kind", "phrase"),
    [
        (lambda model: model.chat("a", temprature=0), package.UsageError, "temprature"),
        (lambda model: model.chat("a", temperature=float("nan")), package.UsageError, "float"),
        (lambda model: model.chat("a", schema=int), package.UsageError, "Pydantic"),
        (lambda model: list(model.stream([{"role": "user"}])), package.UsageError, "content is missing"),
        (lambda model: model.complete([1] * 5000), package.TooLongError, "5000 tokens"),
        (lambda model: model.logits([1.5]), package.UsageError, "whole numbers"),
        (lambda model: model.logits([2**32 + 1]), package.UsageError, "4294967297"),
        (lambda model: package.Model(LLAMA, thread=1), package.UsageError, "'thread' is not one of"),
        (lambda model: package.Model("missing.gguf"), package.Error, "no such file"),
    ],
)
def test_a_mistake_names_its_cause(model, call, kind, phrase):
    with pytest.raises(kind, match=phrase):
        call(model)


def test_leaving_a_stream_or_cancelling_a_task_ends_its_request(endless):
    for _ in endless.stream("a", **ENDLESS):
        assert endless.status()["running"] == 1  # so the GIL is free while it runs
        break
    assert endless.status()["running"] == 0
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(endless.achat("a", **ENDLESS), 0.2))
    wait_until(lambda: endless.status()["running"] == 0)


def test_ctrl_c_ends_a_reply_and_the_model_goes_on(endless):
    def interrupt():
        wait_until(lambda: endless.status()["running"] == 1)
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        endless.chat("a", **ENDLESS)
    signal.signal(signal.SIGINT, previous)
    assert len(endless.chat("a", **SEEDED).ids) == 20


def test_a_program_may_end_while_replies_run():
    script = f"""{ENDLESS_MODEL}
threading.Thread(target=model.chat, args=["a"], kwargs={ENDLESS}, daemon=True).start()
pieces = iter(model.stream("a", **{ENDLESS}))
next(pieces)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_run_of_training_reports_and_its_adapter_loads(model, tmp_path):
    data = tmp_path / "data.jsonl"
    data.write_text("".join(json.dumps({"prompt": f"{n}", "completion": "the"}) + "\n" for n in range(8)))
    steps = []
    report = package.train(LLAMA, data, tmp_path / "out", on_progress=lambda now: steps.append(now["step"]))
    assert steps == list(range(report["steps"] + 1))
    model.load_adapter("mine", tmp_path / "out")
    assert not np.array_equal(model.session("mine").append([5]), model.session().append([5]))


def test_embeddings_scores_and_experts():
    texts = ["The tide comes in.", "Hello"]
    embedder = package.Embedder(FIXTURES / "bert")
    assert np.array_equal(embedder.embed(texts)[1], embedder.embed("Hello"))
    ranker = package.Embedder(FIXTURES / "bert-cross-encoder")
    assert ranker.rerank("tide", texts)[1] == ranker.rerank("tide", texts[1:])[0]
    experts = package.Model(FIXTURES / "olmoe", settings={"moe.cache.maxBytes": "1M"}).experts
    experts.pin([(1, 2)])
    experts.clear()
    assert experts.status()["residents"] == [[1, 2]]
