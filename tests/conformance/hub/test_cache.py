"""Which files are fetched, and the cache that huggingface_hub shares."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, snapshot_download
from huggingface_hub.errors import EntryNotFoundError

from .checks import FIXTURES, GGUF, NEEDED, WEIGHTS, assert_fails, assert_works, snapshot
from .mock_hub import REPOSITORY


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


def test_a_real_download_equals_that_of_huggingface_hub(isotone, tmp_path, monkeypatch):
    expected = Path(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    assert isotone("tokenize", "openai-community/gpt2", stdin=b"Hello").split() == [b"[15496]"]
    assert (tmp_path / Path(*expected.parts[-4:])).read_bytes() == expected.read_bytes()
