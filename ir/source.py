"""Places in the user's source code."""

from __future__ import annotations

import linecache
from dataclasses import dataclass, field
from pathlib import PurePath

# The texts of files that came from another process, with functions that are defined in them.
RECEIVED: dict[str, None] = {}
_MOST_CALLERS = 8


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of source. Columns count UTF-8 bytes from 0, as in `ast`.

    The last two fields are for people, and tell no two places apart: the `variable` that its
    value is assigned to, and whether it stands for the backward half of a gradient.
    """

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    function: str = ""
    caller: Span | None = None
    variable: str = field(default="", compare=False)
    is_backward: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()

    @property
    def operator(self) -> str:
        """Of an imported model, which has operators in place of lines: its kind and its name."""
        return self.function if self.file.startswith("<") and self.function.endswith("`") else ""

    @property
    def code(self) -> str:
        """The text of the span, if it lies within one line."""
        stop = self.end_column if self.end_line == self.line else 0
        return self.text.encode()[self.column : stop].decode(errors="replace")

    def called_from(self, caller: Span | None) -> Span:
        """This span, with `caller` at the outer end of its chain. A long chain loses its middle."""
        if caller is None:
            return self
        chain = [self]
        while chain[-1].caller is not None and len(chain) < _MOST_CALLERS:
            chain.append(chain[-1].caller)
        for own in reversed(chain):
            stretch = own.line, own.column, own.end_line, own.end_column
            caller = Span(own.file, *stretch, own.function, caller, own.variable, own.is_backward)
        return caller

    def assigned_to(self, variable: str) -> Span:
        stretch = self.line, self.column, self.end_line, self.end_column
        return Span(self.file, *stretch, self.function, self.caller, variable)

    def backward(self) -> Span:
        stretch = self.line, self.column, self.end_line, self.end_column
        return Span(self.file, *stretch, self.function, self.caller, is_backward=True)

    def excerpt(self) -> str:
        """The place, the chain of callers, and the line with this span underlined."""
        raw = self.text.encode()
        start = len(raw[: self.column].decode(errors="replace"))
        heading = f"  {self}:{start + 1}, in {self.function}"
        caller = self.caller
        while caller is not None:
            heading += f", called from {caller.function} ({caller})"
            caller = caller.caller
        line = self.text.lstrip()
        if not line:
            return heading
        stop = self.end_column if self.end_line == self.line else len(raw)
        width = max(1, len(raw[self.column : stop].decode(errors="replace")))
        indent = max(0, start - (len(self.text) - len(line)))
        return f"{heading}\n      {line}\n      {' ' * indent}{'^' * width}"
