"""Downloads from a mock hub, and the cache as shared with huggingface_hub."""

import json
import os
import resource
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub.errors import EntryNotFoundError
from mock_hub import REPOSITORY, MockHub, checksum
from tokenizers import Tokenizer, models

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
WEIGHTS = "model.safetensors"
NEEDED = {
    "config.json": (FIXTURES / "gpt2" / "config.json").read_bytes(),
    "generation_config.json": b"{}",
    "tokenizer.json": Tokenizer(models.BPE({"a": 0, "b": 1}, [])).to_str().encode(),
    "tokenizer_config.json": b"{ }",
    WEIGHTS: (FIXTURES / "gpt2" / WEIGHTS).read_bytes(),
}
UNNEEDED = {"README.md": b"hello", "pytorch_model.bin": b"pickle", "onnx/model.safetensors": b"other"}
GGUF = next((FIXTURES / "gpt2-gguf").glob("*.gguf")).read_bytes()
HALF = len(NEEDED[WEIGHTS]) // 2


@pytest.fixture
def start_hub():
    started = []

    def start(tls=None):
        started.append(MockHub(NEEDED | UNNEEDED, tls))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture
def hub(start_hub):
    return start_hub()


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache" / "huggingface" / "hub"


@pytest.fixture
def folder(cache):
    return cache / "models--owner--model"


@pytest.fixture
def run(isotone_binary, hub, tmp_path):
    """Runs a command with no settings but the mock's address, a new home and `variables`."""

    def run(name=REPOSITORY, *, command="inspect", before=None, **variables):
        environment = {"HOME": tmp_path, "HF_ENDPOINT": hub.url, **variables}
        options = {"cwd": tmp_path, "input": "ab", "text": True, "capture_output": True, "timeout": 60}
        return subprocess.run([isotone_binary, command, name], env=environment, preexec_fn=before, **options)

    return run


def assert_works(result):
    assert result.returncode == 0, result.stderr


def assert_fails(result, *phrases):
    assert result.returncode == 1
    for phrase in phrases:
        assert phrase in result.stderr.splitlines()[-1]


def snapshot(folder):
    root = folder / "snapshots" / (folder / "refs" / "main").read_text()
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def leave_partial(folder, content):
    (folder / "blobs").mkdir(parents=True)
    (folder / "blobs" / f"{checksum(WEIGHTS, NEEDED[WEIGHTS])}.incomplete").write_bytes(content)


def weight_offsets(hub):
    return [request.first_byte for request in hub.requests if request.path.endswith(WEIGHTS)]


def test_only_needed_files_download_and_the_next_start_asks_for_nothing(run, hub, folder):
    assert_works(run())
    assert snapshot(folder) == NEEDED
    assert sorted(hub.downloads()) == sorted(NEEDED)
    hub.requests.clear()
    assert_works(run())
    assert_works(run(HF_HUB_OFFLINE="1"))
    assert hub.requests == []


def test_tokenizing_leaves_the_weights_for_later(run, hub):
    assert run(command="tokenize").stdout.replace(" ", "") == "[0,1]\n"
    assert WEIGHTS not in hub.downloads()
    hub.requests.clear()
    assert_fails(run(HF_HUB_OFFLINE="true"), "HF_HUB_OFFLINE")
    assert_works(run())
    assert hub.downloads() == [WEIGHTS]


def test_python_reads_our_cache(run, cache):
    assert_works(run())
    path = snapshot_download(
        REPOSITORY, cache_dir=cache, local_files_only=True, allow_patterns=list(NEEDED), ignore_patterns="*/*"
    )
    assert Path(path, WEIGHTS).read_bytes() == NEEDED[WEIGHTS]
    report = scan_cache_dir(cache)
    assert report.warnings == []
    assert [(found.repo_id, found.nb_files, list(found.refs)) for found in report.repos] == [
        (REPOSITORY, len(NEEDED), ["main"])
    ]


def test_a_snapshot_from_python_needs_no_request(run, hub, cache):
    snapshot_download(REPOSITORY, cache_dir=cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert_works(run())
    assert hub.requests == []


def test_files_fetched_as_transformers_does_need_no_request(run, hub, cache):
    for name in NEEDED:
        hf_hub_download(REPOSITORY, name, cache_dir=cache, endpoint=hub.url, token=False)
    with pytest.raises(EntryNotFoundError):
        hf_hub_download(REPOSITORY, "chat_template.jinja", cache_dir=cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert_works(run())
    assert hub.requests == []


def test_a_partial_snapshot_from_python_runs_offline_and_is_completed_online(run, hub, cache):
    for name in ["config.json", "tokenizer.json", WEIGHTS]:
        hf_hub_download(REPOSITORY, name, cache_dir=cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    assert_works(run(HF_HUB_OFFLINE="1"))
    assert_works(run())
    assert sorted(hub.downloads()) == ["generation_config.json", "tokenizer_config.json"]


def test_a_new_commit_reuses_unchanged_files(run, hub, folder):
    assert_works(run())
    hub.commit, hub.files["generation_config.json"], hub.requests = "c" * 40, b"{\n}", []
    (folder / "refs" / "main").unlink()
    assert_works(run())
    assert hub.downloads() == ["generation_config.json"]
    assert snapshot(folder) == NEEDED | {"generation_config.json": b"{\n}"}


@pytest.mark.parametrize(
    ("variable", "below"), [("HF_HUB_CACHE", "."), ("HF_HOME", "hub"), ("XDG_CACHE_HOME", "huggingface/hub")]
)
def test_variables_move_the_cache(run, tmp_path, variable, below):
    assert_works(run(**{variable: "~/else where"}))
    assert snapshot(tmp_path / "else where" / below / "models--owner--model") == NEEDED


def test_a_tag_picks_one_gguf_and_the_default_is_q4_k_m(run, hub):
    hub.files = {"m-Q8_0.gguf": GGUF + b"\0", "a b#?/m-Q4_K_M.gguf": GGUF, "mmproj-Q8_0.gguf": b"image"}
    assert_works(run(f"{REPOSITORY}:q8_0"))
    assert_works(run())
    assert hub.downloads() == ["m-Q8_0.gguf", "a b#?/m-Q4_K_M.gguf"]
    assert_fails(run(f"{REPOSITORY}:Q2_K"), "Q2_K", "m-Q8_0", "m-Q4_K_M")


def test_a_gguf_can_be_named_by_its_file(run, hub):
    hub.files = {"a-Q8_0.gguf": GGUF + b"\0", "b-Q8_0.gguf": GGUF}
    assert_fails(run("owner/b-Q8_0.gguf"), "no such file")
    assert hub.requests == []
    assert_works(run(f"{REPOSITORY}:b-Q8_0.gguf"))
    assert hub.downloads() == ["b-Q8_0.gguf"]


@pytest.mark.parametrize(
    ("config", "phrase"),
    [
        (b'{"model_type": "unheard_of"}', "family is not supported"),
        (b'{"model_type": "llama", "quantization_config": {"bits": 4}}', "quantization_config"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights(run, hub, config, phrase):
    hub.files["config.json"] = config
    assert_fails(run(), phrase)
    assert WEIGHTS not in hub.downloads()
    assert_works(run(command="tokenize"))


def test_a_split_gguf_runs_from_the_cache(run, hub):
    parts = sorted((FIXTURES / "llama-linear-gguf").glob("*.gguf"))
    hub.files = {f"F32/{part.name}": part.read_bytes() for part in parts}
    assert_works(run(f"{REPOSITORY}:F32"))
    assert len(hub.downloads()) == len(parts) > 1


def test_a_dropped_connection_resumes(run, hub, folder):
    hub.most_bytes = HALF + 1
    assert_works(run())
    assert weight_offsets(hub) == [0, HALF + 1]
    assert snapshot(folder) == NEEDED


@pytest.mark.parametrize(
    ("left", "ranges", "offsets"),
    [
        pytest.param(NEEDED[WEIGHTS][:HALF], True, [HALF], id="half"),
        pytest.param(NEEDED[WEIGHTS][:HALF], False, [HALF], id="no-ranges"),
        pytest.param(b"x" * HALF, True, [HALF, 0], id="damaged"),
        pytest.param(NEEDED[WEIGHTS], True, [], id="whole"),
        pytest.param(NEEDED[WEIGHTS] + b"x", True, [0], id="too-long"),
    ],
)
def test_an_earlier_run_is_resumed(run, hub, folder, left, ranges, offsets):
    leave_partial(folder, left)
    hub.honours_ranges = ranges
    assert_works(run())
    assert weight_offsets(hub) == offsets
    assert snapshot(folder) == NEEDED


def test_a_download_that_makes_no_progress_ends(run, hub):
    hub.most_bytes, hub.honours_ranges = HALF, False
    assert_fails(run(), WEIGHTS, "run again to resume")


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
def test_a_damaged_download_is_never_used(run, hub, folder, name):
    hub.served[name] = NEEDED[name][:-1] + bytes([NEEDED[name][-1] ^ 1])
    assert_fails(run(), name, "checksum")
    assert_fails(run(HF_HUB_OFFLINE="1"), "not in the cache")
    hub.served[name] = NEEDED[name] + b"x"
    assert_fails(run(), name, "more than")
    hub.served.clear()
    assert_works(run())
    assert snapshot(folder) == NEEDED


def test_a_truncated_blob_is_fetched_again(run, folder):
    assert_works(run())
    os.truncate(folder / "blobs" / checksum(WEIGHTS, NEEDED[WEIGHTS]), HALF)
    assert_works(run())
    assert snapshot(folder) == NEEDED


def test_processes_share_one_download(run, hub):
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: run(), range(4)):
            assert_works(result)
    assert sorted(hub.downloads()) == sorted(NEEDED)


def test_a_failed_write_keeps_what_arrived(run, hub):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (HALF, HALF))

    assert_fails(run(before=limit_file_size), "make room", "HF_HUB_CACHE")
    assert_works(run())
    assert weight_offsets(hub) == [0, HALF]


def test_a_file_larger_than_the_disk_is_refused_at_once(run, hub):
    listing = hub.listing()
    next(entry for entry in listing if entry["path"] == WEIGHTS)["size"] = 1 << 60
    hub.listing = lambda: listing
    assert_fails(run(), WEIGHTS, "MB free")
    assert WEIGHTS not in hub.downloads()


def test_the_token_reaches_the_hub_but_not_its_storage(run, hub, start_hub):
    storage = start_hub()
    hub.storage_url = storage.url
    assert_works(run(HF_TOKEN="hf_made_up"))
    assert {request.authorization for request in hub.requests} == {"Bearer hf_made_up"}
    assert [request.authorization for request in storage.requests] == [None]


def test_the_token_file_may_have_a_byte_order_mark_and_crlf(run, hub, cache):
    cache.mkdir(parents=True)
    (cache.parent / "token").write_bytes(b"\xef\xbb\xbfhf_made_up\r\n\r\n")
    assert_works(run())
    assert {request.authorization for request in hub.requests} == {"Bearer hf_made_up"}


def test_a_token_cannot_add_a_header(run, hub):
    assert_fails(run(HF_TOKEN="hf_made_up\r\nX-Other: 1"), "HF_TOKEN")
    assert hub.requests == []


@pytest.mark.parametrize(
    ("refusal", "phrases"),
    [
        ((401, "GatedRepo"), ["gated", "accept its terms", "set HF_TOKEN"]),
        ((403, ""), ["403", "HF_TOKEN"]),
        ((404, "EntryNotFound"), ["404", ".json"]),
        ((503, ""), ["503", "try again later"]),
    ],
)
def test_refusals_are_explained(run, hub, refusal, phrases):
    hub.refusal = refusal
    assert_fails(run(), REPOSITORY, *phrases)


def test_an_unknown_name_is_explained(run):
    assert_fails(run("owner/other"), "owner/other", "check the name")


def test_no_network_is_explained(run, hub):
    hub.close()
    assert_fails(run(), REPOSITORY, hub.url, "check the network")


def test_nothing_from_the_server_leaves_the_cache(run, hub, tmp_path):
    hub.listed_checksum = "../../../../escaped"
    assert_fails(run(), "no checksum")
    hub.listed_checksum, hub.files = None, {"../../../../../escaped-Q8_0.gguf": GGUF}
    assert_fails(run(), "not safe")
    hub.commit = "../../../escaped"
    assert_fails(run(), "HF_ENDPOINT")
    assert list(tmp_path.rglob("escaped*")) == []


def test_the_proxy_is_used_unless_excepted(run, hub, start_hub, tmp_path):
    proxy = start_hub()
    assert_works(run(http_proxy=proxy.url))
    assert (len(proxy.downloads()), hub.requests) == (len(NEEDED), [])
    assert_works(run(http_proxy=proxy.url, no_proxy="127.0.0.1", HF_HOME=tmp_path / "other"))
    assert len(hub.downloads()) == len(proxy.downloads()) == len(NEEDED)


@pytest.mark.parametrize(
    "variable", ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR"]
)
def test_a_private_certificate_is_trusted_only_when_named(run, start_hub, tmp_path, variable):
    certificate, key = tmp_path / "certificates" / "hub.pem", tmp_path / "hub.key"
    certificate.parent.mkdir()
    request = "openssl req -x509 -nodes -newkey ed25519 -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    subprocess.run(["openssl", "rehash", certificate.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    url = start_hub(tls).url
    assert_fails(run(HF_ENDPOINT=url), "cannot trust", "SSL_CERT_FILE")
    trusted = certificate.parent if variable == "SSL_CERT_DIR" else certificate
    assert_works(run(HF_ENDPOINT=url, **{variable: trusted}))


def test_a_real_download_equals_that_of_huggingface_hub(isotone, tmp_path, monkeypatch):
    expected = Path(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert isotone("tokenize", "openai-community/gpt2", stdin=b"Hello").split() == [b"[15496]"]
    assert (tmp_path / Path(*expected.parts[-4:])).read_bytes() == expected.read_bytes()


@pytest.fixture
def listed(run):
    def listed():
        return {row["name"]: row for row in json.loads(run("--json", command="list").stdout)}

    return listed


def test_pull_fetches_the_latest_revision_and_remove_frees_it(run, listed, hub, folder, cache):
    assert listed() == {}
    assert Path(run(command="pull").stdout.strip(), WEIGHTS).read_bytes() == NEEDED[WEIGHTS]
    hub.files["generation_config.json"] = b"{  }"
    hub.commit = "f" * 40
    assert_works(run(command="pull"))
    assert snapshot(folder)["generation_config.json"] == b"{  }"
    row = listed()[REPOSITORY]
    assert row["complete"]
    assert row["bytes"] >= sum(map(len, NEEDED.values()))
    assert_works(run(command="remove"))
    assert not folder.exists()
    assert_fails(run(command="remove"), "not in the cache")
    assert run("../..", command="remove").returncode == 2
    assert cache.exists()


def test_each_gguf_is_listed_and_removed_alone(run, listed, hub, folder):
    hub.files = {"m-Q8_0.gguf": GGUF + b"\0", "m-Q4_K_M.gguf": GGUF, "m-F16.gguf": GGUF}
    for tag in ("Q8_0", "Q4_K_M", "F16"):
        assert_works(run(f"{REPOSITORY}:{tag}", command="pull"))
    assert listed()[f"{REPOSITORY}:Q8_0"]["bytes"] == len(GGUF) + 1
    for tag in ("Q8_0", "F16"):  # the second shares its content with the one that stays
        assert_works(run(f"{REPOSITORY}:{tag}", command="remove"))
    assert list(listed()) == [f"{REPOSITORY}:Q4_K_M"]
    assert len(list((folder / "blobs").iterdir())) == 1
    assert_works(run(f"{REPOSITORY}:Q4_K_M", HF_HUB_OFFLINE="1"))


def test_a_download_that_was_broken_off_is_listed_as_incomplete(listed, folder):
    leave_partial(folder, b"abc")
    assert (listed()[REPOSITORY]["complete"], listed()[REPOSITORY]["bytes"]) == (False, 3)
