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

GOOD, COSTLY, SLOW = "#2e9447", "#b8860b", "#d6453d"  # legible on light and on dark
# In the order in which a line shows them.
OUTCOMES = {
    "Python": SLOW,
    "compiled": GOOD,
    "crosses": COSTLY,
    "fused": GOOD,
    "one pass": GOOD,
    "small": GOOD,
    "shared": GOOD,
    "BLAS": GOOD,
    "kernel": GOOD,
    "device": GOOD,
    "host": COSTLY,
    "transfer": COSTLY,
    "vectorised": GOOD,
    "threaded": GOOD,
    "serial": COSTLY,
    "scalar": COSTLY,
    "one thread": COSTLY,
    "allocates": COSTLY,
    "split": COSTLY,
}
_QUOTE_END = 18  # characters kept at each end of a long quotation

_Line = tuple[str, int]  # a file, and a number in it
_Piece = tuple[str, str]  # text, with its colour or none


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
        self.title, self.spans = title, spans
        distinct = {(note.place, note.subject, str(note)): note for note in notes}
        self.notes = sorted(distinct.values(), key=lambda note: [*OUTCOMES].index(note.outcome))
        self._listings = _listings([*spans, *(note.span for note in notes)])
        self._rows: defaultdict[_Line, dict[tuple[str, str], list[Note]]] = defaultdict(dict)
        for note in self.notes:
            row = note.subject, note.reason if note.outcome == "crosses" else ""  # those are long
            self._rows[note.place].setdefault(row, []).append(note)

    def _margin(self, line: _Line | None) -> _Piece:
        """What stands to the left of a line, or of the remarks under one."""
        return "", ""

    def _ending(self, line: _Line) -> str:
        return ""

    def _remarks(self, line: _Line) -> Iterator[list[_Piece]]:
        for (subject, _), notes in self._rows.get(line, {}).items():
            told = [piece for x in notes for piece in [(", ", ""), (str(x), OUTCOMES[x.outcome])]]
            yield [(f"{subject}: " if subject else "", ""), *told[1:]]

    def _pieces(self) -> Iterator[_Piece]:
        yield self.title, ""
        last = None
        for file, first, lines in self._listings:
            if len(lines) > 1 or file != last:
                yield f"\n\n{PurePath(file).name}", ""
            margin, last = _indent(lines[0]), file if len(lines) == 1 else None
            for number, line in enumerate(lines, first):
                line = line[min(margin, _indent(line)) :]
                yield from [("\n", ""), self._margin((file, number))]
                yield f"{number:4}  {line}{self._ending((file, number))}".rstrip(), ""
                for remark in self._remarks((file, number)):
                    yield f"\n{self._margin(None)[0]}{'':{6 + _indent(line)}}^ ", ""
                    yield from remark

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
    """The file, first line and text of each function that holds a span or one of its callers.

    What has no text, as an imported operator, is one line with its name.
    """
    definitions: dict[str, list[Any]] = {}
    stretches: dict[tuple[str, int, int], str] = {}
    for file, line, name in dict.fromkeys(place for span in spans for place in _chain(span)):
        if file not in definitions:
            definitions[file] = _definitions(file)
        own_name = name.rpartition(".")[2]
        around = [(a, b) for a, b, own in definitions[file] if a <= line <= b and own == own_name]
        first, last = max(around, default=(line, line))
        stretches[file, first, last] = name
    long = [stretch for stretch in stretches if stretch[1] < stretch[2]]
    files = list(definitions)
    listings = [
        (file, a, [x.rstrip() for x in linecache.getlines(file)[a - 1 : b]] or [name])
        for (file, a, b), name in stretches.items()
        if not any(
            own[0] == file and own[1] <= a and b <= own[2] and own[1:] != (a, b) for own in long
        )
    ]
    has_text = {file: bool(linecache.getlines(file)) for file in files}
    return sorted(
        listings, key=lambda own: (0, 0) if has_text[own[0]] else (1 + files.index(own[0]), own[1])
    )


def _chain(span: Span | None) -> Iterator[tuple[str, int, str]]:
    while span is not None:
        yield span.file, span.line, span.function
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
