"""Turns samples into medians, ratios and shares of the hardware's limits, and those into cells."""

from dataclasses import dataclass
from statistics import median

from engines import Case, Sample
from tables import figure
from workload import Workload


@dataclass(frozen=True)
class Limits:
    read_bytes_per_second: float
    operations_per_second: dict[str, float]  # by "SET TYPE"

    def rate(self, arithmetic: str, instruction_set: str) -> float:
        """The best rate open to such weights, which can always be widened to f32."""
        names = [f"{instruction_set} {kind}" for kind in (arithmetic, "f32")]
        return max((r for n, r in self.operations_per_second.items() if n.endswith(tuple(names))), default=0)

    def __str__(self) -> str:
        rates = [f"{name} {rate / 1e9:,.0f} Gop/s" for name, rate in self.operations_per_second.items()]
        return ", ".join([f"read {self.read_bytes_per_second / 1e9:.1f} GB/s", *rates])


def median_limits(samples: list[Limits]) -> Limits:
    rates = [sample.operations_per_second for sample in samples]
    return Limits(
        median(sample.read_bytes_per_second for sample in samples),
        {name: median(rate[name] for rate in rates) for name in rates[0]},
    )


@dataclass(frozen=True)
class Entry:
    engine: str
    flags: str
    median: float
    figures: list[float]
    peak_bytes: int


@dataclass(frozen=True)
class Row:
    case: Case
    entries: list[Entry]  # Isotone, then every peer with every choice of flags
    ratio: float | None  # how many times as fast as the fastest peer
    share_of_limit: float | None
    memory_bound_bytes: float | None


def make_entry(engine: str, flags: str, samples: list[Sample]) -> Entry:
    figures = [sample.figure for sample in samples]
    return Entry(engine, flags, median(figures), figures, max(sample.peak_bytes for sample in samples))


def speed(case: Case, entry: Entry) -> float:
    return 1 / entry.median if case.name == "start" else entry.median


def fastest(case: Case, entries: list[Entry]) -> Entry:
    return max(entries, key=lambda entry: speed(case, entry))


def make_row(case: Case, entries: list[Entry], work: Workload, limits: Limits, instruction_set: str) -> Row:
    ours, *peers = entries
    ratio = speed(case, ours) / speed(case, fastest(case, peers)) if peers else None
    if case.name == "start":
        return Row(case, entries, ratio, None, None)
    if case.prompt:
        cost, limit = work.prefill_operations(case.prompt), limits.rate(work.arithmetic, instruction_set)
    else:
        cost, limit = work.decode_bytes(case.depth + case.new / 2), limits.read_bytes_per_second
    share = ours.median * cost / limit if limit else None
    return Row(case, entries, ratio, share, work.memory_bound(case.prompt + case.depth + case.new))


def label(case: Case) -> str:
    return {
        "prefill": f"Prefill {case.prompt:,}",
        "decode": "Decode",
        "deep": f"Decode, {case.depth:,} cached",
        "start": "Seconds to first token",
    }[case.name]


def cells(row: Row, engines: list[str]) -> dict[str, str]:
    result = {"Test": label(row.case)}
    for engine in engines:
        entries = [entry for entry in row.entries if entry.engine == engine]
        result[engine] = figure(fastest(row.case, entries).median) if entries else ""
    bound = f" / {row.memory_bound_bytes / 1e6:,.0f}" if row.memory_bound_bytes else ""
    return result | {
        "Ratio": f"{row.ratio:.2f}x" if row.ratio else "",
        "Share of limit": f"{row.share_of_limit:.0%}" if row.share_of_limit else "",
        "Peak MB / bound": f"{row.entries[0].peak_bytes / 1e6:,.0f}{bound}",
    }
