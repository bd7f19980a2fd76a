"""Runs each engine on a case, and reads its figure."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

START_PROMPT = "Once upon a time"


class BenchError(Exception):
    """A program failed, or gave no figure."""


@dataclass(frozen=True)
class Case:
    name: str  # prefill, decode, deep or start
    prompt: int = 0
    new: int = 0
    depth: int = 0
    repeats: int = 1


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int
    cpu_seconds: float


@dataclass(frozen=True)
class Sample:
    figure: float  # tokens a second, or for the start case seconds
    peak_bytes: int


def execute(*words: object) -> Finished:
    command = [str(word) for word in words]
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise BenchError(f"{shlex.join(command)} ended with status {process.returncode}: {last_line}")
        text = output.read().decode(errors="replace")
        return Finished(text, seconds, usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime)


def listed_flags(binary: Path) -> set[str]:
    usage = subprocess.run([binary, "--help"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", usage.stdout + usage.stderr))


@dataclass(frozen=True)
class Isotone:
    binary: Path
    flags: tuple[str, ...]
    name: str = "Isotone"

    def measure(self, model: Path, case: Case, threads: int) -> Sample:
        shared = ("--threads", threads, *self.flags)
        if case.name == "start":
            run = execute(self.binary, "run", model, START_PROMPT, "--raw", "-n", 1, *shared)
            return Sample(run.seconds, run.peak_bytes)
        sizes = ("-p", case.prompt, "-n", case.new, "-d", case.depth, "-r", case.repeats)
        run = execute(self.binary, "bench", model, *sizes, "--json", *shared)
        key = "prefill_tokens_per_second" if case.prompt else "decode_tokens_per_second"
        return Sample(json.loads(run.output)[key], run.peak_bytes)


@dataclass(frozen=True)
class Peer:
    """One of llama.cpp's programs, or a fork's, with one choice of flags."""

    name: str
    binary: Path
    flags: tuple[str, ...]
    known: frozenset[str]

    def measure(self, model: Path, case: Case, threads: int) -> Sample:
        if case.name == "start":
            # llama-simple takes its prompt last, and has no other options.
            rest = ("-t", threads, "-p", START_PROMPT) if "--threads" in self.known else (START_PROMPT,)
            run = execute(self.binary, "-m", model, "-n", 1, *self.flags, *rest)
            return Sample(run.seconds, run.peak_bytes)
        sizes: tuple[object, ...] = ("-p", case.prompt, "-n", case.new)
        if case.depth and "-d" in self.known:
            sizes += ("-d", case.depth)
        elif case.depth:
            sizes = ("-p", 0, "-n", 0, "-gp", f"{case.depth},{case.new}")
        run = execute(
            self.binary, "-m", model, *sizes, "-r", case.repeats, "-t", threads, *self.flags, "-o", "json"
        )
        # Forks print notices among the JSON.
        rates = re.findall(r'"avg_ts":\s*([0-9.eE+]+)', run.output)
        if len(rates) != 1:
            raise BenchError(f"{self.binary} gave {len(rates)} figures for one test; is it a llama-bench?")
        return Sample(float(rates[0]), run.peak_bytes)


def bench_variants(name: str, binary: Path) -> list[Peer]:
    """A llama-bench with each of its ways to pack weights."""
    known = frozenset(listed_flags(binary))
    packing = next((flag for flag in ("--repack", "-rtr") if flag in known), None)
    attention = ("-fa", "1") if "-fa" in known else ()
    choices: list[tuple[str, ...]] = [(packing, "0"), (packing, "1")] if packing else [()]
    return [Peer(name, binary, (*attention, *choice), known) for choice in choices]


def start_variants(name: str, binary: Path) -> list[Peer]:
    """A llama-completion or llama-simple, relieved of all the work at start-up that it can skip."""
    known = frozenset(listed_flags(binary))
    savings = [("-no-cnv",), ("--no-warmup",), ("-c", "256"), ("-fit", "off")]
    flags = tuple(word for saving in savings if saving[0] in known for word in saving)
    choices: list[tuple[str, ...]] = [(), ("--no-repack",)] if "--no-repack" in known else [()]
    return [Peer(name, binary, (*flags, *choice), known) for choice in choices]
