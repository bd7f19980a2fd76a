"""A request gets the same bits among others, from the cache, after a restart, and whoever leaves."""

import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from serving import Server, wait_until
from tiny_chat import FIXTURES, write_hybrid

CHAT = "/v1/chat/completions"
COMPLETE = "/v1/completions"
LLAMA = FIXTURES / "llama"
EXACT = {"return_token_ids": True, "ignore_eos": True, "seed": 1}
SCORED = {"logprobs": True, "top_logprobs": 2, **EXACT}
ENDLESS = {"prompt": "Hello", "n": 128, "max_tokens": 2000, "ignore_eos": True, "stream": True}


def words(seed, count):
    return " ".join(random.Random(seed).choices(["the", "user", "asks", "same", "tongue", "in"], k=count))


def user(text):
    return {"role": "user", "content": text}


def streamed_choices(server, path, fields):
    choices = [event["choices"][0] for event in server.events(path, **fields)]
    return sorted(choices, key=lambda choice: choice["index"])


def mixed_request(seed):
    draw = random.Random(seed)
    text = words(draw.randrange(3), 100) + words(seed, draw.randrange(200))
    fields = {
        **EXACT,
        "seed": seed,
        "max_tokens": draw.randrange(1, 150),
        "temperature": draw.choice([0, 0.7, 1.5]),
    }
    fields |= draw.choice([{}, {"n": 2}, {"stop": "ee"}, {"presence_penalty": 1, "logit_bias": {"70": 3}}])
    if seed % 4 == 0:
        return COMPLETE, fields | {"prompt": text, "logprobs": 2, "echo": seed % 8 == 0}
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    tool = {"type": "function", "function": {"name": "f", "parameters": schema}}
    extra = [{}, {"json_schema": schema}, {"tools": [tool], "tool_choice": "required"}][seed % 4 - 1]
    return CHAT, SCORED | fields | extra | {"messages": [user(text)]}


@pytest.fixture(params=["llama", "qwen35", "gemma3"])
def model(request, tmp_path):
    """Plain attention, recurrent layers, and sliding windows."""
    return LLAMA if request.param == "llama" else write_hybrid(tmp_path / "model", request.param)


def test_one_prompt_alone_eight_at_once_and_cached(isotone_binary):
    model, flags = "HuggingFaceTB/SmolLM2-135M-Instruct", ["--quantize", "q8_0"]
    fields = {"messages": [user("Name three rivers. " * 20)], "max_tokens": 12, "temperature": 0, **SCORED}
    with Server(isotone_binary, model, *flags) as server:
        alone, cached = server.post(CHAT, **fields), server.post(CHAT, **fields)
    with Server(isotone_binary, model, *flags) as server, ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda _: server.post(CHAT, **fields), range(8)))
    assert alone["stats"]["cached_tokens"] == 0 < cached["stats"]["cached_tokens"]
    assert [result["choices"] for result in [cached, *together]] == [alone["choices"]] * 9


def test_32_mixed_requests_get_the_bits_they_get_alone(isotone_binary, model):
    requests = [mixed_request(seed) for seed in range(48)]
    stayers = [index for index in range(48) if index % 3]
    with Server(isotone_binary, model, "--threads", 1) as server:
        alone = {index: streamed_choices(server, *requests[index]) for index in stayers}

    def arrive(index):
        draw = random.Random(index)
        time.sleep(draw.random() / 5)
        path, fields = requests[index]
        if index in stayers:
            return streamed_choices(server, path, fields)
        if index % 2:
            return server.send(path, fields).close()
        events = server.events(path, **fields | {"max_tokens": 1000})
        list(islice(events, draw.randrange(1, 20)))
        return events.close()

    # The cache is too small for them all, so some wait and some are preempted.
    flags = ["--threads", 2, "--chunk", 48, "--set", "kvcache.totalPositions=2048", "--parallel", 24]
    with Server(isotone_binary, model, *flags) as server, ThreadPoolExecutor(48) as pool:
        together = list(pool.map(arrive, range(48)))
        wait_until(lambda: server.metrics()["requests_running"] == 0)
        assert server.metrics()["cache_used_positions"] == 0
    assert {index: together[index] for index in stayers} == alone


def test_clients_that_leave_cost_nothing_more_and_change_nothing(isotone_binary):
    length = 60_000
    fields = {"prompt": "the user", "max_tokens": 50, "logprobs": 1, **EXACT}
    with Server(
        isotone_binary, LLAMA, "--threads", 1, "--context", 65536, "--chunk", 4, "--parallel", 1
    ) as server:
        alone = server.post(COMPLETE, **fields)["choices"]
        prefilling = server.send(COMPLETE, {"prompt": [70] * length})
        wait_until(lambda: server.metrics()["sequences_running"] == 1)
        queued = server.send(COMPLETE, ENDLESS)
        with ThreadPoolExecutor() as pool:
            stayer = pool.submit(server.post, COMPLETE, **fields)
            wait_until(lambda: server.metrics()["requests_queued"] == 2)
            queued.close()
            wait_until(lambda: server.metrics()["requests_queued"] == 1)
            prefilling.close()
            assert stayer.result()["choices"] == alone
        metrics = server.metrics()
    assert metrics["generated_tokens_total"] == 100
    assert metrics["steps_total"] < length / 4 / 2
    assert metrics[f'requests_total{{route="{COMPLETE}",status="499"}}'] == 2


def test_a_client_that_stops_reading_is_dropped(isotone_binary):
    with Server(isotone_binary, LLAMA, "--threads", 1, "--idle", 1) as server:
        reader = server.send(COMPLETE, ENDLESS | {"logprobs": 20})
        wait_until(lambda: " 499 " in server.log())
        assert server.metrics()["generated_tokens_total"] < ENDLESS["n"] * ENDLESS["max_tokens"] / 2
        reader.close()


def test_the_next_turn_an_edit_and_a_restart_reuse_the_prefix(isotone_binary, model, tmp_path):
    start = [{"role": "system", "content": words(1, 150)}, user(words(2, 40))]
    earlier = [*start, {"role": "assistant", "content": words(3, 10)}]
    second, edited = [*earlier, user("the same " + words(4, 60))], [*earlier, user("in " + words(5, 60))]
    third = [*edited, {"role": "assistant", "content": words(6, 10)}, user("asks")]

    def ask(messages):
        return server.post(CHAT, messages=messages, max_tokens=8, **SCORED)

    def check(messages, shared_with):
        """Returns the reply, which must have reused all but the last few tokens that the two share."""
        one, other = (server.post("/tokenize", messages=each)["tokens"] for each in (messages, shared_with))
        shared = next(at for at, (a, b) in enumerate(zip([*one, -1], [*other, -2], strict=False)) if a != b)
        result = ask(messages)
        assert shared - 64 <= result["usage"]["prompt_tokens_details"]["cached_tokens"] <= shared + 8
        return result["choices"]

    flags = ["--threads", 1, "--cache-dir", tmp_path / "cache"]
    with Server(isotone_binary, model, *flags) as server:
        ask(start)
        warm = [check(second, start), check(edited, second)]
    with Server(isotone_binary, model, *flags) as server:
        warm.append(check(third, edited))
    for messages, choices in zip([second, edited, third], warm, strict=True):
        with Server(isotone_binary, model, "--threads", 1) as server:
            assert ask(messages)["choices"] == choices


def test_the_disk_cache_survives_a_kill_and_drops_what_is_damaged(isotone_binary, model, tmp_path):
    folder = tmp_path / "cache"
    fields = {"messages": [user(words(1, 300))], "max_tokens": 8, **SCORED}

    def ask(place, entries_before_kill=0):
        with Server(isotone_binary, model, "--threads", 1, "--cache-dir", place) as server:
            result = server.post(CHAT, **fields)
            if entries_before_kill:
                wait_until(lambda: len(list(place.rglob("*.prefix"))) >= entries_before_kill)
                server.process.kill()
        return result

    ask(tmp_path / "complete")
    cold = ask(folder, len(list((tmp_path / "complete").rglob("*.prefix"))))
    warm = ask(folder)
    for file in folder.rglob("*.prefix"):
        data = bytearray(file.read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data)
    damaged = ask(folder)
    assert cold["choices"] == warm["choices"] == damaged["choices"]
    assert cold["stats"]["cached_tokens"] == damaged["stats"]["cached_tokens"] == 0
    assert warm["stats"]["cached_tokens"] >= cold["stats"]["prompt_tokens"] - 64


def test_sigterm_drains_and_a_second_cancels(isotone_binary):
    with Server(isotone_binary, LLAMA, "--threads", 1) as server:
        endless = server.send(COMPLETE, ENDLESS)
        wait_until(lambda: server.metrics()["requests_running"] > 0)
        events = server.events(COMPLETE, prompt="the user", max_tokens=200, **EXACT)
        next(events)
        server.process.terminate()
        wait_until(lambda: not server.is_listening())
        assert list(events)[-1]["stats"]["generated_tokens"] == 200
        server.process.terminate()
        assert server.process.wait(30) == 0
        endless.close()


def test_a_busy_port_is_an_error_before_the_model_is_looked_for(isotone_binary):
    with Server(isotone_binary, FIXTURES / "bert") as server:
        command = [isotone_binary, "serve", "./absent.gguf", "--port", str(server.port)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert f"port {server.port}: Address already in use; choose another with --port" in result.stderr
