"""Tables and geometric means of the measurements."""

import statistics
from typing import Any

from peers import PEERS
from rich import box
from rich.console import Console
from rich.table import Table
from worker import Measurement

Results = dict[str, dict[str, Measurement]]  # by workload, then by contender
FASTEST = "the fastest peer"


def speedup(row: dict[str, Measurement], against: str) -> float | None:
    """How many times faster anfjit's warm call is, or None unless both gave the right answer."""
    times = {name: m.warm for name, m in row.items() if m.status == "ok" and m.warm}
    ours = times.pop("anfjit", None)
    theirs = min(times.values(), default=None) if against == FASTEST else times.get(against)
    return theirs / ours if ours and theirs else None


def geometric_means(results: Results) -> dict[str, dict[str, Any]]:
    means = {}
    for against in (FASTEST, *PEERS):
        ratios = [ratio for row in results.values() if (ratio := speedup(row, against))]
        if ratios:
            means[against] = {
                "speedup": statistics.geometric_mean(ratios),
                "workloads": len(ratios),
            }
    return means


def print_report(results: Results, console: Console) -> None:
    console.print(_table(results, "Warm call (median)", "warm"))
    console.print(_table(results, "First call (compiling included)", "first_call"))
    for workload, row in results.items():
        for name, m in row.items():
            if m.status != "ok":
                console.print(f"{workload}, {name}: {m.status}: {m.reason}", soft_wrap=True)
    console.print()
    for against, mean in geometric_means(results).items():
        console.print(
            f"anfjit against {against}: {mean['speedup']:.2f}x "
            f"(geometric mean of {mean['workloads']} of {len(results)} workloads)"
        )


def _table(results: Results, title: str, field: str) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, collapse_padding=True)
    table.add_column("workload")
    names = list(next(iter(results.values())))
    with_lead = field == "warm" and "anfjit" in names
    for name in names + ["lead"] * with_lead:
        table.add_column(name, justify="right")
    for workload, row in results.items():
        cells = [
            duration(getattr(m, field)) if m.status == "ok" else m.status for m in row.values()
        ]
        if with_lead:
            lead = speedup(row, FASTEST)
            cells.append(f"{lead:.2f}x" if lead else "")
        table.add_row(workload, *cells)
    return table


def duration(seconds: float) -> str:
    for unit, scale in (("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"
