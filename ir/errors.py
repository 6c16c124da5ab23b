"""The errors and warnings that anfjit raises."""

from __future__ import annotations

from typing import Any

from anfjit.ir.source import Span


class CompileError(Exception):
    """The user's program cannot be compiled. Without `strict`, Python runs it instead."""

    def __init__(self, reason: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.span = span
        self.hint = hint
        # The parameters whose values, were they constants, would remove the cause.
        self.wants_constant: frozenset[object] = frozenset()
        self.origin: str | None = None  # where the value at fault comes from
        # If that is a parameter, its position and the way in from there: see `opaque`.
        self.culprit: tuple[int, str] | None = None

    def __str__(self) -> str:
        return self.headed(self.reason)

    def headed(self, heading: str) -> str:
        lines = [heading]
        if self.span is not None:
            lines.append(self.span.excerpt())
        if self.origin is not None:
            lines.append(f"  {self.origin}")
        if self.hint is not None:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class DerivativeError(CompileError, TypeError):
    """A derivative or a mapping cannot be had as asked. Python could not give it either."""


class Precaution(CompileError):
    """The function would compile whole, but is safer split. That calls for no warning."""


class FallbackWarning(UserWarning):
    """Part of a jitted function, or all of it, runs in Python."""


class PipelineError(Exception):
    """A pipeline is misconfigured, or one of its actions failed."""


class VerifyError(PipelineError):
    """A graph or a loop module breaks an invariant of the IR. `node` is the one at fault."""

    def __init__(self, message: str, node: object = None) -> None:
        super().__init__(message)
        self.node = node


def describe_placeholders(names: tuple[str, ...]) -> str:
    """Why a graph that was read from text may fail."""
    listed = ", ".join(f"`${name}`" for name in names[:5]) + ", ..." * (len(names) > 5)
    return f"the text names objects of the program that it was written from ({listed})"


def describe_array(array: Any) -> str:
    """Its dtype and shape, as messages give them."""
    return f"{array.dtype.name}{list(array.shape)}"


class FormatError(ValueError):
    """A file is not a saved graph that this version of anfjit can read."""


class AlwaysRaises(Exception):
    """Inference found that an operation raises `error` whenever it is reached."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


class LeavesNativeRange(BaseException):
    """Compiled code cannot go on, though CPython could: an integer has passed 64 bits, say.

    It passes the user's handlers. The call is then undone and redone in Python, or under `strict`
    raises `OverflowError`.
    """

    can_redo = False  # a back end sets it if it has left no effect that the caller can see


class TypeMismatch(LeavesNativeRange, TypeError):
    """A value is not of the type that the code was compiled for. The call has had no effect."""


class DeviceError(RuntimeError):
    """A device, or the software that reaches it, is missing or has failed."""
