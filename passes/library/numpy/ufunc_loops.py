"""Calls of the ufuncs that have no primitive of their own, such as SciPy's and other packages'."""

from __future__ import annotations

from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.abi import ufuncs
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.prim.elementwise import Elementwise, element_type, is_numeric, supported, weak_type
from anfjit.ir.prim.ufunc_loops import Errors
from anfjit.ir.types.abstract import NONE, Array, Tuple
from anfjit.passes.library.meta import S, is_python_number, typeof, unrolled, unsupported
from anfjit.passes.library.numpy.common import check_cast, replaced, unwrapped
from anfjit.passes.library.numpy.creation import cast
from anfjit.passes.library.numpy.ufuncs import write_out
from anfjit.passes.library.registry import Rule, RuleKind, compile_time, macro

# What the rules for another package may say of its ufuncs.
VECTOR_FORMS: dict[np.ufunc, Elementwise] = {}  # for real floats
NEVER_RAISE: set[np.ufunc] = set()

_NONE, _TRUE, _SAME_KIND = map(ValueNode, (None, True, "same_kind"))


def rule_for(ufunc: np.ufunc) -> Rule:
    def apply(
        s: S,
        *operands: Node,
        out: Node = _NONE,
        where: Node = _TRUE,
        dtype: Node = _NONE,
        casting: Node = _SAME_KIND,
    ) -> Node:
        inputs, outs = operands[: ufunc.nin], list(operands[ufunc.nin :])
        if out.type != NONE:
            outs += s.items(out) if isinstance(out.type, Tuple) else [out]
        if len(inputs) < ufunc.nin or len(outs) not in (0, ufunc.nout):
            raise CompileError(f"cannot compile `{ufunc.__name__}` with these arguments")
        targets = [x.type for x in outs if x.type != NONE]
        if not all(isinstance(kind, Array) for kind in targets) or (
            where.type != _TRUE.type and len(targets) < ufunc.nout
        ):
            raise CompileError("cannot compile `out` or `where` unless `out` is an array")
        if targets and _errors(s, ufunc) is Errors.BY_THREAD:
            raise CompileError("cannot compile `out` while SciPy is set to report its errors")
        nodes = [x if is_numeric(x.type) else s.call(np.asarray, x) for x in inputs]
        return s.call(_call, ufunc, s.pack(*nodes), s.pack(*outs), where, dtype, casting)

    return Rule(apply, RuleKind.MACRO)


def _errors(s: S, ufunc: np.ufunc) -> Errors:
    if ufuncs.is_scipys(ufunc) and not s.bindings.scipy_is_quiet():
        return Errors.BY_THREAD
    return Errors.NEVER if ufunc in NEVER_RAISE else Errors.RARELY


@compile_time
def _loop_dtypes(ufunc: np.ufunc, operands: Tuple, dtype: Any, casting: Any) -> Any:
    elements = [element_type(item) for item in operands.items]
    kinds = [weak_type(x) if not all(y.python for y in elements) else x.dtype for x in elements]
    wanted = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),) * ufunc.nout
    given = (*kinds, *[None] * ufunc.nout)
    dtypes = tuple(map(supported, ufunc.resolve_dtypes(given, signature=wanted, casting=casting)))
    loop = ufuncs.loop_for(ufunc, dtypes[: ufunc.nin])
    if loop is None or loop[1] != dtypes[ufunc.nin :]:
        listed = ", ".join(map(str, dtypes[: ufunc.nin]))
        raise CompileError(f"cannot compile `{ufunc.__name__}`: it has no plain loop for {listed}")
    return dtypes


@macro()
def _run_loop(s: S, function: Node, *operands: Node) -> Node:
    ufunc = function.type.value  # type: ignore[attr-defined]
    errors, is_real = _errors(s, ufunc), element_type(operands[0].type).dtype.kind == "f"
    if ufunc in VECTOR_FORMS and is_real and errors is Errors.NEVER:
        return s.emit(VECTOR_FORMS[ufunc], *operands)
    return s.emit(prim.ufunc_loop, ufunc, errors.value, *operands)


def _call(ufunc: Any, operands: Any, outs: Any, where: Any, dtype: Any, casting: str) -> Any:
    dtypes = _loop_dtypes(ufunc, typeof(operands), dtype, casting)
    for place in unrolled(len(operands)):
        x, wanted = unwrapped(operands[place]), dtypes[place]
        x = wanted.type(x) if is_python_number(x) else cast(x, wanted)
        operands = replaced(operands, place, x)
    found = _run_loop(ufunc, *operands)
    if len(outs) == 0:
        return found
    if len(outs) == 1:
        return found if outs[0] is None else write_out(found, outs[0], where, casting)
    return _write_each(found, outs, where, casting)


def _write_each(results: Any, outs: Any, where: Any, casting: str) -> Any:
    """The outputs broadcast together, so none is written unless all of them fit."""
    for place in unrolled(len(outs)):
        if outs[place] is None:
            unsupported("an `out` for only some of a ufunc's results")
        check_cast(results[place].dtype, outs[place].dtype, casting)
        if outs[place].shape != outs[0].shape:
            raise ValueError("non-broadcastable output operand")
    for place in unrolled(len(outs)):
        write_out(results[place], outs[place], where, casting)
    return outs
