"""Machine code as a Python callable."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from anfjit.backends.native.engine import compile_module
from anfjit.backends.native.module import ENTRY, write_module
from anfjit.backends.native.target import host
from anfjit.ir.loops.statements import Module

_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDefinition), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class CompiledFunction:
    """Its entry checks the arguments' types itself, and raises TypeError on others."""

    def __init__(self, module: Module) -> None:
        target = host()
        self._text = write_module(module, target)
        self._code = compile_module(self._text, target)
        self._externals = module.externals
        definition = _MethodDefinition(b"compiled", self._code.address(ENTRY), _FASTCALL, None)
        # The function holds its `self`, so putting these there keeps them as long as it lives.
        objects = (*module.objects, definition, self._code)
        self._entry: Callable[..., Any] = _new_function(definition, objects, None)

    def __call__(self, *arguments: Any) -> Any:
        if self._externals:
            return self._entry(*arguments, *[read() for read in self._externals])
        return self._entry(*arguments)

    def llvm_ir(self) -> str:
        return self._text

    def optimized_ir(self) -> str:
        return self._code.optimized_ir()

    def assembly(self) -> str:
        return self._code.assembly()
