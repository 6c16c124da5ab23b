"""The Python side of raising: native code only records which of these to call.

They are data and not closures, so that the disk cache can store them.
"""

from __future__ import annotations

import copy
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from anfjit.ir.source import Span
from anfjit.ir.types import records
from anfjit.ir.types.abstract import Abstract, Const, Tuple

MAX_PAYLOAD = 3


@dataclass(frozen=True)
class Failure:
    """One place that can raise. It builds the exception from the integers recorded there."""

    build: Callable[..., BaseException]
    span: Span | None

    def __call__(self, payload: bytes, caller: Span | None) -> BaseException:
        return _located(self.build(*struct.unpack(f"{MAX_PAYLOAD}q", payload)), self.span or caller)


@dataclass(frozen=True)
class Thrower:
    """A `raise` statement whose operand is a Python object."""

    span: Span | None

    def __call__(self, error: Any) -> NoReturn:
        is_new = isinstance(error, BaseException) and not hasattr(error, "__notes__")
        try:
            raise _located(error, self.span) if is_new else error
        finally:
            del error  # its traceback has this frame, and the cycle would keep the callers' alive


@dataclass(frozen=True)
class Template:
    """Builds a copy of `error`, with the first `count` integers in the `{}` of its message."""

    error: BaseException
    count: int

    def __call__(self, *payload: int) -> BaseException:
        if not self.count:
            return copy.copy(self.error)
        return type(self.error)(str(self.error).format(*payload))


@dataclass(frozen=True)
class Assembly:
    """Builds the exception of a type whose only unknown parts are integers."""

    kind: Abstract

    def __call__(self, *payload: int) -> BaseException:
        return _assembled(self.kind, iter(payload))


def _assembled(part: Abstract, integers: Iterator[int]) -> Any:
    if isinstance(part, Tuple):
        items = [_assembled(item, integers) for item in part.items]
        return records.construct(part.kind, part.label, items)
    return part.value if isinstance(part, Const) else next(integers)


def _located(error: BaseException, span: Span | None) -> BaseException:
    """A traceback has no frame for compiled code, so a note says where it was."""
    if span is not None:
        note = (
            f'  File "{span.file}", line {span.line}, in {span.function}\n    {span.text.strip()}'
        )
        error.__notes__ = [*getattr(error, "__notes__", ()), note.rstrip()]
    return error
