"""Machine code as a Python callable."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from anfjit.backends import MachineFunction
from anfjit.backends.native.engine import MachineCode
from anfjit.ir.source import Span

ENTRY = "entry"
_FASTCALL, _KEYWORDS = 0x80, 0x2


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


def builtin_function(address: int, objects: tuple[Any, ...], keywords: bool = False) -> Any:
    """A fast-call function of CPython's, whose `self` is a tuple that starts with `objects`."""
    definition = _MethodDefinition(b"compiled", address, _FASTCALL | _KEYWORDS * keywords, None)
    # The function holds its `self`, so putting the definition there keeps it as long as it lives.
    return _new_function(definition, (*objects, definition), None)


class CompiledFunction(MachineFunction):
    """Its entry checks the arguments' types itself, and raises TypeError on others."""

    def __init__(
        self,
        code: MachineCode,
        objects: Sequence[Any],
        externals: Sequence[Callable[[], Any]],
        spans: Sequence[Span] = (),
    ) -> None:
        self._spans = spans
        self.code, self.objects, self.externals = code, objects, externals
        self.address = code.address(ENTRY)
        self.entry = builtin_function(self.address, (*objects, code))

    def __call__(self, *arguments: Any) -> Any:
        if self.externals:
            return self.entry(*arguments, *[read() for read in self.externals])
        return self.entry(*arguments)

    def llvm_ir(self) -> str:
        return self.code.source[0]

    def optimized_ir(self) -> str:
        return self.code.optimized_ir()

    def assembly(self) -> str:
        return self.code.assembly()

    def located(self, as_assembly: bool) -> list[tuple[str, Span | None]]:
        """Each line of the LLVM text or of the assembly, with the source that it comes from."""
        from anfjit.backends.native import places

        lines = places.in_llvm(text := self.llvm_ir())
        if as_assembly:
            lines = places.in_assembly(self.code.assembly(places.with_locations(text)))
        return [(line, None if place is None else self._spans[place]) for line, place in lines]
