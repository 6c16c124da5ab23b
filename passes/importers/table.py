"""A format's operators, each with its converter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from anfjit.ir.errors import FormatError

F = TypeVar("F", bound=Callable[..., Any])


class Table(dict[str, Callable[..., Any]]):
    """What a converter takes and gives is up to the importer."""

    def converts(self, *names: str) -> Callable[[F], F]:
        """Several names may be versions of one operator."""

        def register(converter: F) -> F:
            for name in names:
                assert name not in self, f"{name} is converted twice"
                self[name] = converter
            return converter

        return register

    def check(self, used: Iterable[str]) -> None:
        """Refuse a model, naming every operator in it that has no converter."""
        missing = Counter(name for name in used if name not in self)
        if missing:
            counts = sorted(missing.items(), key=str)
            listed = ", ".join(f"{name} ({n} times)" if n > 1 else f"{name}" for name, n in counts)
            raise FormatError(f"it has operators that are not supported: {listed}")
