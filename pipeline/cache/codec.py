"""The objects that compiled code refers to, as JSON and back.

Only the kinds listed here are rebuilt. The user's functions, classes and arrays are never stored:
they go by their numbers in the `World`. Decoding calls no function that an entry names, but for
the constructor of one of Python's, NumPy's or our own exceptions.
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from anfjit.ir.abi import devices, failures
from anfjit.ir.errors import CompileError
from anfjit.ir.source import Span
from anfjit.ir.types import abstract, bit_sources, classes, contents
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import Held
from anfjit.ir.types.wrapped import Wrapping
from anfjit.passes.resolve.symbols import MISSING

if TYPE_CHECKING:
    from anfjit.pipeline.cache.world import World


class NotStorable(Exception):
    """Another process could not tell that it has the same value."""


_RECORDS: dict[str, Any] = {
    cls.__name__: cls
    for cls in (
        *(abstract.Never, abstract.Object, abstract.Scalar, abstract.Array, abstract.Tuple),
        *(
            abstract.Container,
            abstract.Union,
            abstract.Site,
            classes.Fields,
            Wrapping,
            contents.ContainerSubclass,
        ),
        *(failures.Failure, failures.Thrower, failures.Template, failures.Assembly, Span, Held),
        *(devices.Operand, devices.Signature, devices.Program),
    )
}
# What has no name of its own to be found by.
_SINGLETONS: tuple[Any, ...] = (
    *(Ellipsis, NotImplemented, abstract.UNBOUND, abstract.OUTSIDE, MISSING, dataclasses.MISSING),
    *(types.NoneType, types.EllipsisType, types.NotImplementedType, types.FunctionType),
    *(types.BuiltinFunctionType, types.ModuleType, types.MethodDescriptorType, types.CellType),
    *(
        np.r_,
        np.c_,
        np.s_,
        np.index_exp,
        np.mgrid,
        np.ogrid,
        vars(dataclasses)["_HAS_DEFAULT_FACTORY"],
    ),
    *(bit_sources.NUMPY_GLOBAL, bit_sources.PYTHON_GLOBAL),
)
_SINGLETON_NUMBERS = {id(value): number for number, value in enumerate(_SINGLETONS)}
_DTYPES: dict[str, Any] = {np.dtype(code).char: np.dtype(code) for code in "?bBhHiIlLqQefdFD"}
_MAX_ARRAY_BYTES = 1 << 20


def encode_plain(value: Any, inner: Callable[[Any], Any]) -> Any:
    """A value that is no more than its parts, each given to `inner`. None for any other."""
    kind = type(value)
    if value is None or kind is bool or (kind is str and value.isascii()):
        return ["", value]
    if id(value) in _SINGLETON_NUMBERS:
        return ["singleton", _SINGLETON_NUMBERS[id(value)]]
    if kind is Kind:
        return ["kind", value.value]
    if kind is int:
        return ["int", hex(value)]
    if kind is str or kind is bytes:
        return [kind.__name__, (value if kind is bytes else value.encode(*_UTF8)).hex()]
    if kind is float or kind is complex or (kind in _NUMPY_NUMBERS):
        held = np.asarray(value)
        return ["number", held.dtype.char, held.tobytes().hex(), kind in (float, complex)]
    if issubclass(kind, np.dtype) and not value.metadata and not value.hasobject:
        return _dtype(value, inner)
    if kind is np.datetime64 or kind is np.timedelta64:
        return ["time", inner(int(value.view(np.int64))), inner(value.dtype)]
    if kind is tuple:
        return ["tuple", *map(inner, value)]
    if kind is frozenset:
        return ["frozenset", *sorted(map(inner, value), key=repr)]
    if kind is slice or kind is range:
        return [kind.__name__, *map(inner, (value.start, value.stop, value.step))]
    if kind is abstract.Const:
        return ["Const", inner(value.value)]
    if _RECORDS.get(kind.__name__) is kind:
        return [kind.__name__, *(inner(getattr(value, f.name)) for f in dataclasses.fields(value))]
    return None


def _dtype(dtype: np.dtype[Any], inner: Callable[[Any], Any]) -> Any:
    if dtype.names is not None:
        fields = tuple((name, *dtype.fields[name]) for name in dtype.names)  # type: ignore[index]
        is_usual = dtype.type is np.void and all(len(field) == 3 for field in fields)  # no titles
        layout = dtype.itemsize, dtype.isalignedstruct
        return ["struct", *map(inner, (fields, *layout))] if is_usual else None
    if dtype.subdtype is not None:
        return ["subarray", inner(dtype.subdtype)]
    name = dtype.char if dtype.isnative and dtype.char in _DTYPES else dtype.str
    return ["dtype", name] if dtype.isbuiltin != 2 and dtype.kind in "biufcmMSUV" else None


def _struct(fields: Any, size: int, is_aligned: bool) -> np.dtype[Any]:
    names, formats, offsets = ([field[part] for field in fields] for part in range(3))
    layout = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    return np.dtype(layout, align=is_aligned)  # type: ignore[call-overload]


_UTF8 = "utf-8", "surrogatepass"
_NUMPY_NUMBERS = {dtype.type for dtype in _DTYPES.values()}


def name_of(value: Any) -> list[str] | None:
    """The module and the path under which a library, or anfjit, has this very object."""
    if type(value) is types.ModuleType:
        modules, path = [value.__name__], ""
    elif value is sys.modules:
        modules, path = ["sys"], "modules"
    elif type(value) is np.ufunc:
        modules, path = ["numpy", "scipy.special", "scipy.special._ufuncs"], value.__name__
    elif callable(value) and isinstance(getattr(value, "__qualname__", None), str):
        path = value.__qualname__
        owner = getattr(value, "__objclass__", None) or getattr(value, "__self__", None)
        modules = [str(getattr(owner if isinstance(owner, type) else value, "__module__", ""))]
    else:
        return None
    for module in modules:
        try:
            if _look_up(module, path) is value:
                return [module, path]
        except KeyError:
            continue
    return None


def _look_up(module: str, path: str) -> Any:
    # Some of the library runs in Python, as `print` does.
    is_ours = module.startswith(("anfjit.passes.", "anfjit.ir.", "anfjit.backends.gpu."))
    found = importlib.import_module(module) if is_ours else sys.modules[module]
    if not is_foreign(found):
        raise KeyError(module)
    for name in path.split(".") if path else ():
        found = getattr(found, "__dict__", {})[name]
    return found


def encode(value: Any, world: World) -> Any:
    inner = functools.partial(encode, world=world)
    if (number := world.number_of(value)) is not None:
        return ["met", number]
    if type(value) is Span and value.file in world.files:
        rest = map(inner, (getattr(value, own.name) for own in dataclasses.fields(value)[1:]))
        return ["Span", ["file", world.files.index(value.file)], *rest]
    if (plain := encode_plain(value, inner)) is not None:
        return plain
    if (name := name_of(value)) is not None:
        return ["named", *name]
    kind = type(value)
    if kind is functools.partial and not value.keywords:
        return ["partial", inner(value.func), *map(inner, value.args)]
    if kind is types.MethodType and value.__func__ is contents.ContainerSubclass.describes:
        return ["partial", inner(value.__func__), inner(value.__self__)]
    if isinstance(value, CompileError) and name_of(kind):
        parts = kind, value.reason, value.span, value.hint, value.wants_constant
        return ["refusal", *map(inner, (*parts, value.origin, value.culprit))]
    if isinstance(value, BaseException) and name_of(kind):
        cls, arguments, *state = cast(Any, value).__reduce__()
        extras = dict(*state)  # from Python 3.12 on, an AttributeError repeats its `args` here
        if cls is kind and all(item is None or key == "args" for key, item in extras.items()):
            return ["exception", inner(cls), *map(inner, arguments)]
    # Whatever the user can change is in the world, so this array is one that the compiler made.
    if kind is np.ndarray and not value.flags.writeable and value.flags.c_contiguous:
        if value.nbytes <= _MAX_ARRAY_BYTES:
            return ["array", inner(value.dtype), inner(value.shape), inner(value.tobytes())]
    raise NotStorable(value)


def decode(data: Any, world: World) -> Any:
    tag, *parts = data
    if tag == "met":
        return world.objects[parts[0]]
    if tag == "file":
        return world.files[parts[0]]
    if tag in _LEAVES:
        return _LEAVES[tag](*parts)
    return _BRANCHES[tag](*(decode(part, world) for part in parts))


def _number(code: str, data: str, is_python: bool) -> Any:
    number = np.frombuffer(bytes.fromhex(data), _DTYPES[code])[0]
    return number.item() if is_python else number


def _exception(cls: Any, *arguments: Any) -> Any:
    if not issubclass(cls, BaseException) or not name_of(cls):
        raise NotStorable(cls)
    return cls(*arguments)


def _refusal(cls: Any, reason: str, span: Span, hint: str, *rest: Any) -> Any:
    error = _exception(cls, reason, span, hint)
    error.wants_constant, error.origin, error.culprit = rest
    return error


_LEAVES: dict[str, Callable[..., Any]] = {
    "": lambda value: sys.intern(value) if type(value) is str else value,
    "singleton": _SINGLETONS.__getitem__,
    "kind": Kind,
    "int": lambda digits: int(digits, 16),
    "str": lambda digits: bytes.fromhex(digits).decode(*_UTF8),
    "bytes": bytes.fromhex,
    "number": _number,
    "dtype": np.dtype,
    "named": _look_up,
}
_BRANCHES: dict[str, Callable[..., Any]] = {
    **_RECORDS,
    "tuple": lambda *items: items,
    "frozenset": lambda *items: frozenset(items),
    "time": lambda count, dtype: np.int64(count).view(dtype),
    "struct": _struct,
    "subarray": np.dtype,
    "slice": slice,
    "range": range,
    "Const": abstract.Const,
    "partial": functools.partial,
    "refusal": _refusal,
    "exception": _exception,
    "array": lambda dtype, shape, data: np.frombuffer(data, dtype).reshape(shape),
}
