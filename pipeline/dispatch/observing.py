"""Runs compiled code that calls Python, and assumes nothing about what Python did.

After each call it checks what the code counts on. If results come back in, it also checks their
types: on a new one the call is undone, compiled again, and started over with a `Log`.
"""

from __future__ import annotations

import functools
import inspect
import pickle
import random
import types
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from anfjit.backends.vm.snapshots import Snapshot
from anfjit.ir.abi.python_calls import CallSite, observer
from anfjit.ir.errors import CompileError, DerivativeError, LeavesNativeRange
from anfjit.ir.graph import all_constants, all_nodes
from anfjit.ir.types.abstract import NEVER, OBJECT, Abstract, Array, Scalar, Tuple
from anfjit.ir.types.lattice import join
from anfjit.ir.types.opaque import describe
from anfjit.ir.types.origins import is_foreign
from anfjit.ir.types.values import GENERATOR_TYPES, External, abstract_of
from anfjit.passes.analysis.seeds import takes_entropy
from anfjit.passes.specialize.sharing import stores_outside
from anfjit.pipeline.dispatch import errstate
from anfjit.pipeline.dispatch.replay import Entry, Log, attempt, memory_in
from anfjit.pipeline.resource import Resource

Results = dict[Hashable, Abstract]  # the types that each `CallSite` has given
_MOVE_IT = "do that before the function is called"
_GENERATORS = (np.random.RandomState, random.Random)
_PLAIN = (int, float, complex, str, np.generic, np.ndarray, types.NoneType)


class Observed:
    """The output of a resource. `recompile` gives the next, once `results` has grown."""

    def __init__(
        self,
        resource: Resource,
        results: Results | None,
        recompile: Callable[[tuple[Any, ...]], Resource],
    ) -> None:
        self.output, self.guards = resource.results["output"], resource.bindings
        self.results, self.recompile = results, recompile
        self.kinds = resource.abstracts
        nodes = list(all_nodes(resource.graph))
        values = all_constants(resource.graph)
        held = External, np.ndarray, *GENERATOR_TYPES
        self.outside = {id(x): x for x in values if type(x) in held}.values()
        self.stores_outside = stores_outside(resource.graph)
        self.has_other_effects = any(n.traits.communicates or takes_entropy(n) for n in nodes)

    def inputs(self, arguments: tuple[Any, ...]) -> list[tuple[Any, Abstract]]:
        read = (
            (x.read(), x.abstract) if type(x) is External else (x, abstract_of(x))
            for x in self.outside
        )
        return [*zip(arguments, self.kinds), *read]

    def __call__(self, *arguments: Any) -> Any:
        code, log = self, None
        while True:
            inputs = code.inputs(arguments)
            snapshot = Snapshot()
            for value, kind in inputs if code.results is not None else ():
                snapshot.add(value, kind)
            outside = list(memory_in([*(value for value, _ in inputs), *snapshot.values]))
            if code.results is not None:
                log = log or Log()
                log.shared.update((id(memory), memory) for memory in outside)
            run = _Run(code, outside, log, snapshot)
            token = observer.set(run.call)
            try:
                return code.output(*arguments)
            except LeavesNativeRange:
                if run.fault is not None:
                    raise run.fault from None
                if log is None or run.surprise is None:
                    raise
            finally:
                observer.reset(token)
            is_complete = log.rewind() and not code.has_other_effects
            snapshot.restore()
            if not is_complete:
                raise CompileError(
                    f"`{run.surprise.name}` gave a new type after effects that cannot be replayed",
                    run.surprise.span,
                    "convert the result with float() or int(), or compute it beforehand",
                )
            code = code.recompile(arguments).results["output"]


class _Run:
    """One attempt at a call. It stops at a `fault`, or at a `surprise`: a result of a new type."""

    def __init__(
        self, code: Observed, outside: list[Any], log: Log | None, start: Snapshot
    ) -> None:
        self._start, self._seeded = start, set[int]()
        self._first_calls: dict[CallSite, tuple[list[Any], bytes]] = {}
        self._code, self._outside, self._log = code, outside, log
        self._read = {symbol: symbol.read() for symbol in code.guards.externals}
        self._settings = errstate.settings.get()
        self._was_quiet = errstate.is_quiet()
        self.fault: CompileError | None = None
        self.surprise: CallSite | None = None

    def call(
        self, site: CallSite, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any] | None:
        operands = getattr(function, "__self__", None), *args, *kwargs.values()
        is_self_contained = _is_self_contained(function, operands)
        if site.is_self_contained and not is_self_contained:
            self.fault = CompileError(
                f"`{site.name}` runs in Python, where it could use a weight unseen by the gradient",
                site.span,
                "compute it beforehand, and pass the result in",
            )
            return None
        given = list(memory_in(_unwrapped(operands)))
        held = [*given, *(self._log.shared.values() if self._log else self._outside)]
        layouts = list(map(_layout, held))
        run = functools.partial(function, *args, **kwargs)
        if (log := self._log or (Log() if site.only_reads else None)) is None:
            entry = Entry(*attempt(run), {}, [])
        else:
            key = site.name, site.span, *map(type, operands)
            entry = log.call(key, run, given, not is_self_contained)
        result, error = entry.result, entry.error
        trace = self._trace(function, entry, site.is_repeated)
        if site.is_repeated and not is_self_contained and site.key is not None:
            trace = trace or self._wavering(site, (function, *operands), result)
        if trace:
            self.fault = DerivativeError(
                f"the function runs several times, so `{site.name}` must not {trace}",
                site.span,
                "do that beforehand, or use grad or jvp, which run the function once",
            )
            return None
        change = self._change(held, layouts)
        if site.only_reads and any(type(x.memory) is np.ndarray for x in entry.given.values()):
            change = change or ("overwrites an array that a derivative reads", "give it a copy")
        if change:
            what, hint = change
            self.fault = CompileError(f"`{site.name}` runs in Python and {what}", site.span, hint)
            return None
        if error is not None:
            raise error
        if (results := self._code.results) is not None and site.key is not None:
            kind = _type_of(result, [*given, *self._outside])
            if join(site.result, kind) != site.result:
                results[site.key] = join(results.get(site.key, NEVER), kind)
                self.surprise = site
                return None
        return (result,)

    def _trace(self, function: Any, entry: Entry, is_repeated: bool) -> str | None:
        """What would make the next row of a Jacobian belong to another function."""
        owner = getattr(function, "__self__", None)
        if function is np.random.seed:
            self._seeded.add(id(np.random.rand.__self__))  # type: ignore[attr-defined]
        elif isinstance(entry.result, _GENERATORS) and isinstance(function, type):
            self._seeded.add(id(entry.result))
        elif isinstance(owner, _GENERATORS) and function.__name__ == "seed":
            self._seeded.add(id(owner))
        elif is_repeated and isinstance(owner, _GENERATORS) and id(owner) not in self._seeded:
            return "draw from an outside generator"
        if is_repeated and any(_overlaps(x.memory, self._outside) for x in entry.given.values()):
            return "change an outside array"
        return None

    def _wavering(self, site: CallSite, call: tuple[Any, ...], result: Any) -> str | None:
        """Each run starts with the same call, which must have the same result."""
        if _is_plain(result):
            asked = [pickle.dumps(x) if _is_plain(x) else x for x in call]
            found = pickle.dumps(result)
            first, answer = self._first_calls.setdefault(site, (asked, found))
            if answer != found and all(map(_is_same_operand, first, asked)):
                return "give another result each time"
        return None

    def _change(self, held: list[Any], layouts: list[Any]) -> tuple[str, str] | None:
        """What has happened that compiled code cannot follow, and a hint."""
        for memory, before in zip(held, layouts):
            if _layout(memory) != before:
                what = f"changes the shape or dtype of a {before[0]} array of shape {before[1]}"
                return what, "make a new array, with reshape, np.resize or astype"
        if self._was_quiet and not errstate.is_quiet():
            errstate.settings.set(self._settings)  # no `__exit__` will run
            what = "asks for floating-point errors, which compiled code cannot raise"
            return what, "test the result with np.isfinite instead"
        if not self._code.stores_outside and (other := self._start.changed_container()) is not None:
            return f"changes {describe(other)} that compiled code reads", _MOVE_IT
        guards = self._code.guards
        for table in (guards.constants, self._read):
            for symbol, value in table.items():
                if (now := symbol.read()) is not value and not _is_same_number(now, value):
                    return f"assigns `{symbol.label}`, which compiled code reads", _MOVE_IT
        if not guards.definitions_hold():
            return "changes a class or function that compiled code uses", _MOVE_IT
        return None


def _unwrapped(value: Any) -> Any:
    """A memmap or a record that a call could write to, as an array over the same memory."""
    if isinstance(value, tuple):
        return tuple(map(_unwrapped, value))
    return (
        np.asarray(value)
        if type(value) in (np.memmap, np.void) and value.flags.writeable
        else value
    )


def _layout(memory: Any) -> Any:
    return (memory.dtype, memory.shape, memory.strides) if type(memory) is np.ndarray else None


def _is_same_operand(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and (type(a) is bytes or inspect.isroutine(a)) and a == b)


def _is_same_number(a: Any, b: Any) -> bool:
    return type(a) is type(b) and type(a) in (int, float) and repr(a) == repr(b)


def _overlaps(memory: Any, others: list[Any]) -> bool:
    if type(memory) is not np.ndarray:
        return any(memory is other for other in others)
    return any(type(x) is np.ndarray and np.may_share_memory(memory, x) for x in others)


def _is_self_contained(function: Any, operands: tuple[Any, ...]) -> bool:
    """Whether a call can reach no array but those that it is given."""
    owner, *arguments = operands
    if not (_is_plain(tuple(arguments)) and (_is_plain(owner) or inspect.ismodule(owner))):
        return False
    return inspect.isroutine(function) and is_foreign(getattr(function, "__func__", function))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN) or type(value) in GENERATOR_TYPES


def _type_of(result: Any, known: list[Any]) -> Abstract:
    """Numbers, arrays and tuples of them come back in.

    A second name for `known` memory stays in Python, as derivatives take a result for new memory.
    """
    if isinstance(result, tuple):
        if isinstance(kind := abstract_of(result), Tuple):
            return Tuple(tuple(_type_of(item, known) for item in result), kind.kind, kind.label)
    elif result is None:
        return abstract_of(None)
    elif isinstance(result, _PLAIN) and not _overlaps(result, known):
        if isinstance(kind := abstract_of(result), Scalar | Array):
            return kind
    return OBJECT
