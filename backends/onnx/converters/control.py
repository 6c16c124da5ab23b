"""Records, unions, branches, loops and raising."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anfjit.backends.onnx import merging, ops, values
from anfjit.backends.onnx.converters.table import converts, integer, option
from anfjit.backends.onnx.merging import Slot, held_slot, join, join_held, slot_of
from anfjit.backends.onnx.tensors import (
    BOOL,
    I64,
    MAX_EXTENT,
    SOUND,
    Scope,
    Tensor,
    Unreachable,
    constant,
    current,
    known,
    lift,
    output,
    parameter,
    record,
    refuse,
    require,
)
from anfjit.backends.onnx.values import Choice, Number, Record
from anfjit.ir import prim
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, FuncGraph
from anfjit.ir.types import lattice
from anfjit.ir.types.abstract import DEAD, NEVER, members_of
from anfjit.ir.types.kinds import Kind

MAX_UNROLLED = 256


@dataclass
class Region:
    graph: FuncGraph
    run: Callable[..., Any]
    unrolls: bool  # a loop is to be unrolled if it can be, and not only if it must be

    @property
    def raises(self) -> bool:
        return any(node.callee is prim.raise_ for node in self.graph.order)


converts(prim.make_tuple)(lambda _, *items: Record(Kind.TUPLE, None, items))
converts(prim.mapped, prim.parallel)(lambda _, number: number)


@converts(prim.make_record)
def _make_record(node: CNode, kind: Any, _label: Any, *items: Any) -> Record:
    return Record(option(kind), node.type.label, items)  # type: ignore[attr-defined]


@converts(prim.tuple_get)
def _tuple_get(node: CNode, given: Any, position: Any) -> Any:
    if node.type == NEVER or given is DEAD:
        return DEAD
    if not isinstance(given, Record):
        refuse(f"compute with {values.describe(given)}")
    return given.items[option(position)]


@converts(prim.is_member)
def _is_member(_: CNode, value: Any, wanted: Any) -> Number:
    return Number(merging.holds(value, lattice.family(option(wanted))), True)


@converts(prim.narrow)
def _narrow(_: CNode, value: Any, wanted: Any) -> Any:
    families = [lattice.family(member) for member in members_of(option(wanted))]
    members = value.members if isinstance(value, Choice) else (value,)
    if not (kept := [member for member in members if values.family(member) in families]):
        raise Unreachable
    if len(kept) == 1:
        return kept[0]
    tags = [next((i for i, own in enumerate(kept) if own is member), 0) for member in members]
    return Choice(ops.take(constant(tags), value.tag), tuple(kept))


@converts(prim.raise_)
def _raise(_: CNode, _error: Any) -> None:
    raise Unreachable


@converts(prim.try_except)
def _try_except(_: CNode, body: Region, _handler: Region) -> Any:
    builder = current()
    before, span = builder.state[SOUND], builder.span
    try:
        result = body.run()
        if builder.state[SOUND] is before:
            return result
    except Unreachable:
        pass
    builder.span = span
    refuse("catch exceptions", "test for the cause beforehand")


def _truth(value: Any) -> Tensor:
    return ops.cast(values.read(value), BOOL)


@converts(prim.branch)
def _branch(_node: CNode, condition: Any, yes: Region, no: Region) -> Any:
    builder, test = current(), _truth(condition)
    if known(test) is not None:
        return (yes if known(test) else no).run()
    sides = []
    for region in sorted((yes, no), key=lambda region: not region.raises):
        scope, state = Scope(builder.scope), dict(builder.state)
        try:
            if region.raises:
                raise Unreachable
            with builder.inside(scope, state):
                value = region.run()
                sides.append((scope, state, value, slot_of(value)))
        except Unreachable:  # so the branch is just a check
            require(~test if region is yes else test)
            return (no if region is yes else yes).run()
    keys = [key for key, held in builder.state.items() if any(s[1][key] is not held for s in sides)]
    found = []
    for scope, state, _, slot in sides:
        with builder.inside(scope, state):
            found.append([slot, *(held_slot(key, state[key]) for key in keys)])
    slots = list(map(join_held, [None, *keys], *found))
    flat = []
    for scope, state, value, _ in sides:
        with builder.inside(scope, state):
            flat.append(_flatten(slots, [value, *(state[key] for key in keys)]))
    scopes, pairs = [side[0] for side in sides], zip(*flat)
    operation = record("If", [test], then_branch=scopes[0], else_branch=scopes[1])

    def make(dtype: Any, shape: Any, is_sequence: bool = False) -> Tensor:
        a, b = next(pairs)
        if a is b or not (shape or a.scope is scopes[0] or b.scope is scopes[1]):
            return a if a is b else ops.select(test, a, b)
        scopes[0].results.append(a)
        scopes[1].results.append(b)
        merged = output(operation, dtype, shape, is_sequence)
        return merged.within(min(a.low, b.low), max(a.high, b.high))

    return _build(slots, keys, make)[0]


def _flatten(slots: Sequence[Slot], given: Sequence[Any]) -> list[Tensor]:
    return [x for slot, value in zip(slots, given) for x in slot.flatten(value)]


def _build(slots: Sequence[Slot], keys: Sequence[Any], make: merging.Make) -> list[Any]:
    """The last slots are those of entries of the state, which this replaces."""
    built, count = [slot.build(make) for slot in slots], len(slots) - len(keys)
    current().state.update(zip(keys, built[count:]))
    return built[:count]


@converts(prim.while_loop)
def _while_loop(_: CNode, body: Region, *initial: Any) -> Record:
    return _loop(body, None, lambda _: (), initial)


@converts(prim.for_range)
def _for_range(_: CNode, first: Any, last: Any, by: Any, body: Region, *initial: Any) -> Record:
    start, stop, step = map(integer, (first, last, by))
    count = lift(ops.count_of(start, stop, step))
    low, high = min(lift(start).low, lift(stop).low), max(lift(start).high, lift(stop).high)

    def index(turn: Tensor) -> tuple[Number]:
        return (Number((turn * step + start).within(low, high), True),)

    # A loop over a list counts without end, and stops by itself.
    return _loop(body, None if count.low >= 2**62 else count, index, initial)


def _loop(body: Region, count: Tensor | None, index: Any, initial: Sequence[Any]) -> Record:
    """What varies too much between iterations for a `Loop` may still do when unrolled."""
    builder, failure = current(), None
    before = builder.state
    for attempt in (_unrolled, _rolled) if body.unrolls else (_rolled, _unrolled):
        builder.state, seen = dict(before), dict(builder.scope.known)
        try:
            if (results := attempt(body, count, index, initial)) is not None:
                before.update(builder.state)
                return Record(Kind.TUPLE, None, tuple(results))
        except CompileError as error:
            failure = failure or error
        finally:
            builder.state = before
        builder.scope.known = seen  # the checks of a failed attempt have not been made
    assert failure is not None
    raise failure


def _unrolled(body: Region, count: Tensor | None, index: Any, carried: Any) -> Any:
    iterations = MAX_UNROLLED if count is None else known(count)
    if iterations is None or iterations > MAX_UNROLLED:
        return None
    for turn in range(iterations):
        go_on, *carried = body.run(*index(constant(turn)), *carried).items
        if not (goes_on := known(_truth(go_on))):
            return None if goes_on is None else carried
    return None if count is None else carried


def _carried(dtype: Any, shape: Any, is_sequence: bool = False) -> Tensor:
    if None in shape and not current().target.has_sound_loops:
        refuse("run a loop in which a list or an array changes its length")
    return parameter(dtype, shape, is_sequence)


def _rolled(body: Region, count: Tensor | None, index: Any, initial: Sequence[Any]) -> Any:
    """Converts the body until it changes nothing but what the loop carries."""
    if count is not None and known(count) == 0:
        return initial
    builder = current()
    before, keys = builder.state, list[Any]()
    slots = [slot_of(x).loosened() if isinstance(x, Number) else slot_of(x) for x in initial]
    while True:
        scope, state = Scope(builder.scope), dict(before)
        try:
            with builder.inside(scope, state):
                turn, _ = parameter(I64, ()), parameter(BOOL, ())
                turn.within(0, MAX_EXTENT if count is None else count.high - 1)
                go_on, *after = body.run(*index(turn), *_build(slots, keys, _carried)).items
                added = [k for k, held in before.items() if state[k] is not held and k not in keys]
                ends = [*map(slot_of, after), *(held_slot(k, state[k]) for k in keys + added)]
        except Unreachable:
            require(count is not None and count <= 0)
            return initial
        starts, keys = slots + [held_slot(key, before[key]) for key in added], keys + added
        widened = list(map(join, starts[: len(initial)], ends))
        widened += map(join_held, keys, starts[len(initial) :], ends[len(initial) :])
        if widened == slots:
            break
        slots = widened
    with builder.inside(scope, state):
        carried = _flatten(slots, [*after, *(state[key] for key in keys)])
        scope.results = [_truth(go_on) & state[SOUND], *carried]
    given = _flatten(slots, [*initial, *(before[key] for key in keys)])
    loop = ops.loop(count, before[SOUND], given, scope)
    return _build(slots, keys, lambda *kind: output(loop, *kind))
