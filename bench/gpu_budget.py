#!/usr/bin/env python3
"""Run one model on an otherwise idle GPU with several sets of flags, and compare them with the first.

    bench/gpu_budget.py 30b.gguf "" "--gpu-memory 8G" "--gpu-layers 24"

For each it prints the peak that nvidia-smi shows while a request fills the context, the peak that
`isotone plan` expects, whether the logits and the reply are the first's, and the speeds.
"""

import argparse
import hashlib
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tables import Row, figure, print_table

BUILD = Path(__file__).resolve().parents[1] / "build"
QUERY = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
NEW_TOKENS = 64
SCORED_TOKENS = 48


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{shlex.join(command[:3])} failed: {done.stderr.strip()}")
    return done.stdout


def with_peak(command: list[str]) -> tuple[Any, int]:
    """The command's JSON, and the most MiB that the card had in use beyond what it had before."""
    idle = int(output_of(QUERY))
    with (
        tempfile.TemporaryFile("w+") as samples,
        subprocess.Popen([*QUERY, "-lms", "5"], stdout=samples) as sampler,
    ):
        try:
            result = json.loads(output_of(command))
        finally:
            sampler.terminate()
            sampler.wait()
        samples.seek(0)
        return result, max(map(int, samples.read().split()), default=idle) - idle


def token_ids(count: int) -> str:
    return ",".join(str(1000 + index * 7919 % 20000) for index in range(count))


def measure(arguments: argparse.Namespace, flags: list[str]) -> dict[str, Any]:
    def command(verb: str, *rest: str) -> list[str]:
        return [str(arguments.isotone), verb, str(arguments.model), *flags, *rest]

    context = ["--context", str(arguments.context)]
    prompt = token_ids(arguments.context - NEW_TOKENS)
    generation = ["-n", str(NEW_TOKENS), "--seed", "1", "--ignore-eos", "--json"]
    reply, peak = with_peak(command("run", *context, "--ids", prompt, *generation))
    with tempfile.NamedTemporaryFile(suffix=".npy") as logits:
        output_of(command("logits", *context, "--ids", token_ids(SCORED_TOKENS), "--out", logits.name))
        digest = hashlib.sha256(Path(logits.name).read_bytes()).hexdigest()
    sizes = ["-p", str(arguments.prompt), "-n", str(NEW_TOKENS), "-r", str(arguments.repeats)]
    speeds = json.loads(output_of(command("bench", *sizes, "--json")))
    plan = json.loads(output_of(command("plan", *context, "--json")))
    return {"peak": peak, "bits": (digest, reply["ids"], reply["logprobs"]), "plan": plan, **speeds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument(
        "variants", nargs="+", metavar="FLAGS", help="each in quotes; the first is the baseline"
    )
    parser.add_argument("--isotone", type=Path, default=BUILD / "isotone")
    parser.add_argument("--context", type=int, default=4096)
    parser.add_argument("--prompt", type=int, default=2048, help="tokens whose prefill is timed")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    bits = []

    def row(variant: str) -> Row:
        found = measure(arguments, shlex.split(variant))
        bits.append(found["bits"])
        return {
            "Model": arguments.model.stem,
            "Flags": f"`{variant}`" if variant else "",
            "Peak MiB": f"{found['peak']:,}",
            "Planned MiB": f"{found['plan']['peak_bytes'] >> 20:,}",
            "Same bits": "yes" if bits[-1] == bits[0] else "no",
            "Prefill": figure(found["prefill_tokens_per_second"]),
            "Decode": figure(found["decode_tokens_per_second"]),
            "Planned decode": figure(found["plan"]["decode_tokens_per_second"]),
        }

    print_table(map(row, arguments.variants))


if __name__ == "__main__":
    main()
