"""The commands pull, list and remove."""

import json
from pathlib import Path

import pytest

from .checks import (
    GGUF,
    NEEDED,
    WEIGHTS,
    assert_fails,
    assert_works,
    leave_partial,
    snapshot,
)
from .mock_hub import REPOSITORY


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
