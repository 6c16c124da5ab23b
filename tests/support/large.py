"""Large programs: makes them from lines of text, and has small ones compiled as they are."""

import contextlib
import itertools
import runpy
from unittest import mock

from anfjit.backends.native import functions, releasing
from anfjit.passes.lower.objects import unboxing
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
    """Loops and routines become functions, references stand in a table, and tests are shared."""
    with (
        mock.patch.object(functions, "is_large", lambda *_: True),
        mock.patch.object(releasing, "LONGEST_CHAIN", 1),
        mock.patch.object(unboxing, "_MANY_INPUTS", 0),
        mock.patch.object(inline, "MAX_LIBRARY_GROWTH", -1),
    ):
        yield
