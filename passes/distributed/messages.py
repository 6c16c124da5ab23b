"""Writes the collectives of one block of a sharded step, and packs small arrays into buckets."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from anfjit.ir import prim
from anfjit.ir.errors import describe_array
from anfjit.ir.graph import CNode, Node, ValueNode
from anfjit.ir.types.abstract import NEVER, Array, Tuple
from anfjit.passes.analysis.alias import Roots
from anfjit.passes.distributed import data_parallel
from anfjit.passes.distributed.placement import Place
from anfjit.passes.resolve.symbols import Symbol
from anfjit.passes.specialize.writer import Writer

_REUSED = 3  # messages, so a layer's two matrices and a bucket of biases. Older ones are freed.


@dataclass(eq=False)
class _Message:
    kinds: dict[Place, Array] = field(default_factory=dict)
    operands: dict[Place, Node] = field(default_factory=dict)
    reads: Roots = frozenset()

    def has_room_for(self, kind: Array) -> bool:
        kinds = [*self.kinds.values(), kind]
        size = sum(own.size or 0 for own in kinds) * kind.dtype.itemsize
        return kinds[0].dtype == kind.dtype and size <= data_parallel.BUCKET_BYTES

    def add(self, place: Place, kind: Array, operand: Node) -> None:
        self.kinds[place], self.operands[place] = kind, operand


class Names:
    """What the ranks call each array when they compare their messages."""

    def __init__(self, parameters: Sequence[Place], gradients: Sequence[Place]) -> None:
        self.numbers = {x: n for own in (parameters, gradients) for n, x in enumerate(own)}

    def of(self, message: _Message) -> str:
        return ", ".join(f"{self._name(x)}: {describe_array(y)}" for x, y in message.kinds.items())

    def _name(self, place: Any) -> str:
        if place not in self.numbers:
            return f"the {place.callee.name} at {place.span}"
        return f"{'parameter' if isinstance(place, Symbol) else 'gradient'} {self.numbers[place]}"


class Gathers:
    """A parameter joins the bucket of an earlier gather, if no shard has changed since."""

    def __init__(self, w: Writer, names: Names) -> None:
        self._w, self._names = w, names
        self._recent: dict[_Message, CNode] = {}

    def forget(self) -> None:
        self._recent.clear()

    def whole(self, place: Place, kind: Array, shard: Node) -> Node:
        message = next((own for own in self._recent if place in own.kinds), None)
        if message is None:
            roomy = (x for x in self._recent if isinstance(place, Symbol) and x.has_room_for(kind))
            message = next(roomy, None) or _Message()
            message.add(place, kind, shard)
        node = self._recent.pop(message, None) or self._w.raw(NEVER, prim.gather_shards)
        node.abstract, what = Tuple(tuple(message.kinds.values())), self._names.of(message)
        node.inputs[1:] = ValueNode(what), ValueNode(node.abstract), *message.operands.values()
        self._recent = dict([*self._recent.items(), (message, node)][-_REUSED:])
        return self._w.part(node, list(message.kinds).index(place))


class Scatters:
    """A gradient waits for its bucket to fill, until its mean is needed or it may be changed."""

    def __init__(self, w: Writer, names: Names, shards: dict[Place, Node]) -> None:
        self._w, self._names, self._shards = w, names, shards
        self._waiting: dict[Any, _Message] = {}  # by dtype

    def add(self, mean: CNode, reads: Roots) -> None:
        kind, message = mean.type, _Message()
        assert isinstance(kind, Array)
        is_small = message.has_room_for(kind)
        if is_small and (bucket := self._waiting.get(kind.dtype)):
            if bucket.has_room_for(kind):
                message = bucket
            else:
                self._send(self._waiting.pop(kind.dtype))
        message.add(mean, kind, mean.inputs[1])
        message.reads |= reads
        if is_small:
            self._waiting[kind.dtype] = message
        else:
            self._send(message)

    def send_for(self, place: Place) -> None:
        self._send_if(lambda bucket: place in bucket.kinds)

    def send_before(self, writes: Roots) -> None:
        self._send_if(lambda bucket: not bucket.reads.isdisjoint(writes))

    def send_all(self) -> None:
        self._send_if(lambda _: True)

    def _send_if(self, is_due: Callable[[_Message], bool]) -> None:
        for dtype in [dtype for dtype, bucket in self._waiting.items() if is_due(bucket)]:
            self._send(self._waiting.pop(dtype))

    def _send(self, unsorted: _Message) -> None:
        """The order in which gradients are complete depends on the shapes of a rank's batch."""
        message = _Message()
        for place in sorted(unsorted.kinds, key=self._names.numbers.__getitem__):
            message.add(place, unsorted.kinds[place], unsorted.operands[place])
        means = self._w.emit(
            prim.scatter_means, self._names.of(message), *message.operands.values()
        )
        self._shards.update(zip(message.kinds, self._w.parts(means)))
