"""Who holds the GIL during a call.

A long call lets go of the GIL at its start. A fetch takes it back and keeps it, since waiting for
it at each item could take milliseconds. So does a draw from `random`, which has no other lock. The
next poll for signals lets go again.
"""

from __future__ import annotations

from anfjit.ir.loops import ops
from anfjit.ir.loops.node import Expr
from anfjit.ir.loops.types import PTR
from anfjit.passes.lower.context import THREAD, Lowering


def _thread(c: Lowering) -> Expr:
    """Null while the call holds the GIL."""
    return c.b.load(PTR, c.field(THREAD))


def is_held(c: Lowering) -> Expr:
    return _thread(c).eq(ops.NULL)


def release(c: Lowering) -> None:
    with c.b.when(is_held(c)):
        c.b.store(c.field(THREAD), c.b.call(PTR, "PyEval_SaveThread"))


def acquire(c: Lowering) -> None:
    with c.b.when((thread := _thread(c)).ne(ops.NULL)):
        c.b.run("PyEval_RestoreThread", thread)
        c.b.store(c.field(THREAD), ops.NULL)
