"""Python's built-in functions."""

from __future__ import annotations

from typing import Any

from anfjit.ir import prim
from anfjit.ir.abstract import OBJECT, Array, Const, Container, Tuple, has_memory, scalar_of
from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.values import is_known, known_value
from anfjit.passes import intrinsics
from anfjit.passes.library.language import containers
from anfjit.passes.library.meta import S, class_of, dtype_of, kind, kind_of, name_of, unsupported
from anfjit.passes.library.registry import expands, macro


@macro(len)
def _len(s: S, x: Node) -> Node:
    match x.type:
        case Array(shape=()):
            raise AlwaysRaises(TypeError("len() of unsized object"))
        case Array():
            return s.emit(prim.extent, x, 0)
        case Container():
            return s.emit(prim.length, x)
        case Tuple(kind="tuple", items=items):
            return ValueNode(len(items))
        case Tuple(kind="range"):
            return s.call(containers.range_length, *s.items(x))
        case Const(value=str() as text):
            return ValueNode(len(text))
    if kind_of(x.type) in ("number", "none"):
        raise AlwaysRaises(TypeError(f"object of type '{class_of(x.type).__name__}' has no len()"))
    raise CompileError(f"cannot compile `len` of {name_of(x.type)}")


@macro(type)
def _type(s: S, x: Node) -> Node:
    return ValueNode(class_of(x.type))


@macro(isinstance)
def _isinstance(s: S, x: Node, classes: Node) -> Node:
    if not is_known(classes.type):
        raise CompileError("cannot compile `isinstance` with classes that are not constants")
    try:
        if x.type != OBJECT:
            return ValueNode(issubclass(class_of(x.type), known_value(classes.type)))
        issubclass(object, known_value(classes.type))
    except TypeError as error:
        raise AlwaysRaises(error.with_traceback(None)) from None
    return s.emit(prim.is_instance, x, classes)


@macro(slice)
def _slice(s: S, first: Node, *others: Node) -> Node:
    bounds = [first, *others, None][:3] if others else [None, first, None]
    return s.record("slice", None, *bounds)


def _register_conversion(cls: type) -> None:
    @macro(cls)
    def convert(s: S, x: Node | None = None) -> Node:
        if x is None or is_known(x.type):
            try:
                return ValueNode(cls(known_value(x.type)) if x else cls())
            except (ArithmeticError, TypeError, ValueError) as error:
                raise AlwaysRaises(error.with_traceback(None)) from None
        if isinstance(x.type, Array) and x.type.ndim == 0:
            x = s.emit(prim.load, x)
        if scalar_of(x.type) is None:
            raise CompileError(f"cannot compile `{cls.__name__}` of {name_of(x.type)}")
        return x if class_of(x.type) is cls else s.emit(prim.as_python, x, cls)


_register_conversion(int)
_register_conversion(float)


@expands(bool)
def _bool(x: Any = False) -> bool:
    return True if x else False  # noqa: SIM210


@expands(complex)
def _complex(real: Any = 0.0, imag: Any = None) -> Any:
    if kind(real) != "number" or kind(imag) not in ("number", "none"):
        unsupported("`complex` of {}", real)
    if imag is None:
        return prim.as_python(real, complex)
    if dtype_of(real).kind == "c" or dtype_of(imag).kind == "c":
        unsupported("`complex` with complex parts")
    return prim.make_complex(float(real), float(imag))


@expands(complex.conjugate)
def _conjugate(z: complex) -> complex:
    return complex(z.real, -z.imag)


@expands(round)
def _round(number: Any) -> int:
    return int(prim.rint(number)) if dtype_of(number).kind == "f" else containers.as_index(number)


@expands(divmod)
def _divmod(a: Any, b: Any) -> Any:
    return a // b, a % b


@expands(min)
def _min(first: Any, *others: Any) -> Any:
    if not others:
        return _extreme(first, prim.less)
    for other in others:
        first = other if other < first else first
    return first


@expands(max)
def _max(first: Any, *others: Any) -> Any:
    if not others:
        return _extreme(first, prim.greater)
    for other in others:
        first = other if other > first else first
    return first


def _extreme(items: Any, beats: Any) -> Any:
    if kind(items) not in ("array", "list", "tuple", "range"):
        items = list(items)
    if len(items) == 0:
        raise ValueError("the iterable argument is empty")
    best = items[0]
    for item in items:
        best = item if beats(item, best) else best
    return best


@expands(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    """Since Python 3.12, `sum` compensates the rounding errors of a run of Python floats."""
    total, error, compensating = start, 0.0, COMPENSATES and type(start) in (int, float)
    for item in items:
        if compensating and type(total) is float and type(item) is float:
            rounded = total + item
            large, small = (total, item) if abs(total) >= abs(item) else (item, total)
            error += (large - rounded) + small
            total = rounded
        else:
            if compensating and type(item) not in (int, bool, float):
                total, error, compensating = _corrected(total, error), 0.0, False
            total = total + item
    return _corrected(total, error) if COMPENSATES else total


def _corrected(total: Any, error: float) -> Any:
    return total + error if type(total) is float and error and prim.isfinite(error) else total


COMPENSATES = sum([1e100, 1.0, -1e100]) == 1.0


@expands(any)
def _any(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@expands(all)
def _all(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@macro(print, keeps_unions=True)
def _print(s: S, *values: Node, **options: Node) -> Node:
    from anfjit.passes.specialize.fallback import check_passable

    check_passable([*values, *options.values()])
    s.emit(prim.py_call, print, tuple(options), *values, *options.values())
    return ValueNode(None)


@macro(intrinsics.format_text, keeps_unions=True)
def _format_text(s: S, template: Node, *values: Node) -> Node:
    """The text is made only when Python sees it, unless a value could have changed by then."""
    from anfjit.passes.specialize.fallback import check_passable

    check_passable(list(values))
    if any(has_memory(value.type) for value in values):
        return s.emit(prim.py_call, intrinsics.format_text, (), template, *values)
    return s.record("text", known_value(template.type), *values)
