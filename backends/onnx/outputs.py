"""The way out: results and writes become ONNX outputs, and those become Python's objects again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anfjit.backends.onnx import values
from anfjit.backends.onnx.inputs import Inputs, Region
from anfjit.backends.onnx.tensors import Tensor, current, lift, refuse
from anfjit.backends.onnx.values import Box, Buffer, Choice, Foreign, Number, Record, Stack, View
from anfjit.ir.types import contents, records
from anfjit.ir.types.abstract import Abstract, Array, Const, Tuple, Union, scalar_of
from anfjit.ir.types.kinds import Kind


@dataclass
class Call:
    """One run of a model."""

    objects: Sequence[Any]
    outputs: Sequence[Any]
    built: dict[Any, Any] = field(default_factory=dict)


Recipe = Callable[[Call], Any]


def _laid_out(array: Any, order: Sequence[int] | None) -> Any:
    if order is None or list(order) == sorted(order):
        return array
    return np.ascontiguousarray(array.transpose(order)).transpose(np.argsort(order))


def _window(memory: Any, offset: Any, shape: Any, strides: Any, writeable: bool) -> Any:
    steps = [int(stride) * memory.itemsize for stride in strides]
    return as_strided(memory[int(offset) :], list(map(int, shape)), steps, writeable=writeable)


class Outputs:
    """`result` makes the call's result, and each of `effects` repeats a write in Python."""

    def __init__(self, inputs: Inputs, initial: dict[Any, Any], result: Any) -> None:
        self.tensors: dict[Tensor, int] = {}
        self._given = {id(value): place for place, value in inputs.made.items()}
        self._outside = {whole.buffer: key for key, whole in inputs.wholes.items()}
        self._recipes: dict[int, Recipe] = {}
        state = current().state
        changed = {
            key: a for key, a in inputs.wholes.items() if state[a.buffer] is not initial[a.buffer]
        }
        boxes = {key: box for key, box in inputs.boxes.items() if state[box] is not initial[box]}
        self._arrays = self._arrays_in([result, *(values.contents(box) for box in boxes.values())])
        self.result = self._recipe(result)
        self.effects = [self._write(key, whole) for key, whole in changed.items()]
        self.effects += [self._refill(place, box) for place, box in boxes.items()]
        # Overlaps matter only for these.
        watched = [key for key, whole in inputs.wholes.items() if whole.buffer.is_compared]
        groups = [getattr(key, "places", (key,)) for key in (*changed, *watched)]
        self.watched: frozenset[Any] = frozenset(place for group in groups for place in group)

    def _arrays_in(self, pending: list[Any]) -> list[View]:
        found, seen = {}, set()
        while pending:
            if isinstance(value := pending.pop(), View):
                found[id(value)] = value
            elif isinstance(value, Box) and id(value) not in self._given and value not in seen:
                seen.add(value)
                pending.append(values.contents(value))
            elif isinstance(value, Record | Choice):
                pending += value.items if isinstance(value, Record) else value.members
        return list(found.values())

    def tensor(self, x: Any) -> Recipe:
        if (x := lift(x)).data is not None:
            data = x.data
            return lambda _: data.copy()
        place = self.tensors.setdefault(x, len(self.tensors))
        if x.is_sequence:
            return lambda call: call.outputs[place]
        return lambda call: call.outputs[place].astype(x.dtype)  # the engine's memory stays its own

    def _write(self, key: int | Region, whole: View) -> Recipe:
        new = self.tensor(values.read(whole))

        def write(call: Call) -> None:
            if isinstance(key, int):
                targets = [(call.objects[key], new(call))]
            else:  # what lies between the arrays is not ours to write
                targets = [
                    (
                        call.objects[place],
                        _window(new(call), own.offset, own.shape, own.strides, False),
                    )
                    for place, own in zip(key.places, key.layouts)
                ]
            for target, source in targets:
                if target.flags.writeable:
                    target[...] = source

        return write

    def _refill(self, place: int, box: Box) -> Recipe:
        items, kind = self._items(box), box.type
        return lambda call: contents.refill(kind, call.objects[place], items(call))

    def _recipe(self, value: Any) -> Recipe:
        if isinstance(value, View | Box | Foreign) and id(value) in self._given:
            place = self._given[id(value)]
            return lambda call: call.objects[place]
        match value:
            case Number(tensor=tensor, python=python):
                number = self.tensor(tensor)
                return lambda call: number(call).item() if python else number(call)[()]
            case Record(kind=kind, label=label, items=items):
                if kind not in records.VISIBLE:
                    refuse(f"return a {kind}")
                parts = list(map(self._recipe, items))
                return lambda call: records.construct(kind, label, [part(call) for part in parts])
            case Choice(tag=tag, members=members):
                which, choices = self.tensor(tag), list(map(self._recipe, members))
                return lambda call: choices[int(which(call))](call)
            case View() | Box():
                if id(value) not in self._recipes:
                    make = self._array(value) if isinstance(value, View) else self._container(value)
                    self._recipes[id(value)] = _once(make)
                return self._recipes[id(value)]
        fixed = value.value if isinstance(value, Const) else None
        return lambda _: fixed

    def _container(self, box: Box) -> Recipe:
        if box.is_merged and any(isinstance(site, int) for site, _ in box.sources):
            refuse("return a container that is an argument on some paths only")
        items, kind = self._items(box), box.type
        return lambda call: contents.build(kind, items(call))

    def _items(self, box: Box) -> Recipe:
        held, item = values.contents(box), box.type.item
        if isinstance(held, Record):
            parts = list(map(self._recipe, held.items))
            if box.type.kind == Kind.INSTANCE:
                return lambda call: [tuple(part(call) for part in parts)]
            return lambda call: [part(call) for part in parts]
        assert isinstance(held, Stack)
        if any(not hasattr(site, "callee") for site, _ in held.sources):
            refuse("return a list of varying length that may hold an argument or a view of one")
        length, columns = self.tensor(held.length), list(map(self.tensor, held.columns))

        def items(call: Call) -> list[Any]:
            found = [column(call) for column in columns]
            rows = (iter([column[i] for column in found]) for i in range(int(length(call))))
            return [_item(item, row) for row in rows]

        return items

    def _array(self, array: View) -> Recipe:
        buffer, writeable = array.buffer, array.writeable is not False
        is_shared = buffer in self._outside or any(
            other is not array and other.buffer is buffer for other in self._arrays
        )
        if not array.steps:
            return self._whole(buffer, writeable)
        if not is_shared:
            own = self.tensor(values.read(array))
            return lambda call: _flagged(own(call), writeable)
        layout, memory = values.layout(array), self._memory(buffer)
        offset = self.tensor(layout.offset)
        shape, strides = (list(map(self.tensor, sizes)) for sizes in (layout.shape, layout.strides))
        return lambda call: _window(
            memory(call),
            offset(call),
            [n(call) for n in shape],
            [n(call) for n in strides],
            writeable,
        )

    def _memory(self, buffer: Buffer) -> Recipe:
        if isinstance(key := self._outside.get(buffer), Region):
            return lambda call: key.memory(call.objects)
        whole, order = self._whole(buffer, True), buffer.order
        return lambda call: whole(call).transpose(order or range(whole(call).ndim)).reshape(-1)

    def _whole(self, buffer: Buffer, writeable: bool) -> Recipe:
        if isinstance(key := self._outside.get(buffer), int):
            return lambda call: call.objects[key]
        if id(buffer) in self._recipes:
            return self._recipes[id(buffer)]
        own, order = self.tensor(values.contents(buffer)), buffer.order
        sites = {site for site, _ in buffer.sources}
        # The arguments and the other results that it may turn out to be.
        twins = {
            b: key for b, key in self._outside.items() if key in sites and isinstance(key, int)
        }
        has_twins = bool(twins) or any(
            other.buffer is not buffer
            and (buffer.is_merged or other.buffer.is_merged)
            and any(site in sites for site, _ in other.sources)
            for other in self._arrays
        )
        identity = self.tensor(buffer.identity if has_twins else -1)
        places = {int(twin.identity.data): place for twin, place in twins.items()}

        def make(call: Call) -> Any:
            if (number := int(identity(call))) in places:
                return call.objects[places[number]]
            made = _flagged(_laid_out(own(call), order), writeable)
            return made if number < 0 else call.built.setdefault(number, made)

        return self._recipes.setdefault(id(buffer), _once(make))


def _item(kind: Abstract, row: Iterator[Any]) -> Any:
    """One item of a `Stack`, from its tensors in the order of its slot."""
    if (scalar := scalar_of(kind)) is not None:
        return next(row).item() if scalar.python else next(row)
    match kind:
        case Array():
            array, _identity = next(row), next(row)
            return array.astype(kind.dtype)
        case Tuple(items=items):
            return records.construct(kind.kind, kind.label, [_item(own, row) for own in items])
        case Union(members=members):
            tag = int(next(row))
            return [_item(member, row) for member in members][tag]
    return kind.value if isinstance(kind, Const) else None


def _once(make: Recipe) -> Recipe:
    def recipe(call: Call) -> Any:
        if make not in call.built:
            call.built[make] = make(call)
        return call.built[make]

    return recipe


def _flagged(array: Any, writeable: bool) -> Any:
    array.flags.writeable = writeable
    return array
