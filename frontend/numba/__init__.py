"""Numba's decorators and type names, for code that changes only its import. See `docs/numba.md`."""

from __future__ import annotations

from typing import Any

from anfjit.backends.native.runtime.settings import get_num_threads, set_num_threads
from anfjit.numba import experimental, extending, typed, types
from anfjit.numba._decorators import guvectorize, jit, vectorize

njit = jit
# Numba's may sum into arrays, and is serial without `parallel`, so it promises nothing.
prange = range


def literal_unroll(items: Any) -> Any:
    """A loop over a tuple is unrolled anyway."""
    return items


_TYPES = [name for name, value in vars(types).items() if isinstance(value, types.Type)]
_TYPES += ["from_dtype", "optional", "typeof"]
globals().update({name: vars(types)[name] for name in _TYPES})

__all__ = [
    "experimental",
    "extending",
    "get_num_threads",
    "guvectorize",
    "jit",
    "literal_unroll",
    "njit",
    "prange",
    "set_num_threads",
    "typed",
    "types",
    "vectorize",
]
__all__ += [name for name in _TYPES if name != "bool"]


def __getattr__(name: str) -> Any:
    raise AttributeError(f"anfjit.numba has no `{name}`; docs/numba.md lists what it has")
