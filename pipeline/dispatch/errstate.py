"""Compiled code cannot raise NumPy's floating-point errors, so Python runs while they are on."""

import numpy as np
from numpy._core.umath import _extobj_contextvar as settings  # type: ignore[attr-defined]

# The latest value of `settings` that was found to raise nothing. Warm calls compare with it.
quiet: list[object] = [None]


def is_quiet() -> bool:
    """Whether `np.seterr` and `np.errstate` ask for no more than warnings."""
    if (present := settings.get()) is not quiet[0]:
        if not {"ignore", "warn"}.issuperset(np.geterr().values()):
            return False
        quiet[0] = present
    return True
