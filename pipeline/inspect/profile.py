"""The time of each line of a call, beside what became of the line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anfjit.backends.timers import Activity, Place
from anfjit.ir.graph import FuncGraph, all_graphs, local_graphs
from anfjit.ir.source import Span
from anfjit.ir.text.naming import variables
from anfjit.ir.types.abstract import Array, Scalar
from anfjit.pipeline.inspect.explanation import COSTLY, OUTCOMES, SLOW, Explanation

_HOT, _WARM = 0.25, 0.05  # shares of the call


@dataclass(frozen=True)
class Line:
    """`seconds` includes the other three. In an imported model, a line is an operator."""

    file: str
    number: int
    text: str
    seconds: float
    in_python: float
    on_device: float
    in_transfers: float


class Profile(Explanation):
    """What `f.profile(*args)` gives: the call's `result`, and its `lines`, the slowest first."""

    def __init__(
        self,
        explanation: Explanation,
        seconds: Mapping[Place, float],
        graphs: Iterable[FuncGraph],
        result: Any,
    ) -> None:
        self.result, self.seconds = result, sum(seconds.values())
        self.pages: list[Path] = []  # of the dumps that show these times
        self._times: defaultdict[tuple[str, int], Counter[Activity]] = defaultdict(Counter)
        spans: dict[tuple[str, int], Span] = {}
        for (span, activity), own in seconds.items():
            assert span is not None
            spans.setdefault((span.file, span.line), span)
            self._times[span.file, span.line][activity] += own  # type: ignore[assignment]
        apart = Activity.PYTHON, Activity.DEVICE, Activity.TRANSFER
        lines = (
            Line(
                *at,
                spans[at].text.strip() or spans[at].function,
                x.total(),
                *map(x.get, apart, [0] * 3),
            )
            for at, x in self._times.items()
        )
        self.lines = sorted(lines, key=lambda line: -line.seconds)
        self._types = _types(graphs)
        whole = sum(self._times.values(), Counter())
        shares = (f"{own / self.seconds:.0%} {activity}" for activity, own in whole.most_common())
        title = f"{explanation.title}\n{_duration(self.seconds)}: {', '.join(shares)}"
        notes = [note for note in explanation.notes if str(note) != Activity.PYTHON]
        super().__init__(title, [*explanation.spans, *spans.values()], notes)

    def _margin(self, line: tuple[str, int] | None) -> tuple[str, str]:
        if line is None or line not in self._times:
            return " " * 15, ""
        share = (seconds := self._times[line].total()) / self.seconds
        colour = SLOW if share >= _HOT else COSTLY if share >= _WARM else ""
        return f"{_duration(seconds):>9} {share:4.0%} ", colour

    def _remarks(self, line: tuple[str, int]) -> Iterator[list[tuple[str, str]]]:
        for activity, seconds in self._times.get(line, Counter()).items():
            if activity != Activity.COMPILED:
                yield [(f"{activity}: {_duration(seconds)}", OUTCOMES[activity])]
        yield from super()._remarks(line)

    def _ending(self, line: tuple[str, int]) -> str:
        return f"  # {', '.join(self._types[line])}" if line in self._types else ""


def _types(graphs: Iterable[FuncGraph]) -> dict[tuple[str, int], list[str]]:
    """Of the numbers and arrays that each line assigns, or else of the last that it computes."""
    assigned: defaultdict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    last: dict[tuple[str, int], list[str]] = {}
    for function in (x for graph in graphs for x in all_graphs(graph) if not x.is_region):
        names = variables(function)
        for node in (node for graph in local_graphs(function) for node in graph.order):
            span = node.span
            if not span or span.is_backward or not isinstance(node.abstract, Array | Scalar):
                continue
            if span.caller and span.caller.variable == names.get(node):
                span = span.caller
            if span.text.endswith(":"):  # what a loop or a branch hands on
                continue
            if span.variable == names.get(node):
                assigned[span.file, span.line][span.variable] = f"{span.variable}: {node.abstract}"
            elif not span.variable:
                last[span.file, span.line] = [str(node.abstract)]
    return last | {line: list(own.values()) for line, own in assigned.items()}


def _duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3)):
        if seconds * scale >= 1:
            return (
                f"{seconds * scale:.2f} {unit}"
                if seconds * scale < 10
                else f"{seconds * scale:.0f} {unit}"
            )
    return f"{seconds * 1e6:.0f} us"
