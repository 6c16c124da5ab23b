"""Stand-ins for C's complex functions, which call NumPy's loops on one element.

Each takes the parts of its operands one by one, and returns a pair.
"""

import numpy as np
from llvmlite import ir

from anfjit.backends.native.runtime.builder import Function, Module, Word
from anfjit.backends.native.runtime.parts import COMPLEX_UFUNCS
from anfjit.ir.abi import system, ufuncs
from anfjit.ir.abi.layout import WORD


def define(module: Module) -> None:
    for name in system.COMPLEX_ROUTINES:
        _define(module, name, COMPLEX_UFUNCS[name.removesuffix("f")])


def _define(module: Module, name: str, ufunc: np.ufunc) -> None:
    real, size = (ir.FloatType(), 4) if name.endswith("f") else (ir.DoubleType(), 8)
    pair = ir.LiteralStructType([real, real])
    loop = ufuncs.loop_for(ufunc, [np.dtype(f"c{2 * size}")] * ufunc.nin)
    assert loop is not None

    def body(f: Function, *parts: Word) -> Word:
        numbers, pointers, strides = (f.stack(2 * ufunc.nargs) for _ in range(3))
        for place, part in enumerate(parts):
            numbers[place * size] = part
        for operand in range(ufunc.nargs):
            pointers[operand * WORD] = numbers + operand * 2 * size
            strides[operand * WORD] = 2 * size
        owner = f.address(f"numpy_{ufunc.__name__}")
        f.call("anfjit_ufunc_loop", owner, loop[0], pointers, 1, strides)
        return numbers.load(len(parts) * size, pair)

    module.define(body, f"anfjit_{name}", pair, takes=[real] * 2 * ufunc.nin)
