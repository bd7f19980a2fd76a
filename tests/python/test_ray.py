"""The Ray application and stages, on a cluster of this machine alone."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import isotone as package
import openai
import pytest
import ray
from isotone.ray import Generate, build_app
from isotone.ray.affinity import Affinity, prefixes
from isotone.ray.replay import DivergedError, Replay
from manual import examples
from ray import serve

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = "Tell a long story about a lighthouse."


@pytest.fixture(scope="module")
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    ray.init(address="local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


def start_serve():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    return port


def actor_of(replica):
    """The process of a replica's actor, whose grandchild is its server."""
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            if entry.read_bytes().startswith(f"ray::ServeReplica:stories:replica-{replica}".encode()):
                return int(entry.parent.name)
        except OSError:
            continue
    raise AssertionError(f"replica {replica} is not running")


def descendants(process):
    children = [
        int(word)
        for task in Path(f"/proc/{process}/task").iterdir()
        for word in (task / "children").read_text().split()
    ]
    return children + [further for child in children for further in descendants(child)]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class TestServing:
    @pytest.fixture(scope="class")
    def client(self, cluster):
        port = start_serve()
        serve.run(
            build_app(MODEL, flags=["--quantize", "q8_0", "--name", "smol", "--context", "2048"]),
            name="stories",
        )
        yield openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
        serve.shutdown()

    def test_conversations_spread_out_and_each_stays_with_its_prefix(self, client):
        conversations = [[{"role": "user", "content": f"What is {n} and {n}?"}] for n in range(3)]
        places = [set() for _ in conversations]
        for turn in range(3):
            for messages, seen in zip(conversations, places, strict=True):
                raw = client.chat.completions.with_raw_response.create(
                    model="smol", messages=messages, max_tokens=8
                )
                seen.add(raw.headers["x-isotone-replica"])
                reply = raw.parse()
                assert (
                    turn == 0
                    or reply.usage.prompt_tokens_details.cached_tokens > reply.usage.prompt_tokens - 30
                )
                messages += [
                    {"role": "assistant", "content": reply.choices[0].message.content},
                    {"role": "user", "content": "Why?"},
                ]
        assert sorted(map(len, places)) == [1, 1, 1]
        assert set.union(*places) == {"0", "1"}

    def test_other_routes_and_errors_pass_through(self, client):
        assert [model.id for model in client.models.list()] == ["smol"]
        events = list(client.responses.create(model="smol", input="Hello", max_output_tokens=16, stream=True))
        assert events[-1].response.output_text
        with pytest.raises(openai.BadRequestError, match="temperature"):
            client.completions.create(model="smol", prompt="a", temperature=-1)

    def test_a_stream_whose_replica_is_killed_goes_on_with_the_same_text(self, client):
        request = {
            "model": "smol",
            "messages": [{"role": "user", "content": STORY}],
            "max_tokens": 600,
            "extra_body": {"ignore_eos": True},
        }
        raw = client.chat.completions.with_raw_response.create(**request, stream=True)
        actor = actor_of(raw.headers["x-isotone-replica"])
        server = descendants(actor)
        chunks = []
        for chunk in raw.parse():
            chunks.append(chunk)
            if len(chunks) == 20:
                os.kill(actor, signal.SIGKILL)
        assert len({(chunk.id, chunk.created) for chunk in chunks}) == 1
        seed = chunks[-1].choices[0].seed
        alone = package.Model(MODEL, quantize="q8_0").chat(STORY, max_tokens=600, ignore_eos=True, seed=seed)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == alone.text
        deadline = time.monotonic() + 60
        while any(map(is_running, server)):
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_the_manuals_examples_run(cluster):
    start_serve()
    exec(examples("ray.md"), {})


def test_a_batch_gives_each_row_its_own_reply():
    folder = Path(__file__).resolve().parents[1] / "fixtures/llama"
    prompts = ["Hello", "a " * 5000, [{"role": "user", "content": "Again"}]]
    batch = Generate(str(folder), max_tokens=9, ignore_eos=True)({"prompt": prompts})
    assert list(batch["finish_reason"]) == ["length", "too_long", "length"]
    assert (
        batch["reply"][2] == package.Model(folder).chat("Again", max_tokens=9, ignore_eos=True, seed=0).text
    )


def event(name, index, text):
    return (
        b"data: "
        + json.dumps(
            {"id": name, "choices": [{"index": index, "text": text}]}, separators=(",", ":")
        ).encode()
        + b"\n\n"
    )


def test_a_replay_drops_what_was_sent_however_choices_interleave():
    replay = Replay()
    first = event("one", 0, "a") + event("one", 0, "data: b")
    assert replay.feed(first + event("one", 1, "x")[:9]) == first
    replay.restart()
    again = event("two", 0, "a") + event("two", 1, "x") + event("two", 0, "data: b") + b"data: [DONE]\n\n"
    assert (
        b"".join(replay.feed(bytes([byte])) for byte in again) == event("one", 1, "x") + b"data: [DONE]\n\n"
    )
    replay.restart()
    with pytest.raises(DivergedError):
        replay.feed(event("three", 0, "other"))


def test_a_shared_system_message_draws_nobody_and_a_crowded_holder_is_left():
    def asking(text):
        return prefixes(
            {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]}
        )

    affinity = Affinity(2)
    assert [affinity.choose(asking(text), [0, 1]) for text in "abba"] == [0, 1, 1, 0]
    affinity.loads[0] = 20
    assert affinity.choose(asking("a"), [0, 1]) == 1
