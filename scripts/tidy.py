#!/usr/bin/env python3
"""Run clang-tidy over the project's C++, skipping what has already passed.

A pass is remembered by the content of every file the unit reads, its flags, the settings and the
version of clang-tidy. The checkout's path is no part of that, so checkouts share results.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "isotone-dev" / "tidy"


@dataclass(frozen=True)
class Unit:
    source: Path
    directory: Path
    compiler: str
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    state: str  # passed, cached, failed, or skipped as not asked for
    output: str = ""


def compile_flags(words: list[str], source: str) -> tuple[str, ...]:
    """Drop the output, and -Werror: the compiler's warnings are the build's business."""
    output = words.index("-o")
    return tuple(w for w in words[1:output] + words[output + 2 :] if w not in ("-c", "-Werror", source))


def read_units(builds: list[Path]) -> list[Unit]:
    """The project's own sources, each as the first of `builds` that has it compiles it.

    A unit named all_FOLDER.cpp includes every source of that folder.
    """
    units: dict[Path, Unit] = {}
    for build in builds:
        database = build / "compile_commands.json"
        if not database.is_file():
            sys.exit(f"{database} is missing; configure that build first, or run `make tidy`")
        for entry in json.loads(database.read_text()):
            source = Path(entry["file"]).resolve()
            generated = source.is_relative_to(build)
            ours = source.is_relative_to(ROOT) and "site-packages" not in source.parts
            if ours and source.suffix == ".cpp" and (source.name.startswith("all_") or not generated):
                words = shlex.split(entry["command"])
                flags = compile_flags(words, entry["file"])
                name = source.relative_to(build) if generated else source
                units.setdefault(name, Unit(source, Path(entry["directory"]), words[0], flags))
    return list(units.values())


def run(command: list[str], directory: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, errors="replace")


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def parse_rule(rule: str, directory: Path) -> list[Path]:
    """The prerequisites of a make rule, as the compiler's -M writes it."""
    names = re.findall(r"(?:\\ |\S)+", rule.replace("\\\n", " ").partition(": ")[2])
    return [Path(os.path.normpath(directory / name.replace("\\ ", " "))) for name in names]


def check(unit: Unit, wanted: set[Path], tool: str, version: str) -> Outcome:
    rule = run([unit.compiler, *unit.flags, "-M", str(unit.source)], unit.directory)
    if rule.returncode != 0:
        return Outcome("failed", rule.stderr)
    inputs = parse_rule(rule.stdout, unit.directory)
    if wanted and wanted.isdisjoint(inputs):
        return Outcome("skipped")

    inputs += [f / ".clang-tidy" for f in unit.source.parents if (f / ".clang-tidy").is_file()]
    facts = [version, unit.compiler, *unit.flags, *(f"{path} {file_digest(path)}" for path in inputs)]
    stamp = CACHE / hashlib.sha256("\n".join(facts).replace(str(ROOT), "").encode()).hexdigest()
    if stamp.exists():
        return Outcome("cached")

    target = run([unit.compiler, "-dumpmachine"], unit.directory).stdout.strip()
    command = [tool, "--quiet", str(unit.source), "--", f"--target={target}", *unit.flags, "-w"]
    start = time.monotonic()
    result = run(command, unit.directory)
    print(f"{time.monotonic() - start:5.1f} s  {unit.source.relative_to(ROOT)}", flush=True)
    if result.returncode != 0:
        return Outcome("failed", result.stdout or result.stderr)
    stamp.touch()
    return Outcome("passed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="files or folders; by default all")
    parser.add_argument("--build", action="append", type=Path, help="a configured build; repeatable")
    parser.add_argument("-j", "--jobs", type=int, default=2)
    parser.add_argument("--clang-tidy", default="clang-tidy")
    args = parser.parse_args()

    units = read_units([build.resolve() for build in args.build or [ROOT / "build"]])
    named = {path.resolve() for path in args.files}
    wanted = {path for path in named if not path.is_dir()}
    wanted |= {source for path in named - wanted for source in path.rglob("*.cpp")}
    if named and not (wanted and all(path.exists() for path in wanted)):
        sys.exit(f"no sources at {', '.join(map(str, named))}")

    CACHE.mkdir(parents=True, exist_ok=True)
    version = next(s for s in run([args.clang_tidy, "--version"], ROOT).stdout.splitlines() if "version" in s)
    with ThreadPoolExecutor(args.jobs) as pool:
        outcomes = list(pool.map(lambda unit: check(unit, wanted, args.clang_tidy, version), units))
    for output in dict.fromkeys(outcome.output for outcome in outcomes):
        print(output, end="")
    states = [outcome.state for outcome in outcomes]
    print("clang-tidy:", ", ".join(f"{states.count(s)} {s}" for s in ("passed", "cached", "failed")))
    if set(states) <= {"skipped"}:
        sys.exit("no build reads those files; configure again")
    return int("failed" in states)


if __name__ == "__main__":
    sys.exit(main())
