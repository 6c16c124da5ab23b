"""SciPy. It is optional, so the rules for one of its modules load only after the program has
imported that module."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from anfjit.ir.types.multimethods import Multimethod

_RULES = {
    "scipy.special": ("special", "special_derivatives"),
    "scipy.linalg": ("factors", "systems", "eigenproblems", "matrices"),
    "scipy.fft": ("fft",),
    "scipy.sparse": ("sparse",),
}


def is_candidate(function: Any) -> bool:
    """Whether it may be SciPy's. A ufunc does not say where it comes from."""
    home = getattr(function, "__module__", None)
    return isinstance(function, np.ufunc | Multimethod) or str(home).startswith("scipy.")


def load_rules() -> None:
    for module, files in _RULES.items():
        for file in files if module in sys.modules else ():
            if (name := f"{__name__}.{file}") not in sys.modules:
                importlib.import_module(name)
