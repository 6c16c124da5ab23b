"""Print the results of run.py as Markdown, and draw their chart."""

import argparse
import functools
import statistics
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from peers import CONTENDERS, PEERS
from results import Found, Results, Row, figure, generalised_cost, lead, load

MEMORY_NOISE = 1 << 19  # bytes: the kernel counts resident pages in batches
CHARTED = "speed", "more_speed", "speed_kernels"  # the sets that every peer runs
Rows = dict[str, Row]
Ratio = Callable[[Row], float | None]


def markdown(environment: dict[str, Any], results: Results) -> str:
    parts = [", ".join(f"{key} {value}" for key, value in environment.items()), _summary(results)]
    for group, rows in results.items():
        parts += [f"`{group}.py`: warm times in ms, first calls in s, memory in MB", _details(rows)]
    failures = [
        f"- `{workload}`, {name}, {variant}: {m.status}: {m.reason}"
        for rows in results.values()
        for workload, row in rows.items()
        for variant, found in row.items()
        for name, m in found.items()
        if m.status not in ("ok", "skipped")
    ]
    return "\n\n".join([*parts, "\n".join(failures)]).rstrip()


def _summary(results: Results) -> str:
    def over(variant: str, *options: str) -> Ratio:
        return lambda row: lead(row[variant], *options)

    measures: dict[str, Callable[[Rows], str]] = {
        "Lead over the fastest peer": functools.partial(_mean, over("usual")),
        "The smallest lead": functools.partial(_extreme, min, over("usual")),
        "Lead at ten times the work": functools.partial(_mean, over("large")),
        "The smallest lead there": functools.partial(_extreme, min, over("large")),
        **{f"Lead over {name}": functools.partial(_mean, over("usual", name)) for name in PEERS},
        "First call, lead over numba": functools.partial(
            _mean, over("usual", "numba", "first_call")
        ),
        "Time with general shapes over fixed": functools.partial(_mean, generalised_cost),
        "The largest such cost": functools.partial(_extreme, max, generalised_cost),
        "More peak memory than NumPy": _hungrier,
    }
    lines = [[label, *map(cell, results.values())] for label, cell in measures.items()]
    return _table(["Geometric mean (of so many)", *(f"`{group}.py`" for group in results)], lines)


def _known(of: Ratio, rows: Rows) -> dict[str, float]:
    return {workload: value for workload, row in rows.items() if (value := of(row))}


def _mean(of: Ratio, rows: Rows) -> str:
    known = _known(of, rows)
    return f"{_number(statistics.geometric_mean(known.values()))} ({len(known)})" if known else ""


def _extreme(pick: Callable[..., str], of: Ratio, rows: Rows) -> str:
    known = _known(of, rows)
    name = pick(known, key=known.get, default=None)
    return f"{_number(known[name])}, `{name}`" if name else ""


def _peaks(row: Row) -> list[float | None]:
    return [figure(row["memory"], name, "peak") for name in ("numpy", "anfjit")]


def _hungrier(rows: Rows) -> str:
    known: Any = {name: peaks for name, row in rows.items() if None not in (peaks := _peaks(row))}
    more = [f"`{name}`" for name, (theirs, ours) in known.items() if ours > theirs + MEMORY_NOISE]
    return f"{', '.join(more) or 'none'} ({len(known)})" if known else ""


def _details(rows: Rows) -> str:
    def warm(found: Found, name: str) -> str:
        seconds = figure(found, name)
        return _number(1e3 * seconds) if seconds else found[name].status if name in found else ""

    def cells(workload: str, row: Row) -> Iterator[str]:
        yield f"`{workload}`"
        yield from (warm(row["usual"], name) for name in CONTENDERS)
        yield from map(_number, (lead(row["usual"]), lead(row["large"]), generalised_cost(row)))
        for name in ("numba", "anfjit"):
            yield _number(figure(row["usual"], name, "first_call"))
        yield from ("" if peak is None else f"{peak / 1e6:.1f}" for peak in _peaks(row))

    ratios = ["Lead", "Lead at 10x", "General over fixed"]
    others = ["First call, numba", "First call, anfjit", "Memory, numpy", "Memory, anfjit"]
    return _table(["Workload", *CONTENDERS, *ratios, *others], [cells(*x) for x in rows.items()])


def _table(header: list[str], lines: list[Iterable[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(header, *lines, strict=True) if any(column[1:])]
    head, *body = (f"| {' | '.join(cells)} |" for cells in zip(*columns))
    return "\n".join([head, "|---|" + "--:|" * (len(columns) - 1), *body])


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    for unit, scale in (("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def draw(results: Results, path: Path) -> None:
    """For each workload, the lead over its fastest peer at both sizes."""
    import matplotlib
    from matplotlib.figure import Figure

    height = 1.3 + 0.24 * max(map(len, results.values()))
    chart = Figure(figsize=(5.2 * len(results), height), layout="constrained")
    panels = chart.subplots(1, len(results), sharex=True, squeeze=False)[0]
    for axes, (group, rows) in zip(panels, results.items()):
        usual = _known(lambda row: lead(row["usual"]), rows)
        large = _known(lambda row: lead(row["large"]), {name: rows[name] for name in usual})
        names = sorted(usual, key=usual.__getitem__)
        axes.barh(names, [usual[n] - 1 for n in names], 0.6, 1, color="#4c78a8", label="usual size")
        axes.plot(
            [*large.values()], [*large], "D", color="#e45756", ms=4, label="ten times the work"
        )
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(title=f"{group}.py", xlabel="times faster than the fastest peer")
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.use_sticky_edges = False
        axes.margins(0.05, 0.02)
        axes.grid(axis="x", alpha=0.3)
        axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "anfjit"}):
        chart.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="what run.py wrote")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="an .svg or .png file to draw")
    options = parser.parse_args()
    environment, results = load(options.json)
    print(markdown(environment, results))
    if options.chart:
        draw({group: results[group] for group in CHARTED if group in results}, options.chart)


if __name__ == "__main__":
    main()
