"""The Python side of raising: native code only records which of these to call."""

from __future__ import annotations

import copy
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from anfjit.ir.source import Span

MAX_PAYLOAD = 3


@dataclass(frozen=True)
class Failure:
    """One place that can raise. It builds the exception from the integers recorded there."""

    build: Callable[..., BaseException]
    span: Span | None

    def __call__(self, payload: bytes) -> BaseException:
        return _located(self.build(*struct.unpack(f"{MAX_PAYLOAD}q", payload)), self.span)


@dataclass(frozen=True)
class Thrower:
    """A `raise` statement whose operand is a Python object."""

    span: Span | None

    def __call__(self, error: Any) -> NoReturn:
        is_new = isinstance(error, BaseException) and not hasattr(error, "__notes__")
        raise _located(error, self.span) if is_new else error


def from_template(error: BaseException, count: int) -> Callable[..., BaseException]:
    if not count:
        return lambda *_: copy.copy(error)
    return lambda *payload: type(error)(str(error).format(*payload))


def _located(error: BaseException, span: Span | None) -> BaseException:
    """A traceback has no frame for compiled code, so a note says where it was."""
    if span is not None:
        note = (
            f'  File "{span.file}", line {span.line}, in {span.function}\n    {span.text.strip()}'
        )
        error.__notes__ = [*getattr(error, "__notes__", ()), note.rstrip()]
    return error
