"""All that a saved graph can refer to by name. A name, once here, stays."""

import builtins
import math
import operator
import random
from typing import Any

import numpy as np

from anfjit.ir.abi.libraries import LIBM_ROUTINES
from anfjit.ir.types import buffers
from anfjit.ir.types.abstract import DTYPES
from anfjit.ir.types.contents import SUBCLASSES
from anfjit.passes.parse import intrinsics

_FUNCTIONS: dict[str, Any] = {
    "builtins.print": print,
    "builtins.str": str,
    "builtins.str.format": str.format,
    "builtins.type": type,
    "builtins.getattr": getattr,
    "operator.mod": operator.mod,
    "anfjit.format_text": intrinsics.format_text,
    "anfjit.caused_by": intrinsics.caused_by,
}
CALLABLE = tuple(_FUNCTIONS.values())

ROUTINES = {"getentropy", "anfjit_seed_pcg", *(name for name in vars(math) if name[0] != "_")}
ROUTINES |= {"clock_gettime", *LIBM_ROUTINES}

_CLASSES = (bool, int, float, complex, tuple, list, dict, set, *SUBCLASSES, *buffers.CLASSES)
_ERRORS: tuple[type, ...] = (np.linalg.LinAlgError, np.exceptions.AxisError)
NAMED: dict[str, Any] = {
    **_FUNCTIONS,
    "numpy.random.RandomState": np.random.RandomState,
    "random.Random": random.Random,
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in _CLASSES},
    **{f"numpy.{kind.__name__}": kind for kind in (*_ERRORS, *(d.type for d in DTYPES.values()))},
    **{f"numpy.{name}": value for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **{
        f"builtins.{value.__name__}": value
        for value in vars(builtins).values()
        if isinstance(value, type) and issubclass(value, BaseException)
    },
}
GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "SFC64")}
GENERATORS["Philox"] = np.random.Philox
