"""Downloads that are broken off, damaged, shared or too large."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from .checks import HALF, NEEDED, WEIGHTS, assert_fails, assert_works, leave_partial, snapshot, weight_offsets
from .mock_hub import checksum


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
