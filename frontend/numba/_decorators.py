"""`jit`, `vectorize` and `guvectorize`, on top of anfjit's own `jit`."""

from __future__ import annotations

import functools
import inspect
import linecache
import types
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from anfjit import _pickling
from anfjit._jit import Jitted
from anfjit.ir.types.numba import Form
from anfjit.numba._signatures import read_layout, read_signatures

Options = dict[str, Any]

# Numba's options that the compiler settles by itself, or that it has no use for.
_WITHOUT_EFFECT = frozenset(
    {"nopython", "nogil", "parallel", "boundscheck", "inline", "forceinline", "locals", "cache"}
    | {"forceobj", "looplift", "debug", "target", "identity", "no_rewrites", "_nrt"}
    | {"no_cpython_wrapper", "no_cfunc_wrapper"}
)
_WITH_EFFECT = frozenset({"error_model", "fastmath", "strict", "pipeline"})


class Dispatcher(Jitted):
    """`build(function, *settings)` gives what is compiled in place of `py_func`."""

    py_func: Any

    def __init__(
        self, py_func: Any, options: Options, build: Callable[..., Any], *settings: Any
    ) -> None:
        py_func = py_func.py_func if isinstance(py_func, Dispatcher) else py_func
        self.py_func, self._recipe = py_func, (options, build, *settings)
        ours = options.get("pipeline"), options.get("strict", False), (), None
        fastmath = bool(options.get("fastmath"))
        super().__init__(build(Jitted(py_func, *ours, fastmath), *settings), *ours, fastmath)

    def __reduce__(self) -> Any:
        if _pickling.named(self) is not self:
            return Dispatcher, (self.py_func, *self._recipe)
        return _pickling.restore, (self._twin, self.__qualname__, Dispatcher, self._recipe)

    @functools.cached_property
    def _twin(self) -> types.FunctionType:
        return _pickling.twin_of(self.py_func)


def _decorator(options: Options, build: Callable[..., Any], *settings: Any) -> Callable[..., Any]:
    if unknown := options.keys() - _WITHOUT_EFFECT - _WITH_EFFECT:
        raise TypeError(f"`{min(unknown)}` is no option of Numba's decorators, nor of anfjit's")
    if options.get("error_model", "python") not in ("python", "numpy"):
        raise ValueError(f"error_model is 'python' or 'numpy', not {options['error_model']!r}")
    if options.get("target", "cpu") not in ("cpu", "parallel"):
        raise ValueError(f"target is 'cpu' or 'parallel', not {options['target']!r}")
    kept = {name: value for name, value in options.items() if name in _WITH_EFFECT}
    return lambda function: Dispatcher(function, kept, build, *settings)


def _is_function(given: Any) -> bool:
    return isinstance(given, types.FunctionType | Jitted)


def jit(signature_or_function: Any = None, **options: Any) -> Any:
    """Numba's `jit` and `njit`. Besides Numba's options it takes `strict` and `pipeline`."""
    if _is_function(signature_or_function):
        return jit(**options)(signature_or_function)
    is_unchecked = options.get("error_model") == "numpy"
    return _decorator(options, _typed, read_signatures(signature_or_function), is_unchecked)


def vectorize(ftylist_or_function: Any = None, **options: Any) -> Any:
    """Make a function of numbers broadcast over arrays, as a ufunc does."""
    if _is_function(ftylist_or_function):
        return vectorize(**options)(ftylist_or_function)
    return _decorator(options, _elementwise, read_signatures(ftylist_or_function))


def guvectorize(*signatures_and_layout: Any, **options: Any) -> Any:
    """Make a function that fills its last arguments broadcast over all but core dimensions."""
    if len(signatures_and_layout) not in (1, 2):
        raise TypeError("guvectorize takes a list of signatures, if any, and then a layout")
    *given, layout = signatures_and_layout
    return _decorator(options, _blockwise, read_signatures(*given), *read_layout(layout))


# The imports below load the compiler, which a plain `njit` that is in the disk cache does without.


def _typed(function: Jitted, signatures: tuple[Form, ...], is_unchecked: bool) -> Any:
    if not signatures and not is_unchecked:
        return function.__wrapped__
    from anfjit.passes.library.numba.dialect import unchecked_call
    from anfjit.passes.library.numba.signatures import call

    names = _parameters(function, signatures)
    first: Any = (call, function, signatures) if signatures else (function,)
    first = (unchecked_call, *first) if is_unchecked else first
    return _forwarding(function, first, names, names, function.__wrapped__.__defaults__)


def _elementwise(function: Jitted, signatures: tuple[Form, ...]) -> Any:
    from anfjit.passes.library.numba.ufuncs import map_elements

    names = _parameters(function, signatures)
    if any(form[0] != "number" for own in signatures for form in own[1:]):
        raise TypeError("the arguments in a signature of `vectorize` are numbers")
    names = [f"{name}_" if name == "out" else name for name in names]
    first = map_elements, function, signatures, True
    return _forwarding(function, first, [*names, "out"], ["out", *names], (None,))


def _blockwise(function: Jitted, signatures: tuple[Form, ...], cores: Any, count: int) -> Any:
    from anfjit.passes.library.numba.ufuncs import map_blocks

    if len(names := _parameters(function, signatures)) != len(cores):
        raise TypeError(
            f"the layout has {len(cores)} operands, but the function takes {len(names)}"
        )
    if any(form[0] not in ("number", "array") for own in signatures for form in own[1:]):
        raise TypeError("the arguments in a signature of `guvectorize` are numbers and arrays")
    if len(names) == count + 1 and "out" not in names:
        names[-1] = "out"
    first = map_blocks, function, signatures, cores, count
    return _forwarding(function, first, names, names, (None,) * (len(names) - count))


def _parameters(function: Jitted, signatures: tuple[Form, ...]) -> list[str]:
    name = function.__qualname__
    parameters = inspect.signature(function.__wrapped__, follow_wrapped=False).parameters
    if any(own.kind >= own.VAR_POSITIONAL for own in parameters.values()):
        raise TypeError(f"with these options, `{name}` can have only positional parameters")
    for own in signatures:
        if len(own) - 1 != len(parameters):
            raise TypeError(
                f"a signature has {len(own) - 1} arguments, but `{name}` takes {len(parameters)}"
            )
    return list(parameters)


def _forwarding(
    like: Jitted, first: tuple[Any, ...], taken: Sequence[str], passed: Sequence[str], defaults: Any
) -> Any:
    """A function of `taken` that calls `first[0](*first[1:], *passed)`.

    It is written out, since only a call with named parameters gets a dispatch table.
    """
    variables: dict[str, Any] = {f"_anfjit_{place}": value for place, value in enumerate(first)}
    callee, *constants = variables
    call = f"{callee}({', '.join([*constants, *passed])})"
    name = like.__name__ if like.__name__.isidentifier() else "function"
    source = f"def {name}({', '.join(taken)}):\n    return {call}\n"
    file = f"<anfjit.numba {zlib.crc32(source.encode()):08x}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    code = next(x for x in compile(source, file, "exec").co_consts if inspect.iscode(x))
    function = types.FunctionType(code, variables, argdefs=defaults)
    for part in "__module__", "__name__", "__qualname__", "__doc__":
        setattr(function, part, getattr(like, part))
    return function
