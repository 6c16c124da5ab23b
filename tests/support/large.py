"""Large programs: makes them from lines of text, and has small ones compiled as they are."""

import contextlib
import itertools
import runpy
from unittest import mock

from anfjit.backends.native import functions, releasing
from anfjit.passes.lower.objects import inputs
from anfjit.passes.lower.repeats import pairing, planning, weights
from anfjit.passes.optimize import inline

_numbers = itertools.count()


def function_from(folder, lines, parameters="x", above=()):
    """`f`, with this body."""
    path = folder / f"generated{next(_numbers)}.py"
    body = [f"    {line}" for line in lines]
    path.write_text("\n".join(["import numpy as np", *above, f"def f({parameters}):", *body, ""]))
    return runpy.run_path(str(path))["f"]


@contextlib.contextmanager
def as_if_large():
    """Loops, routines and stretches with a nest become functions, even if they do not recur.

    References stand in a table, and a loop checks the arrays of one type.
    """
    with (
        mock.patch.object(functions, "is_large", lambda *_: True),
        mock.patch.object(releasing, "LONGEST_CHAIN", 1),
        mock.patch.object(inputs, "_MANY_INPUTS", 0),
        mock.patch.object(inline, "MAX_LIBRARY_GROWTH", -1),
        mock.patch.multiple(weights, LEAST_SAVING=0, LEAST_ELEMENTS=0),
        mock.patch.multiple(planning, LEAST_SAVING=0, _carries_arrays=lambda _: True),
        mock.patch.object(pairing.Piece, "total", lambda own, n: n * own.cost - own.has_loops),
    ):
        yield
