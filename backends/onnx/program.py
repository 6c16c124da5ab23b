"""A graph as a callable that runs in an engine."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from anfjit.backends.onnx.conversion import Conversion
from anfjit.backends.onnx.inputs import (
    UNKNOWN,
    Inputs,
    NeedsExample,
    Outline,
    Part,
    Region,
    overlapping,
)
from anfjit.backends.onnx.model import Model, assemble
from anfjit.backends.onnx.outputs import Call, Outputs, Recipe
from anfjit.backends.onnx.runtimes import Engine, EngineFailure, Session
from anfjit.backends.onnx.tensors import EXCEEDED, SOUND, Builder, Unreachable
from anfjit.backends.onnx.values import NeedsLayout
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import FuncGraph
from anfjit.ir.types import contents
from anfjit.ir.types.abstract import Container
from anfjit.ir.types.kinds import Kind

MAX_VARIANTS = 64


@dataclass
class Variant:
    """One model. `feeds` says where each of its inputs comes from."""

    model: Model
    session: Session | None  # None if there is nothing left to compute
    feeds: dict[str, int | Region]
    outputs: Outputs
    is_sound: Recipe
    exceeded: Recipe
    bounds: dict[int, Any]


class Program:
    """A model is pure, so a call that fails has changed nothing. `reference` then runs the graph
    node by node, to raise Python's exception and leave Python's state. It never gives a result.

    A model is made for each outline: the lengths of lists, the keys of dicts, and the overlaps
    of arrays that are written.
    """

    def __init__(self, graph: FuncGraph, engine: Engine, reference: Callable[..., Any]) -> None:
        self._graph, self._engine, self._reference = graph, engine, reference
        self._conversion = Conversion(graph, engine.target)
        self._variants: dict[Hashable, Variant | None] = {}
        self._with_strides: set[int] = set()  # the places of inputs whose strides matter
        self._lock = threading.Lock()
        with contextlib.suppress(NeedsExample):
            self._variant(*self._conversion.outline([UNKNOWN] * len(graph.parameters)))

    def __call__(self, *arguments: Any) -> Any:
        outline, parts = self._conversion.outline(arguments)
        groups: list[list[int]] = []
        variant = self._variant(outline, parts)
        if variant is not None and variant.outputs.watched:
            if groups := overlapping(outline, variant.outputs.watched):
                variant = self._variant(outline, parts, groups)
        call = self._run(variant, outline)
        if isinstance(call, CompileError) and self._engine.target.largest_integer:
            # It may be arithmetic on extents that grew too large; with these shapes that folds.
            if variant and variant.model.has_open_shapes:
                variant = self._variant(outline, parts, groups, has_shapes=True)
                call = self._run(variant, outline)
        if isinstance(call, CompileError):
            self._raise(call, arguments, outline, parts)
        assert isinstance(call, Call) and variant is not None
        result = variant.outputs.result(call)
        for effect in variant.outputs.effects:
            effect(call)
        return result

    def _run(self, variant: Variant | None, outline: Outline) -> Call | CompileError:
        """The error is for the case that Python has no exception to raise."""
        target, objects = self._engine.target, outline.objects
        unexplained = f"{target.name} refused a call that Python accepts"
        if variant is None:
            return CompileError(unexplained, self._graph.span)
        feeds = {}
        for name, source in variant.feeds.items():
            given = objects[source] if isinstance(source, int) else source.memory(objects)
            feeds[name] = x = np.asarray(given, order="C")
            if (most := target.largest_integer) and x.dtype.kind in "iu" and x.size:
                if max(-int(x.min()), int(x.max())) > most:
                    reason = f"{target.name} cannot compute exactly with integers beyond ±{most}"
                    return CompileError(f"{reason}, which `{name}` has", self._graph.span)
        try:
            call = Call(objects, variant.session(feeds) if variant.session else ())
        except EngineFailure as failure:
            return failure.located(variant.model, self._graph.span)
        if variant.is_sound(call):
            return call
        default = unexplained, self._graph.span
        return CompileError(*variant.bounds.get(int(variant.exceeded(call)), default))

    def _raise(self, error: CompileError, arguments: Any, outline: Outline, parts: Any) -> None:
        restores = list(_restorers(outline, parts))
        self._reference(*arguments)
        for restore in restores:
            restore()
        raise error

    def _variant(
        self,
        outline: Outline,
        parts: Sequence[Part],
        groups: Sequence[Sequence[int]] = (),
        has_shapes: bool = False,
    ) -> Variant | None:
        """None stands for code that always fails."""
        objects = outline.objects
        while True:
            alone = self._with_strides.difference(*groups).intersection(outline.arrays)
            if any(objects[place] is UNKNOWN for place in alone):
                raise NeedsExample
            all_groups = [*groups, *([place] for place in sorted(alone))]
            regions = tuple(Region.of(group, objects) for group in all_groups)
            shapes = has_shapes and tuple(objects[place].shape for place in outline.arrays)
            key = tuple(outline.key), regions, shapes
            with self._lock:
                if key in self._variants:
                    return self._variants[key]
                try:
                    found = self._conversion.run(outline, parts, self._finish, regions, has_shapes)
                except Unreachable:
                    found = None
                except NeedsLayout as need:
                    self._with_strides.update(site for site, _ in need.buffer.sources)  # type: ignore[misc]
                    continue
                if len(self._variants) >= MAX_VARIANTS:
                    del self._variants[next(iter(self._variants))]
                return self._variants.setdefault(key, found)

    def _finish(self, builder: Builder, inputs: Inputs, initial: Any, result: Any) -> Variant:
        outputs = Outputs(inputs, initial, result)
        is_sound, exceeded = (outputs.tensor(builder.state[key]) for key in (SOUND, EXCEEDED))
        named = {f"output_{place}": x for place, x in enumerate(outputs.tensors)}
        model = assemble(builder, "main", named, is_for_file=False)
        try:
            session = self._engine.load(model) if named else None
        except EngineFailure as failure:
            raise failure.located(model, self._graph.span) from None
        feeds = {name: inputs.feeds[x] for x, name in model.inputs.items()}
        return Variant(model, session, feeds, outputs, is_sound, exceeded, builder.bounds)


def _restorers(outline: Outline, parts: Sequence[Part]) -> Any:
    """Functions that put the inputs back as they are now."""
    pending = list(parts)
    while pending:
        part = pending.pop()
        pending += part.parts
        value = outline.objects[part.place] if part.place >= 0 else None
        if isinstance(value, np.ndarray) and value.flags.writeable:
            yield functools.partial(np.copyto, value, value.copy())
        elif isinstance(kind := part.type, Container) and kind.kind != Kind.SEQUENCE:
            yield functools.partial(contents.refill, kind, value, contents.items_of(kind, value))
