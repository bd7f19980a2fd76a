"""Adapters in the running server: choosing them, learning them, and taking them back."""

import http.client
import json
import random
import resource
import shutil
import string
import threading
import time
from contextlib import suppress

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from serving import RefusedError, Server, wait_until
from tiny_chat import FIXTURES

MODEL = FIXTURES / "llama"
LONG_PROMPT = [5 + place * 7 % 200 for place in range(300)]
HELLO = [{"role": "user", "content": "Hello"}]
LABELS = {"x": "A", "q": "B", "z": "C"}
# The model's weights are random, so it needs large steps and has no general knowledge to lose.
LEARNING = ["--learn", "--general-rise", 100, "--set", "learning.rate=0.01", "--set", "learning.rank=4"]


def serve(binary, folder, *flags):
    return Server(binary, MODEL, "--threads", 1, "--adapters", folder, *flags)


def matrices(seed, width=64):
    draws = np.random.default_rng(seed)
    return [draws.normal(0, 0.3, shape).astype(np.float32) for shape in [(2, width), (96, 2)]]


def write_peft(folder, seed, width=64, base="tiny"):
    folder.mkdir(exist_ok=True)
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "base_model_name_or_path": base}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    names = [f"base_model.model.model.layers.0.mlp.up_proj.lora_{side}.weight" for side in "AB"]
    save_file(dict(zip(names, matrices(seed, width), strict=True)), folder / "adapter_model.safetensors")


def write_gguf(path, seed):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
    for side, matrix in zip("ab", matrices(seed), strict=True):
        writer.add_tensor(f"blk.0.ffn_up.weight.lora_{side}", matrix)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def labelled(first, end):
    """The last letter of a prompt gives its label."""
    letters = [random.Random(number).choice(list(LABELS)) for number in range(first, end)]
    return [{"prompt": f"{n} {it}", "completion": LABELS[it]} for n, it in enumerate(letters, first)]


def complete(server, model, prompt=LONG_PROMPT, tokens=4):
    return server.post(
        "/v1/completions", model=model, prompt=prompt, max_tokens=tokens, temperature=0, logprobs=0
    )


def bits(server, model):
    return complete(server, model)["choices"][0]["logprobs"]


def right_answers(server, model):
    tests = labelled(9000, 9030)
    return sum(
        complete(server, model, it["prompt"], 1)["choices"][0]["text"] == it["completion"] for it in tests
    )


def send(server, method, path, body=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    try:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def describe(server, name):
    return json.loads("".join(server.lines(f"/v1/adapters/{name}")))


def learn(server, name, examples, **fields):
    server.post(f"/v1/adapters/{name}/examples", examples=examples, **fields)
    wait_until(lambda: describe(server, name)["state"] in ("collecting", "refused", "failed"))
    return describe(server, name)


def stored_examples(folder):
    count = json.loads((folder / "learned.json").read_text())["examples"]
    return [json.loads(line) for line in (folder / "examples.jsonl").read_bytes().split(b"\n")[:count]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("adapters")


@pytest.fixture(scope="module")
def server(isotone_binary, folder):
    write_peft(folder / "one", 1)
    write_gguf(folder / "two.gguf", 2)
    with serve(isotone_binary, folder, *LEARNING) as running:
        yield running


def test_each_reply_equals_a_fresh_servers_as_adapters_come_and_change(isotone_binary, tmp_path):
    def fresh(*adapters):
        flags = [word for adapter in adapters for word in ("--adapter", f"{tmp_path}/{adapter}")]
        with Server(isotone_binary, MODEL, "--threads", 1, *flags) as other:
            return bits(other, "any")

    with serve(isotone_binary, tmp_path) as server:
        assert (bare := bits(server, "llama")) == fresh()
        write_peft(tmp_path / "a", 1)
        write_gguf(tmp_path / "b.gguf", 2)
        assert (first := bits(server, "a")) == fresh("a") != bare
        assert bits(server, "b") == fresh("b.gguf") != first
        assert bits(server, "a:0.5+b:-1") == fresh("a:0.5", "b.gguf:-1")
        assert complete(server, "a")["usage"]["prompt_tokens_details"]["cached_tokens"] > 250
        write_peft(tmp_path / "a", 3)
        assert bits(server, "a") == fresh("a") != first
        assert [model["id"] for model in json.loads(send(server, "GET", "/v1/models")[1])["data"]] == [
            "llama",
            "a",
            "b",
        ]
        for method, path in [("POST", "/c/examples"), ("POST", "/a/rollback"), ("DELETE", "/a")]:
            status, body = send(server, method, "/v1/adapters" + path)
            assert status == 403
            assert b"--learn" in body


@pytest.mark.parametrize(
    ("path", "fields", "text_of"),
    [
        (
            "/v1/chat/completions",
            {"messages": HELLO},
            lambda reply: reply["choices"][0]["message"]["content"],
        ),
        ("/v1/completions", {"prompt": "Hello"}, lambda reply: reply["choices"][0]["text"]),
        ("/v1/responses", {"input": "Hello"}, lambda reply: reply["output"][0]["content"][0]["text"]),
        ("/v1/messages", {"messages": HELLO}, lambda reply: reply["content"][0]["text"]),
    ],
)
def test_every_route_takes_a_stack_and_names_it(server, path, fields, text_of):
    fields = fields | {"max_tokens": 12, "temperature": 0, "ignore_eos": True}
    reply = server.post(path, model="one:2+two", **fields)
    assert reply["model"] == "one:2+two"
    assert text_of(reply) != text_of(server.post(path, **fields))
    assert '"one:2+two"' in json.dumps(next(server.events(path, model="one:2+two", **fields)))


def test_a_wrong_choice_is_refused_by_name(server, folder):
    write_peft(folder / "foreign", 1, width=48, base="acme/other-model")
    write_peft(folder / "broken", 1)
    (folder / "broken" / "adapter_model.safetensors").write_bytes(b"short")
    for model, status, words in [
        ("foreign", 400, "foreign: this adapter was made for acme/other-model"),
        ("broken", 400, "broken/adapter_model.safetensors"),
        ("onee", 404, '"onee"'),
        (f"../{folder.name}/one", 404, "no model or adapter"),
        ("one+", 404, "no model or adapter"),
        ("one:much", 400, "a weight is a number"),
        ("one:nan", 400, "a weight is a number"),
        ("one@1", 400, "has no versions"),
        ("one@x", 400, "a version is a whole number"),
        ("+".join(["one"] * 17), 400, "more than 16"),
    ]:
        with pytest.raises(RefusedError, match=f"^{status}") as refusal:
            complete(server, model)
        assert words in refusal.value.message


def test_examples_come_in_any_form_and_a_bad_one_stores_nothing(server, folder):
    one, two = (json.dumps(example) for example in labelled(0, 2))
    for body in [f"\ufeff{one}\r\n\r\n{two}\r\n", f"[{one},\n{two}]", one, two]:
        status, reply = send(server, "POST", "/v1/adapters/few/examples", body.encode())
        assert status == 200
        assert "more examples" in json.loads(reply)["status"]
    for name, body, words in [
        ("few", f'{one}\n\n{{"prompt": 3, "completion": "a"}}', b"line 3: prompt must be a string"),
        ("few", f'{{"examples": [{one}, {{"messages": {json.dumps(HELLO)}}}]}}', b"examples[1]"),
        ("few", f'{{"examples": [{one}], "styleonly": true}}', b"styleonly is not supported"),
        ("few", json.dumps({"text": "long " * 3000}), b"tokens"),
        ("few", "[]", b"no examples"),
        ("one", one, b"not learned here"),
        ("llama", one, b"the model's name"),
        ("../few", one, b"cannot name an adapter"),
    ]:
        status, reply = send(server, "POST", f"/v1/adapters/{name}/examples", body)
        assert status == 400
        assert words in reply
    assert stored_examples(folder / "few") == labelled(0, 2) * 3
    assert [describe(server, "few")[key] for key in ("state", "needed", "version")] == ["collecting", 18, 0]
    assert bits(server, "few") == bits(server, "llama")


def test_versions_are_learned_pinned_undone_exported_and_deleted(server, folder, isotone):
    [first] = learn(server, "labels", labelled(0, 120))["versions"]
    assert first["evidence"]["claim"] == "answers"
    assert first["evidence"]["held_out_examples"] == 30
    assert right_answers(server, "labels") >= 27 > 15 > right_answers(server, "llama")
    first_bits = bits(server, "labels")

    swapped = [
        it | {"completion": it["completion"].translate(str.maketrans("ABC", "BCA"))}
        for it in labelled(0, 120)
    ]
    assert learn(server, "labels", swapped)["version"] == 2
    assert right_answers(server, "labels") <= 3
    assert bits(server, "labels@1") == first_bits != bits(server, "labels")

    fields = {"prompt": "x", "max_tokens": 1500, "temperature": 0, "ignore_eos": True}
    stream = server.events("/v1/completions", model="labels", **fields)
    chunks = [next(stream)]
    isotone("adapter", "rollback", folder, "labels")
    chunks += stream
    assert {chunk["model"] for chunk in chunks} == {"labels@2"}
    whole = server.post("/v1/completions", model="labels@2", **fields)["choices"][0]["text"]
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == whole

    assert complete(server, "labels")["model"] == "labels@1"
    assert bits(server, "labels") == first_bits
    undone = learn(server, "labels", labelled(500, 501))
    assert [undone[key] for key in ("version", "set_aside", "state")] == [1, 120, "collecting"]
    assert (
        json.loads(isotone("adapter", "list", folder, "labels", "--json"))["versions"] == undone["versions"]
    )
    assert b"* 1" in isotone("adapter", "list", folder, "labels")

    isotone("adapter", "export", folder, "labels@1", "--out", folder / "exported")
    assert bits(server, "exported") == first_bits
    for file in (folder / "exported").iterdir():
        assert send(server, "GET", f"/v1/adapters/labels@1/{file.name}") == (200, file.read_bytes())
    full = sum(
        tensor.nbytes for tensor in load_file(folder / "exported" / "adapter_model.safetensors").values()
    )
    assert 4 * sum(file.stat().st_size for file in (folder / "labels").glob("*.delta")) < 2 * full

    assert server.post("/v1/adapters/labels/rollback", version=0)["version"] == 0
    assert bits(server, "labels") == bits(server, "llama")
    assert send(server, "DELETE", "/v1/adapters/labels")[0] == 200
    assert send(server, "GET", "/v1/adapters/labels")[0] == 404
    assert not (folder / "labels").exists()


@pytest.mark.parametrize("learned_first", [0, 120])
def test_shuffled_labels_publish_nothing_unless_as_a_style(server, learned_first):
    name = f"shuffled-{learned_first}"
    before = learn(server, name, labelled(0, learned_first))["version"] if learned_first else 0
    examples = labelled(200, 320)
    answers = random.Random(1).sample([example["completion"] for example in examples], len(examples))
    result = learn(
        server, name, [it | {"completion": answer} for it, answer in zip(examples, answers, strict=True)]
    )
    assert (result["state"], result["version"]) == ("refused", before)
    assert result["refused"]["held_out_after"] < 0.9 * result["refused"]["held_out_before"]
    assert result["refused"]["control"]["chance"] > 0.01
    assert learn(server, name, [], style_only=True)["versions"][-1]["evidence"]["claim"] == "style"


def test_plain_text_is_a_style_but_not_at_the_cost_of_general_text(isotone_binary, server, tmp_path):
    verses = [{"text": f"la la la {number} la la"} for number in range(20)]
    assert learn(server, "verse", verses)["versions"][0]["evidence"]["claim"] == "style"
    # The only text that a random model has to lose is what it would write itself.
    vocabulary = json.loads((MODEL / "tokenizer.json").read_text())["model"]["vocab"]
    capitals = {vocabulary[letter]: 100 for letter in string.ascii_uppercase}
    own = server.post("/v1/completions", prompt="A", max_tokens=40, temperature=0, logit_bias=capitals)
    (tmp_path / "general.txt").write_text("A" + own["choices"][0]["text"])
    strict = [*LEARNING, "--general-rise", 0, "--general-text", tmp_path / "general.txt"]
    with serve(isotone_binary, tmp_path, *strict) as other:
        assert "general text rose" in learn(other, "verse", verses)["refused"]["verdict"]


def test_fifty_kills_lose_nothing_that_was_acknowledged(isotone_binary, isotone, tmp_path):
    """Each adapter has one round's examples, so that rounds are short and some kills meet a publication."""
    acknowledged, published, draws = {}, {}, random.Random(1)

    def post_and_watch(server, name):
        with suppress(OSError, http.client.HTTPException, ValueError):
            for first in range(0, 20, 2):
                batch = [{"text": f"la la {number}"} for number in (first, first + 1)]
                server.post(f"/v1/adapters/{name}/examples", examples=batch)
                acknowledged.setdefault(name, []).extend(batch)
            while True:
                for known in list(acknowledged)[-4:]:
                    for version in describe(server, known)["versions"]:
                        published[f"{known}@{version['version']}"] = version["digest"]
                time.sleep(0.01)

    for turn in range(50):
        with serve(isotone_binary, tmp_path, *LEARNING) as server:
            client = threading.Thread(target=post_and_watch, args=(server, f"n{turn}"))
            client.start()
            time.sleep(draws.uniform(0, draws.choice([0.03, 0.5])))
            server.process.kill()
            client.join()

    with serve(isotone_binary, tmp_path, *LEARNING) as server:
        wait_until(lambda: all(describe(server, name)["state"] == "collecting" for name in acknowledged))
        for name, examples in acknowledged.items():
            stored = stored_examples(tmp_path / name)
            assert stored[: len(examples)] == examples
            assert len(stored) - len(examples) in (0, 2)
        # The same examples give the same bits, however often a round was begun again.
        whole = [name for name in acknowledged if describe(server, name)["needed"] == 20]
        assert len({json.dumps(bits(server, f"{name}@1")) for name in whole}) == 1
        for pinned, digest in published.items():
            assert describe(server, pinned.split("@")[0])["versions"][0]["digest"] == digest
    assert published


def test_a_full_disk_refuses_examples_and_delays_a_version_but_loses_neither(isotone_binary, tmp_path):
    with serve(isotone_binary, tmp_path, *LEARNING) as server:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))
        assert "File too large" in learn(server, "labels", labelled(0, 120))["status"]
        with pytest.raises(RefusedError, match="500.*File too large"):
            server.post("/v1/adapters/labels/examples", examples=labelled(120, 240))
        shutil.copytree(tmp_path / "labels", tmp_path / "as-if-killed")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        for name in ["labels", "as-if-killed"]:
            wait_until(lambda name=name: describe(server, name)["version"] == 1)
            assert stored_examples(tmp_path / name) == labelled(0, 120)
        assert bits(server, "labels") == bits(server, "as-if-killed")
