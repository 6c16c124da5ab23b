"""The `Executor` keeps one `Resource` per phase key: a function, its signature and a pipeline."""

from __future__ import annotations

import copy
import functools
import os
import time
import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from anfjit.backends import store
from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.types.abstract import STR, Const, has_memory, parts_of
from anfjit.ir.types.markers import IMPLEMENTATIONS
from anfjit.ir.types.models import holds_models
from anfjit.ir.types.values import abstract_of
from anfjit.pipeline.cache import Entry
from anfjit.pipeline.checks import verifying
from anfjit.pipeline.dispatch.compiling import (
    compiler_lock,
    is_too_deep,
    run_compiler,
    too_deep,
    without_cycle_collection,
)
from anfjit.pipeline.dispatch.signatures import Signature, difference, generalize, opened, outline
from anfjit.pipeline.inspect.compilations import Compilation, log, showing_progress
from anfjit.pipeline.pipeline import Pipeline
from anfjit.pipeline.resource import Resource

MAX_SPECIALIZATIONS = 64  # compilations of one function for one pipeline
MAX_HOT_SHAPES = 8  # further ones, for shapes that keep its general code busy
_MAX_REMEMBERED_SIGNATURES = 4096
_MAX_REMEMBERED_MODELS = 64
_MAX_REMEMBERED_COMPILATIONS = 1000

# What the bound on compilations applies to: a function, a pipeline, and the cells that it is given.
_Owner = tuple[Any, Hashable, tuple[Const, ...]]


class PhaseKey(NamedTuple):
    source: Any
    signature: Signature
    pipeline: Hashable
    modes: Hashable = frozenset()  # `train()` and `eval()` do not replace each other's code


@dataclass(eq=False)
class _Phase:
    """A finished compilation. If it failed, `refusal` says why, until a guard breaks."""

    resource: Resource
    refusal: CompileError | None = None

    @property
    def trouble(self) -> frozenset[Any]:
        """The places that did not compile."""
        causes = self.resource.fallbacks if self.refusal is None else [self.refusal]
        return frozenset((cause.span, self.refusal is None) for cause in causes)

    def is_current(self) -> bool:
        return self.resource.bindings.hold()


class Executor:
    """Compiles on demand. The first shapes are compiled in; extents that change are generalised."""

    def __init__(
        self,
        *,
        strict: bool = False,
        fastmath: bool = False,
        dump: str | os.PathLike[str] | None = None,
        cache: bool = False,
        subject: Any = None,
        whole: bool = False,
        undoes: bool = False,
        loosen: Callable[[Signature], Signature] | None = None,
        compilations: list[Compilation] | None = None,
    ) -> None:
        """`loosen` gives a signature the extents that are run-time values from the start; no shape
        then gets code of its own for being hot. `subject` has no effect."""
        self._loosen = loosen
        self.compilations = [] if compilations is None else compilations
        self._cache, self._whole, self._undoes = cache, whole, undoes
        self.max_compilations = MAX_SPECIALIZATIONS
        self.max_hot_shapes = 0 if loosen else MAX_HOT_SHAPES
        self._strict, self._fastmath, self._dump = strict, fastmath, dump
        self._phases: dict[PhaseKey, dict[Hashable, _Phase]] = {}  # then by their modes
        self._hot: list[tuple[PhaseKey, _Phase]] = []  # only dispatch tables lead to these
        self._by_call: dict[tuple[Any, Signature, Hashable], _Phase] = {}
        self._general: dict[PhaseKey, Signature] = {}  # by outline
        self._troubles: dict[PhaseKey, frozenset[Any]] = {}  # by outline
        self._changing: dict[Any, frozenset[Any]] = {}  # the globals that were seen to change
        self._counts: dict[_Owner, int] = {}
        # The resource for some arguments. With it, results from Python may come back in.
        self.obtain: Callable[[tuple[Any, ...]], Resource] | None = None
        self._results: dict[PhaseKey, dict[Hashable, Any]] = {}  # their types, by outline

    @property
    def phases(self) -> dict[PhaseKey, Resource]:
        """The resources that calls now use."""
        return {
            key._replace(modes=modes): phase.resource
            for key, phases in self._phases.items()
            for modes, phase in phases.items()
            if phase.refusal is None
        }

    @property
    def has_met_text(self) -> bool:
        """Whether a string has been taken as data, and not as a constant."""
        resources = [phase.resource for own in self._phases.values() for phase in own.values()]
        kinds = [kind for resource in resources for kind in resource.abstracts]
        kinds += [x.abstract for own in resources for x in own.bindings.externals.values()]
        return any(STR in parts_of(kind) for kind in kinds)

    def resource(self, source: Any, signature: Signature, pipeline: Pipeline) -> Resource:
        """The resource for a call with arguments of these types. Raises `CompileError`."""
        call = source, signature, pipeline.key
        phase = self._by_call.get(call)
        if phase is None or not phase.is_current():
            with compiler_lock():
                phase = self._find_or_compile(self._key(source, signature, pipeline), pipeline)
                if phase.trouble:
                    # What stands in the way may be just what generalising made unknown.
                    phase = self._exact_instead(phase, PhaseKey(*call), pipeline)
                if len(self._by_call) >= _MAX_REMEMBERED_SIGNATURES:
                    self._by_call.clear()
                self._by_call[call] = phase
        if (refusal := phase.refusal) is not None:
            raise copy.copy(refusal)
        return phase.resource

    def compile(self, source: Any, signature: Signature, pipeline: Pipeline) -> Resource:
        """Run every action, and keep a snapshot of each. Later calls use the result."""
        with compiler_lock():
            key = self._key(source, signature, pipeline)
            self._run(key, pipeline, "`compile` or `explain` was called", keep_snapshots=True)
            self._by_call.clear()
            return self.resource(source, signature, pipeline)

    def specialize(
        self, source: Any, pipeline: Pipeline, signature: Signature, may_compile: bool
    ) -> Resource | None:
        """Machine code for just these shapes, if it can be had. General code takes them too."""
        key = PhaseKey(source, signature, pipeline.key)
        with compiler_lock():
            known = [*self._phases.get(key, {}).values(), *(p for k, p in self._hot if k == key)]
            phase = next((own for own in known if own.is_current()), None)
            if phase is None and len(self._hot) < self.max_hot_shapes:
                if phase := self._hot_phase(key, pipeline, may_compile):
                    self._hot.append((key, phase))
        return phase.resource if phase and not phase.trouble and phase.resource.is_native else None

    def _hot_phase(self, key: PhaseKey, pipeline: Pipeline, may_compile: bool) -> _Phase | None:
        start, changing = time.perf_counter(), self._changing.get(key.source, frozenset())
        resource = self._new_resource(key, keep_snapshots=False)
        entry = self._entry(resource, pipeline, changing)
        why = "these shapes take much of the time"
        with store.switched(self._cache), without_cycle_collection():
            if entry and (found := entry.restore()):
                self._record(resource, start, why, from_cache=True)
                return _Phase(resource, found if isinstance(found, CompileError) else None)
            if not may_compile:
                return None
            try:
                refusal = _compile(resource, pipeline, changing, None)
            except PipelineError as error:
                if verifying():
                    raise
                return _Phase(resource, CompileError(str(error)))  # the general code still serves
            self._record(resource, start, why)
            if resource.bindings.calls_python:
                refusal = CompileError("the code for these shapes would call Python")
            if entry and refusal is None:
                entry.save(None)
        return _Phase(resource, refusal)

    def _key(self, source: Any, signature: Signature, pipeline: Pipeline) -> PhaseKey:
        exact = PhaseKey(source, signature, pipeline.key)
        if exact in self._phases:
            return exact
        family = exact._replace(signature=outline(signature))
        first = self._loosen(signature) if self._loosen else opened(source, signature)
        self._general[family] = generalize(self._general.get(family, first), signature)
        return exact._replace(signature=self._general[family])

    def _exact_instead(self, general: _Phase, key: PhaseKey, pipeline: Pipeline) -> _Phase:
        family = key._replace(signature=outline(key.signature))
        if general.resource.abstracts == key.signature:
            self._troubles.setdefault(family, general.trouble)
        if self._troubles.get(family) == general.trouble:
            return general  # the first, exact compilation met the same
        exact = self._find_or_compile(key, pipeline, "the code for any size met an obstacle")
        self._troubles.setdefault(family, exact.trouble)
        return exact

    def _find_or_compile(self, key: PhaseKey, pipeline: Pipeline, why: str = "") -> _Phase:
        source, phases = key.source, self._phases.get(key, {}).values()
        if current := [phase for phase in phases if phase.is_current()]:
            return current[-1]
        for phase in phases:
            rebound = phase.resource.bindings.changed_data()
            self._changing[source] = self._changing.get(source, frozenset()) | rebound
        owner = _owner_of(key)
        count = self._counts.pop(owner, 0)
        self._counts[owner] = min(count + 1, self.max_compilations)
        if len(self._counts) > _MAX_REMEMBERED_MODELS:
            self._forget(next(iter(self._counts)))
        if count >= self.max_compilations:
            raise CompileError(
                f"the function has been compiled {count} times, for ever new types or globals",
                hint="pass values that change as ordinary arguments, and keep their types the same",
            )
        why = why or self._why(key)
        phase = self._run(key, pipeline, why)
        changing = self._changing.get(source, frozenset())
        if phase.refusal and (dicts := {x for x in changing if has_memory(abstract_of(x.read()))}):
            self._changing[source] = changing - dicts  # each key may need a type of its own
            return self._run(key, pipeline, why)
        return phase

    def _why(self, key: PhaseKey) -> str:
        """How a call differs from those that there is code for."""
        if known := [own.resource.bindings for own in self._phases.get(key, {}).values()]:
            nearest = [guards for guards in known if guards.modes_hold()] or known
            return f"{nearest[-1].change()} has changed"
        if key._replace(signature=outline(key.signature)) in self._results:
            return "a call of Python has given a new type"
        earlier = [own.signature for own in self._phases if own.source is key.source]
        return difference(earlier, key.signature) if earlier else "the first call"

    def _forget(self, owner: _Owner) -> None:
        """Its code would keep the cells alive, with all their weights."""
        del self._counts[owner]
        self._by_call.clear()
        for table in (self._phases, self._general, self._troubles):
            for key in [k for k in table if _owner_of(k) == owner]:
                del table[key]
        self._hot = [(k, phase) for k, phase in self._hot if _owner_of(k) != owner]

    def _new_resource(self, key: PhaseKey, keep_snapshots: bool) -> Resource:
        return Resource(
            key.source,
            key.signature,
            strict=self._strict,
            fastmath=self._fastmath,
            dump=self._dump or os.environ.get("ANFJIT_DUMP") or None,
            keep_snapshots=keep_snapshots,
            whole=self._whole,
            undoes=self._undoes,
        )

    def _entry(
        self, resource: Resource, pipeline: Pipeline, changing: frozenset[Any]
    ) -> Entry | None:
        is_cacheable = self._cache and pipeline._is_cacheable and not IMPLEMENTATIONS
        if not is_cacheable or resource.keep_snapshots:
            return None
        return Entry(resource, pipeline.key, changing)

    def _run(
        self, key: PhaseKey, pipeline: Pipeline, why: str, keep_snapshots: bool = False
    ) -> _Phase:
        start, changing = time.perf_counter(), self._changing.get(key.source, frozenset())
        resource = self._new_resource(key, keep_snapshots)
        resource.compile_without = functools.partial(self._without, key, pipeline)
        family = key._replace(signature=outline(key.signature))
        results = self._results.get(family)
        entry = self._entry(resource, pipeline, changing) if results is None else None
        with store.switched(self._cache), without_cycle_collection():
            if entry and (found := entry.restore()):
                refusal = found if isinstance(found, CompileError) else None
                self._record(resource, start, why, from_cache=True)
            else:
                refusal = _compile(resource, pipeline, changing, results)
                self._record(resource, start, why)
                if resource.bindings.calls_python:
                    if refusal is None:
                        self._observe(resource, key, results)
                    elif results is None and self.obtain and not refusal.wants_constant:
                        # The cause may be just that a result from Python is opaque.
                        self._results[family] = {}
                        return self._run(key, pipeline, why, keep_snapshots)
                elif entry:
                    entry.save(refusal)
        phases, phase = self._phases.setdefault(key, {}), _Phase(resource, refusal)
        phases.pop(modes := resource.bindings.modes, None)
        phases[modes] = phase
        return phase

    def _without(self, key: PhaseKey, pipeline: Pipeline, action: str) -> Any:
        return self.resource(key.source, key.signature, pipeline.remove(action)).results["output"]

    def _record(self, resource: Resource, start: float, why: str, from_cache: bool = False) -> None:
        seconds = time.perf_counter() - start
        record = Compilation(resource.name, resource.signature, seconds, from_cache, why)
        self.compilations.append(record)
        del self.compilations[:-_MAX_REMEMBERED_COMPILATIONS]
        log(record)

    def _observe(
        self, resource: Resource, key: PhaseKey, results: dict[Hashable, Any] | None
    ) -> None:
        from anfjit.pipeline.dispatch.observing import Observed

        if "output" in resource.results:
            recompile = functools.partial(self._recompile, key)
            resource.results["output"] = Observed(resource, results, recompile)

    def _recompile(self, key: PhaseKey, arguments: tuple[Any, ...]) -> Resource:
        """Python has given a new type. That does not count towards the bound on compilations."""
        assert self.obtain is not None
        with compiler_lock():
            self._by_call.clear()
            self._troubles.clear()
            self._phases.pop(key, None)
            self._counts.pop(_owner_of(key), None)
            return self.obtain(arguments)


def _owner_of(key: PhaseKey) -> _Owner:
    parts = (part for abstract in key.signature for part in parts_of(abstract))
    models = tuple(part for part in parts if isinstance(part, Const) and holds_models(part.value))
    return key.source, key.pipeline, models


def _compile(
    resource: Resource, pipeline: Pipeline, changing: frozenset[Any], results: dict[Any, Any] | None
) -> CompileError | None:
    def attempt() -> None:
        # Here, since even this may need more stack than a thread has.
        from anfjit.passes.analysis.cache import keeping_analyses
        from anfjit.passes.resolve.bindings import Bindings

        resource.start_over(Bindings(changing))
        resource.bindings.results = results
        if isinstance(resource.source, types.FunctionType):
            resource.bindings.watch(resource.source)
        with keeping_analyses():
            pipeline.run(resource)

    # A copy has no traceback, which would keep the variables of all the callers alive.
    try:
        with showing_progress(resource, pipeline):
            run_compiler(attempt, resource.name)
    except CompileError as error:
        return copy.copy(error)
    except PipelineError as error:
        if is_too_deep(error) and not pipeline.has_user_actions:
            return too_deep(resource.name)
        if verifying() or not resource.whole or resource.keep_snapshots:
            raise
        reason, _, hint = str(error).partition("\n  hint: ")
        return CompileError(reason, resource.span, hint or None)  # Python can still run it
    resource.fallbacks = list(map(copy.copy, resource.fallbacks))
    return None
