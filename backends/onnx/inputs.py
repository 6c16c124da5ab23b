"""The way in: arguments and outside values become an outline, and that becomes ONNX inputs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

from anfjit.backends.onnx import values
from anfjit.backends.onnx.converters.arrays import strided
from anfjit.backends.onnx.converters.containers import holding, key_of, new_box
from anfjit.backends.onnx.tensors import Tensor, constant, current, parameter, refuse
from anfjit.backends.onnx.values import Box, Foreign, Number, Record, View
from anfjit.backends.onnx.views import Layout
from anfjit.backends.onnx.walker import constant_value
from anfjit.ir.graph import FuncGraph, ValueNode, all_graphs
from anfjit.ir.types import contents, records
from anfjit.ir.types.abstract import OBJECT, Abstract, Array, Const, Container, Scalar, Tuple, Union
from anfjit.ir.types.fitting import member_for
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.opaque import describe
from anfjit.ir.types.values import External, constant_type

UNKNOWN: Any = object()  # an argument of which only the type is known


class NeedsExample(Exception):
    """The type of an argument does not tell how many tensors it has."""


class Part(NamedTuple):
    """`place` is its position among the objects of the outline."""

    type: Abstract
    place: int
    parts: tuple[Part, ...] = ()
    is_fixed: bool = False  # its value is compiled in


class Outline:
    """What one call is given. Calls with equal `key`s can share a model."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.arrays: list[int] = []
        self.key: list[Hashable] = []
        self._containers: dict[int, Part] = {}

    def add(self, kind: Abstract, value: Any, is_fixed: bool = False) -> Part:
        if isinstance(kind, Union | Container) and value is UNKNOWN:
            raise NeedsExample
        if isinstance(kind, Union):
            member = member_for(value, kind) or kind.members[-1]
            self.key.append(kind.members.index(member))
            kind = member
        if isinstance(kind, Container) and id(value) in self._containers:
            self.key.append(("again", (part := self._containers[id(value)]).place))
            return part
        place = len(self.objects)
        parts: tuple[Part, ...] = ()
        self.objects.append(value)
        if isinstance(kind, Array):
            self.arrays.append(place)
        elif isinstance(kind, Tuple) and kind.kind == Kind.STR:
            self.key.append(value)
            is_fixed = True
        elif isinstance(kind, Tuple) and kind.kind in (Kind.TUPLE, Kind.SLICE, Kind.RANGE):
            items = [UNKNOWN] * len(kind.items) if value is UNKNOWN else records.fields(value)
            parts = tuple(self.add(*pair, is_fixed) for pair in zip(kind.items, items))
        elif isinstance(kind, Container) and not contents.recursive_type_of(kind):
            parts = self._contents(kind, value, is_fixed)
            self._containers[id(value)] = Part(kind, place, parts)
        return Part(kind, place, parts, is_fixed)

    def _contents(self, kind: Container, value: Any, is_fixed: bool) -> Any:
        items: Any = contents.items_of(kind, value)
        if kind.kind == Kind.INSTANCE:
            return self.add(kind.item, items[0], is_fixed).parts
        self.key.append(len(items))
        if kind.kind not in (Kind.DICT, Kind.SET):
            return tuple(self.add(kind.item, item, is_fixed) for item in items)
        self.key.extend(repr(item[0]) for item in items)
        types = getattr(kind.item, "items", ())
        entries = [tuple(map(self.add, types, item, (True, is_fixed))) for item in items]
        return tuple(Part(kind.item, -1, entry) for entry in entries)


def outside_values(graph: FuncGraph) -> list[Any]:
    """The externals and the mutable constants that a graph reads."""
    found: dict[int, Any] = {}

    def visit(value: Any) -> None:
        if isinstance(value, tuple):
            for item in value:
                visit(item)
        elif isinstance(value, External) or isinstance(constant_type(value), Array | Container):
            found[id(value)] = value

    for inner in all_graphs(graph):
        for item in [inner.output, *(item for node in inner.order for item in node.inputs)]:
            if isinstance(item, ValueNode) and not isinstance(item.type, Const):
                visit(item.value)
    return list(found.values())


def is_frozen(value: Any) -> bool:
    """Whether this is an array that nothing can change."""
    if not isinstance(value, np.ndarray):
        return False
    return not value.flags.writeable and (value.base is None or is_frozen(value.base))


@dataclass(frozen=True)
class Region:
    """Memory that goes in as it lies: arrays overlap in it, or their strides matter."""

    places: tuple[int, ...]
    size: int
    layouts: tuple[Layout, ...]

    @staticmethod
    def of(places: Sequence[int], objects: Sequence[Any]) -> Region:
        arrays = [objects[place] for place in places]
        bounds, size = list(map(byte_bounds, arrays)), arrays[0].itemsize
        low, high = min(low for low, _ in bounds), max(high for _, high in bounds)
        layouts = tuple(
            Layout((a.ctypes.data - low) // size, a.shape, tuple(s // size for s in a.strides))
            for a in arrays
        )
        return Region(tuple(places), (high - low) // size, layouts)

    def memory(self, objects: Sequence[Any]) -> Any:
        lowest = min((objects[place] for place in self.places), key=byte_bounds)
        rising = lowest[(*(slice(None, None, -1 if s < 0 else 1) for s in lowest.strides), ...)]
        return as_strided(rising, (self.size,), (lowest.itemsize,))


def overlapping(outline: Outline, watched: frozenset[int]) -> list[list[int]]:
    """The groups of arrays that overlap, as far as one of the `watched` is among them."""
    arrays = [place for place in outline.arrays if outline.objects[place].size]
    groups: list[list[int]] = []
    end = 0
    for (low, high), place in sorted((byte_bounds(outline.objects[p]), p) for p in arrays):
        if low >= end:
            groups.append([])
        groups[-1].append(place)
        end = max(end, high)
    return [sorted(group) for group in groups if group[1:] and not watched.isdisjoint(group)]


@dataclass
class Inputs:
    """Makes the values of an outline. With `has_shapes`, the present shapes are compiled in."""

    objects: Sequence[Any]
    regions: Sequence[Region]
    has_shapes: bool
    is_for_file: bool
    feeds: dict[Tensor, int | Region] = field(default_factory=dict)
    made: dict[int, Any] = field(default_factory=dict)  # by place
    labels: dict[int, str] = field(default_factory=dict)
    wholes: dict[int | Region, View] = field(default_factory=dict)  # the owner of each buffer
    _extents: dict[str, Tensor] = field(default_factory=dict)

    def value(self, part: Part, label: str) -> Any:
        if part.place < 0:
            return self._make(part, label)
        if part.place not in self.made:
            self.made[part.place], self.labels[part.place] = self._make(part, label), label
        return self.made[part.place]

    def _make(self, part: Part, label: str) -> Any:
        kind, given = part.type, self.objects[part.place]
        names = getattr(getattr(kind, "label", None), "names", range(len(part.parts)))
        items = tuple(self.value(own, f"{label}.{name}") for own, name in zip(part.parts, names))
        match kind:
            case Const():
                return constant_value(kind)
            case Scalar(dtype=dtype) | Array(dtype=dtype) if dtype.kind == "c":
                return Foreign("complex numbers", part.place)
            case Scalar(dtype=dtype, python=python):
                return Number(self._tensor(part, dtype, (), label), python)
            case Array():
                return self._array(part, kind, label)
            case Tuple(kind=Kind.STR) if given is not UNKNOWN:
                codes = values.allocate(
                    constant(records.fields(given)[0]), frozenset(), (0,), False
                )
                return Record(Kind.STR, None, (codes,))
            case Tuple(kind=Kind.TUPLE | Kind.SLICE | Kind.RANGE):
                return Record(kind.kind, kind.label, items)
            case Container(kind=Kind.DICT | Kind.SET):
                keys = tuple(key_of(entry.items[0]) for entry in items)
                return new_box(part.place, kind, holding(items, keys))
            case Container() if not contents.recursive_type_of(kind):
                return new_box(part.place, kind, holding(items))
        what = "a random generator" if "random" in getattr(kind, "kind", "") else "a Python object"
        if isinstance(kind, Container):
            what = f"a `{type(given).__name__}` that holds its own kind"
        elif kind == OBJECT and given is not UNKNOWN:
            what = describe(given)
        return Foreign(what, part.place)

    def _tensor(self, part: Part, dtype: Any, shape: Any, label: str) -> Tensor:
        if part.is_fixed:
            tensor = constant(self.objects[part.place], dtype)
            if self.is_for_file and tensor.ndim and dtype.kind == "f":
                tensor = Tensor(dtype, tensor.shape, tensor.data)  # equal weights keep two names
            tensor.label = tensor.label or label
            return tensor
        tensor = parameter(dtype, tuple(n if isinstance(n, int) else None for n in shape))
        tensor.label, self.feeds[tensor] = label, part.place
        if most := current().target.largest_integer:
            tensor.within(max(-most, tensor.low), min(most, tensor.high))
        extents = list(tensor.shape)
        for axis, n in enumerate(shape):
            if isinstance(extents[axis], Tensor):
                extents[axis].label = f"{label}_{axis}"
            if isinstance(n, str):
                extents[axis] = self._extents.setdefault(n, extents[axis])
        tensor.shape = tuple(extents)
        return tensor

    def _array(self, part: Part, kind: Array, label: str) -> View:
        given = self.objects[part.place]
        writeable = kind.writeable is not False if given is UNKNOWN else given.flags.writeable
        if region := next((own for own in self.regions if part.place in own.places), None):
            if any(self.objects[place].dtype != kind.dtype for place in region.places):
                refuse("write to arguments that share memory under different dtypes")
            if region not in self.wholes:
                self.feeds[tensor := parameter(kind.dtype, (region.size,))] = region
                self.wholes[region] = values.allocate(tensor, frozenset({(region, True)}), (0,))
            layout = region.layouts[region.places.index(part.place)]
            return strided(replace(self.wholes[region], writeable=writeable), layout)
        tensor = self._tensor(
            part, kind.dtype, given.shape if self.has_shapes else kind.shape, label
        )
        order = kind.order if kind.dense or self.is_for_file else None
        sources = frozenset({(part.place, True)})
        self.wholes[part.place] = values.allocate(tensor, sources, order, writeable)
        return self.wholes[part.place]

    @property
    def boxes(self) -> dict[int, Box]:
        return {place: box for place, box in self.made.items() if isinstance(box, Box)}
