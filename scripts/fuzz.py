#!/usr/bin/env python3
"""Run the fuzz targets of tests/fuzz, each for so many seconds of CPU time. `make fuzz` builds them first.

Each target's corpus, log and findings stay in build-fuzz/fuzz/TARGET. A later run goes on from there.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build-fuzz"
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "quarantine_size_mb=32:malloc_context_size=10",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}
MODEL = ["families", "src/model"]

# A target's dictionary is the quoted words of these sources, so it never falls behind them.
SOURCES = {
    "gguf": [*MODEL, "src/formats/gguf*", "src/text/tokenizer/*gguf*"],
    "safetensors": [*MODEL, "src/formats/safetensors*"],
    "rdrr": [
        "families/formats/rdrr*",
        "src/formats/rdrr",
        "src/model/*rdrr*",
        "src/model/overrides*",
        "src/model/pipeline*",
    ],
    "s0": ["families/formats/s0*", "src/formats/s0", "src/formats/torch"],
    "tokenizer": ["src/text/tokenizer", "src/model/text_*"],
    "jinja": ["src/text/jinja", "families/formats/replies*"],
    "schema": ["src/grammar"],
    "request": ["apps/server/*.cpp", "src/grammar/schema/keywords*"],
    "cache": ["src/cache"],
    "adapter": ["src/formats/adapter", "src/learn", "src/model/adapter*", "families/formats/gguf*"],
}


def dictionary(target: str) -> str:
    places = [path for pattern in SOURCES[target] for path in ROOT.glob(pattern)]
    files = [file for place in places for file in [place, *place.rglob("*")] if file.is_file()]
    words = {
        word for file in files for word in re.findall(r'"([\w$.<>|/-]{2,60})"', file.read_text(), re.ASCII)
    }
    return "".join(f'"{word}"\n' for word in sorted(words) if not word.endswith(".h"))


def fuzz(target: str, seconds: float) -> bool:
    folder = BUILD / "fuzz" / target
    corpus, log = folder / "corpus", folder / "log"
    corpus.mkdir(parents=True, exist_ok=True)
    (folder / "dictionary").write_text(dictionary(target))
    command = [
        str(BUILD / "fuzzer"), f"--target={target}", f"--seeds={corpus}", f"--seconds={seconds}",
        f"-dict={folder}/dictionary", f"-artifact_prefix={folder}/", "-timeout=60", "-malloc_limit_mb=256",
        "-rss_limit_mb=2048", "-detect_leaks=0", "-mutate_depth=3", "-print_funcs=0",
        "-entropic_scale_per_exec_time=1", str(corpus),
    ]  # fmt: skip
    # Most targets write files for every input, which is far faster in memory.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        environment = {**SANITIZER_OPTIONS, **os.environ, "TMPDIR": scratch}
        status = subprocess.call(command, cwd=ROOT / "tests", env=environment, stdout=output, stderr=output)

    text = log.read_text(errors="replace")
    if status == 0:
        work, edges = re.findall(r"Done: (.*)", text)[-1], re.findall(r" cov: (\d+)", text)[-1]
        print(f"{target}: nothing found in {work}, {edges} edges", flush=True)
    else:
        print(f"{target}: FAILED, see {log}", flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SOURCES)}; by default all")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.targets) - set(SOURCES):
        parser.error(f"there is no target {min(unknown)}")
    with ThreadPoolExecutor(args.jobs) as pool:
        passed = list(pool.map(lambda target: fuzz(target, args.seconds), args.targets or SOURCES))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
