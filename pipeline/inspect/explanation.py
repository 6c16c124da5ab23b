"""Source lines with notes under them, shown as text, with rich, or in a notebook."""

from __future__ import annotations

import ast
import html
import linecache
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from anfjit.ir.source import Span

if TYPE_CHECKING:
    from rich.text import Text

_GOOD, _COSTLY, _SLOW = "#2e9447", "#b8860b", "#d6453d"  # legible on light and on dark
# In the order in which a line shows them.
OUTCOMES = {
    "Python": _SLOW,
    "compiled": _GOOD,
    "crosses": _COSTLY,
    "fused": _GOOD,
    "one pass": _GOOD,
    "small": _GOOD,
    "shared": _GOOD,
    "BLAS": _GOOD,
    "kernel": _GOOD,
    "device": _GOOD,
    "host": _COSTLY,
    "transfer": _COSTLY,
    "vectorised": _GOOD,
    "threaded": _GOOD,
    "serial": _COSTLY,
    "scalar": _COSTLY,
    "one thread": _COSTLY,
    "allocates": _COSTLY,
    "split": _COSTLY,
}
_QUOTE_END = 18  # characters kept at each end of a long quotation


@dataclass(frozen=True)
class Note:
    span: Span
    outcome: str  # one of OUTCOMES
    reason: str = ""
    subject: str = ""  # the part of the line that it is about

    @property
    def place(self) -> tuple[str, int]:
        return self.span.file, self.span.line

    def __str__(self) -> str:
        return f"{self.outcome} ({self.reason})" if self.reason else self.outcome


def quoted(span: Span) -> str:
    """The span's text, cut short. A loop or a definition needs none to tell it apart."""
    stop = span.end_column if span.end_line == span.line else None
    text = span.text.encode()[span.column : stop].decode(errors="replace")
    if text.lstrip().startswith(("for ", "def ", "@")):
        return ""
    if stop is None:
        return f"{text[: 2 * _QUOTE_END]}..."
    return (
        text if len(text) <= 2 * _QUOTE_END + 3 else f"{text[:_QUOTE_END]}...{text[-_QUOTE_END:]}"
    )


class Explanation:
    """What `f.explain(*args)` gives. It lists the functions that `spans` and `notes` lie in."""

    def __init__(self, title: str, spans: list[Span], notes: list[Note]) -> None:
        self.title = title
        distinct = {(note.place, note.subject, str(note)): note for note in notes}
        self.notes = sorted(distinct.values(), key=lambda note: [*OUTCOMES].index(note.outcome))
        self._listings = _listings([*spans, *(note.span for note in notes)])

    def _pieces(self) -> Iterator[tuple[str, str]]:
        """Text, each with its colour or none."""
        by_line: defaultdict[tuple[str, int], dict[tuple[str, str], list[Note]]] = defaultdict(dict)
        for note in self.notes:
            row = note.subject, note.reason if note.outcome == "crosses" else ""  # those are long
            by_line[note.place].setdefault(row, []).append(note)
        yield self.title, ""
        for file, first, lines in self._listings:
            yield f"\n\n{PurePath(file).name}", ""
            margin = _indent(lines[0])
            for number, line in enumerate(lines, first):
                line = line[min(margin, _indent(line)) :]
                yield f"\n{number:4}  {line}".rstrip(), ""
                for (subject, _), notes in by_line[file, number].items():
                    yield f"\n{'':{6 + _indent(line)}}^ {f'{subject}: ' if subject else ''}", ""
                    for position, note in enumerate(notes):
                        yield ", " * (position > 0), ""
                        yield str(note), OUTCOMES[note.outcome]

    def __repr__(self) -> str:
        return "".join(text for text, _ in self._pieces())

    def __rich__(self) -> Text:
        from rich.text import Text

        return Text.assemble(*self._pieces())

    def _repr_html_(self) -> str:
        parts = (
            f'<span style="color:{colour}">{html.escape(text)}</span>'
            if colour
            else html.escape(text)
            for text, colour in self._pieces()
        )
        return f"<pre>{''.join(parts)}</pre>"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _listings(spans: list[Span]) -> list[tuple[str, int, list[str]]]:
    """The file, first line and text of each function that holds a span or one of its callers."""
    definitions: dict[str, list[Any]] = {}
    stretches: dict[tuple[str, int, int], None] = {}
    for file, line, name in dict.fromkeys(place for span in spans for place in _chain(span)):
        if file not in definitions:
            definitions[file] = _definitions(file)
        around = [(a, b) for a, b, own in definitions[file] if a <= line <= b and own == name]
        first, last = max(around, default=(line, line))
        stretches[file, first, last] = None
    return [
        (file, first, [linecache.getline(file, n).rstrip() for n in range(first, last + 1)])
        for file, first, last in stretches
        if sum(own == file and a <= first and last <= b for own, a, b in stretches) == 1
    ]


def _chain(span: Span | None) -> Iterator[tuple[str, int, str]]:
    while span is not None:
        yield span.file, span.line, span.function.rpartition(".")[2]
        span = span.caller


def _definitions(file: str) -> list[tuple[int, int, str]]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # the file has been edited since
        return []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.append((first, node.end_lineno or first, getattr(node, "name", "<lambda>")))
    return found
