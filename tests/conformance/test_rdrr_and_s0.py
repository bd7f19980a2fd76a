"""RDRR and HoloRunner S0 through the command line, and RDRR from a server on the loopback interface."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
EXACT = ("--quantize", "f32", "--kv", "f32")
SHARD = "shard_00001.bin"


def joined(ids):
    return ",".join(map(str, ids))


def logit_error(isotone, model, case, folder):
    isotone("logits", model, "--ids", joined(case["input_ids"]), "--out", folder / "logits.npy", *EXACT)
    return np.abs(np.load(folder / "logits.npy")[-1] - case["last_logits"]).max()


@pytest.mark.parametrize("name", ["a", "b", "c", "torch"])
def test_s0_cases_are_reproduced(isotone, tmp_path, name):
    model = FIXTURES / f"s0-{name}" / ("ckpt.pt" if name == "torch" else "checkpoint.json")
    expected = json.loads((FIXTURES / f"s0-{name.replace('torch', 'c')}" / "expected.json").read_text())
    for case in [*expected["cases"], expected["full_window"]]:
        assert logit_error(isotone, model, case, tmp_path) < expected["logit_abs_tolerance"]
    for case in expected["cases"]:
        for run in [case["greedy"], case["greedy_with_stop"], *case["sampled"]]:
            flags = ["-n", run["max_new_tokens"], "--temperature", run.get("temperature", 0)]
            flags += ["--seed", run.get("seed", 0), "--top-k", run.get("top_k", 0)]
            for stop in run.get("stop_ids", []):
                flags += ["--stop-id", stop]
            reply = isotone("run", model, "--ids", joined(case["input_ids"]), "--json", *EXACT, *flags)
            assert json.loads(reply)["ids"] == run["new_ids"]
    for example in expected.get("tokenizer", {}).get("encode", []):
        assert json.loads(isotone("tokenize", model, stdin=example["text"].encode())) == example["ids"]


@pytest.mark.parametrize("name", ["f16", "q4k"])
def test_rdrr_samples_match_their_logits(isotone, test_data, tmp_path, name):
    model = test_data / "rdrr" / name
    expected = json.loads((model / "expected.json").read_text())
    assert logit_error(isotone, model, expected, tmp_path) < expected["logit_abs_tolerance"]
    assert (
        json.loads(isotone("tokenize", model, stdin=expected["text"].encode())) == expected["input_ids"][1:]
    )


class Handler(BaseHTTPRequestHandler):
    def log_message(self, format, *args):
        pass

    def do_GET(self):
        name = self.path.removeprefix("/model/")
        first = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.requests.append((name, first))
        self.server.tokens.add(self.headers.get("Authorization"))
        if name not in self.server.files:
            self.send_error(404)
            return
        body = self.server.files[name][first:]
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", str(len(body)))
        if first:
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{first + len(body)}")
        self.end_headers()
        self.wfile.write(body[: self.server.most_bytes])


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files = {path.name: path.read_bytes() for path in (FIXTURES / "rdrr-q4k").iterdir()}
    server.requests, server.tokens, server.most_bytes = [], set(), None
    server.url = f"http://127.0.0.1:{server.server_port}/model"
    server.expected = json.loads(server.files["expected.json"])
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("HF_", "TRANSFORMERS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ISOTONE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_TOKEN", "for-the-hub-only")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def refusal(isotone_binary):
    def run(url):
        result = subprocess.run([isotone_binary, "inspect", url], capture_output=True, text=True, timeout=60)
        assert result.returncode == 1
        return result.stderr.splitlines()[-1]

    return run


def test_a_url_is_downloaded_once_and_then_works_without_the_server(isotone, server, tmp_path):
    assert logit_error(isotone, server.url, server.expected, tmp_path) < 1e-3
    assert server.tokens == {None}
    server.requests.clear()
    isotone("inspect", server.url + "/manifest.json")
    assert server.requests == [("manifest.json", 0)]
    server.shutdown()
    server.server_close()
    assert logit_error(isotone, server.url + "/", server.expected, tmp_path) < 1e-3


def test_tokenize_fetches_no_shards(isotone, server):
    isotone("tokenize", server.url, stdin=b"the cache")
    assert [name for name, _ in server.requests] == ["manifest.json", "tokenizer.json"]


def test_dropped_connections_resume(isotone, server, tmp_path):
    server.most_bytes = 70_000
    assert logit_error(isotone, server.url, server.expected, tmp_path) < 1e-3
    assert [first for name, first in server.requests if name == SHARD] == [0, 70_000, 140_000]


def test_a_damaged_shard_is_not_kept(isotone, server, refusal):
    sound = server.files[SHARD]
    server.files[SHARD] = sound[::-1]
    assert f"{SHARD}: the download does not match the server's checksum" in refusal(server.url)
    server.files[SHARD] = sound
    server.requests.clear()
    isotone("inspect", server.url)
    assert [name for name, _ in server.requests] == ["manifest.json", SHARD, "shard_00002.bin"]


def test_a_changed_manifest_replaces_the_cached_files(isotone, server):
    isotone("inspect", server.url)
    server.files["manifest.json"] = server.files["manifest.json"].replace(b"tiny-gemma3-q4k", b"renamed")
    server.requests.clear()
    isotone("inspect", server.url)
    assert (SHARD, 0) in server.requests


def test_file_names_stay_inside_the_cache(server, refusal, tmp_path):
    manifest = server.files["manifest.json"]
    for name in ["../../../escaped.bin", str(tmp_path / "escaped.bin")]:
        server.files["manifest.json"] = manifest.replace(SHARD.encode(), name.encode())
        assert "the name of a file inside the model's folder" in refusal(server.url)
    assert {name for name, _ in server.requests} == {"manifest.json"}
    assert not list(tmp_path.rglob("escaped*"))


def test_missing_files_are_named(server, refusal):
    assert "other/manifest.json: the server answered HTTP 404" in refusal(server.url + "/other")
    del server.files[SHARD]
    assert f"{SHARD}: the server answered HTTP 404" in refusal(server.url)


def test_a_large_s0_export_takes_less_memory_than_its_text(isotone, tmp_path):
    export = json.loads((FIXTURES / "s0-a" / "checkpoint.json").read_text())
    rows, width = 200_000, export["config"]["n_embd"]
    export["vocab_size"] = rows
    export["model"]["tok.weight"] = "TABLE"
    del export["model"]["head.weight"]
    table = "[" + ",".join([json.dumps([0.12345678901234567] * width)] * rows) + "]"
    path = tmp_path / "checkpoint.json"
    path.write_text(json.dumps(export).replace('"TABLE"', table))
    reply = json.loads(isotone("run", path, "--ids", "1", "-n", "1", "--json"))
    assert reply["stats"]["memory_bytes"] < path.stat().st_size
