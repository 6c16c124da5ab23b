"""The disk cache of compiled functions.

Which globals a function reads is known only once it is compiled, so a look-up has two steps. The
function, its signature and the options lead to *recipes*: lists of the names that compilations of
it have read. The values that those names have now, and the CPU, then lead to the code.
"""

from __future__ import annotations

import contextlib
import json
import types
from collections.abc import Hashable
from typing import Any

from anfjit.backends import store
from anfjit.ir.abi.ufuncs import scipy_is_quiet
from anfjit.ir.errors import CompileError
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import External, abstract_of
from anfjit.passes.resolve.guards import Guards
from anfjit.passes.resolve.symbols import MISSING, Fact, Symbol
from anfjit.pipeline.backends import backend_named
from anfjit.pipeline.cache.codec import NotStorable, decode, encode
from anfjit.pipeline.cache.world import World
from anfjit.pipeline.resource import Resource

_MAX_RECIPES = 8
# A class or a value that answers in odd ways is a reason not to cache, and never an error.
_DOUBTS = (NotStorable, RecursionError, LookupError, AttributeError, TypeError, ValueError)

_Recipe = list[list[Any]]  # what is guarded, the encoded owner, and the name


class Entry:
    """The place in the cache of one compilation."""

    def __init__(self, resource: Resource, pipeline: Hashable, changing: frozenset[Symbol]) -> None:
        self._resource = resource
        names = sorted(str(symbol.name) for symbol in changing)
        modes = resource.strict, resource.whole, resource.undoes, resource.fastmath
        self._options = pipeline, *modes, names
        self._index: str | None = None

    def _start(self) -> tuple[World, str]:
        world = World(self._resource.source)
        described = world.describe((self._resource.source, self._resource.abstracts))
        return world, store.key("recipes", described, self._options)

    def restore(self) -> CompileError | bool:
        """Fill in the resource if it can be had. A stored refusal is returned."""
        with contextlib.suppress(*_DOUBTS):
            start, self._index = self._start()
            for recipe in _recipes(self._index):
                with contextlib.suppress(*_DOUBTS):
                    guards, name = _follow(recipe, world := start.copy(), self._index)
                    if (blob := store.read(name)) is not None:
                        return self._unpack(blob, world, guards)
        return False

    def save(self, refusal: CompileError | None) -> None:
        resource, guards = self._resource, self._resource.bindings
        is_worthwhile = resource.is_native or refusal is not None
        if not is_worthwhile or guards.assigned or not self._index or not store.can_write():
            return
        with contextlib.suppress(*_DOUBTS):
            world, index = self._start()
            recipe = _recipe(guards, world.copy())
            found, name = _follow(recipe, world, index)
            blob = self._pack(world, found, refusal)
            if index == self._index and found.declared == guards.declared and guards.hold():
                store.write(name, blob)
                recipes = [recipe, *(other for other in _recipes(index) if other != recipe)]
                store.write(index, json.dumps(recipes[:_MAX_RECIPES]).encode())

    def _pack(self, world: World, guards: Guards, refusal: CompileError | None) -> bytes:
        resource = self._resource
        if refusal is not None:
            return json.dumps(encode((refusal,), world)).encode()
        function = resource.results["output"]
        known = resource.bindings.externals
        places = {known[symbol].read: place for place, symbol in enumerate(guards.externals)}
        readers = tuple(places.get(read, read) for read in function.externals)
        code = resource.backend, tuple(function.objects), readers
        parts = None, resource.span, tuple(resource.fallbacks), *code
        return json.dumps(encode(parts, world)).encode() + b"\n" + function.code.object_code

    def _unpack(self, blob: bytes, world: World, guards: Guards) -> CompileError | bool:
        from anfjit.backends.native.compiled import ENTRY, CompiledFunction
        from anfjit.backends.native.engine import LLVMError, MachineCode

        text, _, object_code = blob.partition(b"\n")
        refusal, *parts = decode(json.loads(text), world)
        resource = self._resource
        if refusal is None:
            span, fallbacks, backend, objects, readers = parts
            reads = [external.read for external in guards.externals.values()]
            readers = [reads[read] if isinstance(read, int) else read for read in readers]
            try:
                function = CompiledFunction(MachineCode(object_code, [ENTRY]), objects, readers)
            except LLVMError:
                return False
            function.code.announce(resource.name)
            resource.span, resource.fallbacks = span, list(fallbacks)
            resource.backend, resource.bindings = backend, guards
            function = backend_named(backend).ready(function, resource)
            resource.results["compiled"] = resource.results["output"] = function
        resource.bindings = guards
        return refusal or True


def _recipes(index: str) -> list[_Recipe]:
    return json.loads(store.read(index) or b"[]")


def _recipe(guards: Guards, world: World) -> _Recipe:
    """The guards, in an order in which each one's owner has been met by then."""
    pending: list[tuple[str, Any, str]] = [
        *(("constant", symbol.owner, symbol.name) for symbol in guards.constants),
        *(("external", symbol.owner, symbol.name) for symbol in guards.externals),
        *(("fact", (fact.question, fact.subjects), "") for fact in guards.facts),
        *(("code", function, "") for function in guards.code),
        *(("declared", owner, "") for owner in guards.declared),
    ]
    recipe: _Recipe = []
    while pending:
        waiting = []
        for kind, owner, name in pending:
            try:
                recipe.append([kind, encode(owner, world), name])
            except NotStorable:
                waiting.append((kind, owner, name))
            else:
                _look_at(kind, owner, name, world, Guards())
        if len(waiting) == len(pending):
            raise NotStorable(waiting[0])
        pending = waiting
    return recipe


def _follow(recipe: _Recipe, world: World, index: str) -> tuple[Guards, str]:
    """The guards on the names' present values, and the key of the code for those values."""
    from anfjit.backends.native.target import host

    guards = Guards()
    seen = [_look_at(kind, decode(at, world), name, world, guards) for kind, at, name in recipe]
    return guards, store.key("function", index, recipe, seen, host())


def _look_at(kind: str, owner: Any, name: str, world: World, guards: Guards) -> Any:
    if kind == "declared":
        return sorted(guards.declared_around(owner))
    if kind == "code":
        if not isinstance(owner, types.FunctionType):
            raise NotStorable(owner)
        return guards.watch(owner)
    if kind == "fact":
        if owner[0] not in (getattr, hasattr, issubclass, type, scipy_is_quiet):
            raise NotStorable(owner)
        fact = Fact(*owner)
        return world.describe_member(guards.facts.setdefault(fact, fact.read()))
    symbol = Symbol(name, owner)
    value = symbol.read()
    if kind == Kind.CONSTANT:
        guards.constants[symbol] = value
        return world.describe_member(value)
    if value is MISSING:
        raise NotStorable(symbol)
    guards.externals[symbol] = external = External(symbol.label, symbol.read, abstract_of(value))
    return world.describe(external.abstract)
