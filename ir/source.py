"""Places in the user's source code."""

from __future__ import annotations

import linecache
from dataclasses import dataclass
from pathlib import PurePath

# The texts of files that came from another process, with functions that are defined in them.
RECEIVED: dict[str, None] = {}
_MOST_CALLERS = 8


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of source. Columns count UTF-8 bytes from 0, as in `ast`."""

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0
    function: str = ""
    caller: Span | None = None

    def __str__(self) -> str:
        return f"{PurePath(self.file).name}:{self.line}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).rstrip()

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
            caller = Span(own.file, *stretch, own.function, caller)
        return caller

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
