"""Writes a `simd` loop in vector lanes.

A vector may be several registers wide. LLVM splits it, which unrolls the loop and gives a
reduction independent accumulators. The last vector overlaps the one before if that does no harm.
Otherwise it is masked where the processor does that well, and elsewhere the scalar loop, which
gives the same bits, finishes the range.
"""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from anfjit.backends.native.llvm_text import (
    UNALIGNED,
    integers,
)
from anfjit.backends.native.target import Target
from anfjit.backends.native.values import llvm_type, suffix
from anfjit.backends.native.wide_tests import WideTests
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.lanes import Lanes, access
from anfjit.ir.loops.node import Expr, Substitution, cost_of, leaves, postorder, temporary
from anfjit.ir.loops.types import BOOL, Type, number_type

if TYPE_CHECKING:
    from anfjit.backends.native.functions import FunctionWriter

LIGHT, HEAVY = 12, 100  # instructions in a body


def write_vector_loop(f: FunctionWriter, loop: st.For, counter: str, stop: str) -> bool:
    """Advance the slot `counter` towards `stop`. Returns whether it is sure to get there."""
    assert loop.simd is not None
    if loop.lanes:
        return _VectorLoop(f, loop, _AnyStride(loop)).write_once()
    writer = _VectorLoop(f, loop, Lanes(loop))
    if loop.simd is ops.TRUE:
        return writer.write(counter, stop)
    with f.when(f.values.value(loop.simd)) as otherwise:
        with f.values.scope():
            writer.write(counter, stop)
        otherwise()
        # One scalar chain of additions would wait at every step, so lanes pay at any stride.
        if len(loop.reductions) == 1 and loop.reductions[0].identity.type.kind == "f":
            with f.values.scope():
                _VectorLoop(f, loop, _AnyStride(loop)).write(counter, stop)
    return False


def _may_repeat(loop: st.For, lanes: Lanes) -> Expr:
    """The test that running an iteration again changes nothing: it loads nothing that it stores."""
    if not loop.independent or not all(isinstance(s, st.Load | st.Store) for s in loop.body):
        return ops.FALSE
    first, tests = Substitution({loop.index: loop.start}), []
    for load, store in itertools.product(loop.body, repeat=2):
        if not (isinstance(load, st.Load) and isinstance(store, st.Store)):
            continue
        if not (load.alias_scope and store.alias_scope and load.alias_scope != store.alias_scope):
            step, other = lanes.stride(load.address), lanes.stride(store.address)
            a, b = first(load.address), first(store.address)
            if step is None or other is None or not lanes.inner.isdisjoint(leaves([a, b])):
                return ops.FALSE
            ends = ops.offset(a, load.result.type.size), ops.offset(b, store.value.type.size)
            tests += [step.eq(other), ~ops.overlaps(a, ends[0], b, ends[1])]
    return ops.all_of(dict.fromkeys(tests))


def _registers(target: Target, cost: int, is_chained: bool, reductions: int) -> int:
    """How many one vector takes. The sums of all reductions get half of the registers at most."""
    # Chains of dependent operations need several in flight.
    wanted = 4 if is_chained and cost <= LIGHT else 2
    if (target.vector_bytes, target.vector_registers) == (16, 32) and cost <= HEAVY:
        wanted *= 2  # NEON's are half as wide as AVX2's, and it has twice as many
    while wanted > 2 and wanted * reductions > target.vector_registers // 2:
        wanted //= 2
    return wanted


class _AnyStride(Lanes):
    def adjacent(self, address: Expr, size: int) -> Expr:
        return ops.const(super().adjacent(address, size) is ops.TRUE, BOOL)


class _VectorLoop:
    def __init__(self, f: FunctionWriter, loop: st.For, lanes: Lanes) -> None:
        self.f, self.values, self.loop, self.lanes = f, f.values, loop, lanes
        self.slots: dict[st.Variable, str] = {}

        statements = list(st.walk(loop.body))
        places = [p for s in statements if (p := access(s)) is not None and lanes.varies(p[0])]
        stored = [s.value for s in statements if isinstance(s, st.Store | st.Set)]
        data = [expr for expr in postorder(stored) if lanes.varies(expr)]
        widest = max([size for _, size in places] + [e.type.size for e in data], default=8)
        target, cost = f.module.target, cost_of(data)
        self.is_heavy = cost > HEAVY
        branches = any(isinstance(s, st.If) for s in statements)
        keeps_wide = branches and widest >= 4 and not target.has_masks
        self.tests = WideTests(number_type("i", widest), lanes) if keeps_wide else None
        chained = bool(loop.reductions) or any(isinstance(s, st.For | st.Loop) for s in statements)
        registers = _registers(target, cost, chained, len(loop.reductions))
        self.width = min(target.vector_bytes // widest * registers, st.MAX_LANES)
        trips = loop.stop - loop.start
        while self.width > 2 and (self.width >= 2 * trips.hi or self._wastes(trips, widest)):
            self.width //= 2
        self.width = loop.lanes or self.width
        gathers = any(lanes.adjacent(*place) is ops.FALSE for place in places)
        wide_enough = target.vector_bytes >= 32 and all(size >= 4 for _, size in places)
        self.masks = target.has_masks or (wide_enough and not gathers)
        shortest = trips if loop.grain is None else ops.minimum(trips, loop.grain)
        self.may_repeat = _may_repeat(loop, lanes) & (shortest >= self.width)
        whole = trips.constant is not None and trips.constant % self.width == 0
        self.is_exact = whole and (
            loop.grain is None or (loop.grain.constant or 1) % self.width == 0
        )

    def _wastes(self, trips: Expr, widest: int) -> bool:
        """Whether a short loop of known length would spend much of its time in the last vector."""
        above_register = self.width * widest > self.f.module.target.vector_bytes
        count = trips.constant
        return above_register and count is not None and -count % self.width * 8 > count

    def write_once(self) -> bool:
        values = self.values
        with values.scope():
            values.lanes, values.width, values.tests = self.lanes, self.width, self.tests
            self._pass("0", None)
            values.lanes = values.tests = None
        return True

    def write(self, counter: str, stop: str) -> bool:
        f, values, width = self.f, self.values, self.width
        for reduction in self.loop.reductions:
            self._declare(reduction.variable)
            identity = values.typed(reduction.identity, width)
            f.line(f"store {identity}, ptr {self.slots[reduction.variable]}")
        values.lanes, values.width, values.tests = self.lanes, width, self.tests
        if not self.is_exact and (
            self.may_repeat is ops.TRUE or (self.may_repeat is not ops.FALSE and not self.masks)
        ):
            self._with_overlap(counter, stop)
            values.lanes = values.tests = None
            return self.may_repeat is ops.TRUE
        # A heavy body is written once, under a mask: the mask costs less than compiling it twice.
        if self.is_exact or not (self.masks and self.is_heavy):
            with f.counting(counter, f.instruction(f"sub i64 {stop}, {width - 1}"), width) as index:
                self._pass(index, None)
        if self.masks and not self.is_exact:
            with f.counting(counter, stop, width) as index:
                left = f.instruction(f"sub i64 {stop}, {index}")
                left = f.instruction(f"call i64 @llvm.smin.i64(i64 {left}, i64 {width})")
                limit = values.splat("i32", width, f.instruction(f"trunc i64 {left} to i32"))
                self._pass(
                    index, f.instruction(f"icmp slt {integers('i32', range(width))}, {limit}")
                )
        values.lanes = values.tests = None
        for reduction in self.loop.reductions:
            self._combine_lanes(reduction)
        return self.masks or self.is_exact

    def _with_overlap(self, counter: str, stop: str) -> None:
        """The last vector ends with the range, and so repeats some iterations."""
        f, values, width = self.f, self.values, self.width
        last, allowed = f.instruction(f"sub i64 {stop}, {width}"), values.value(self.may_repeat)
        with values.scope(repeats=True):
            again, back, done = values.start_block(), values.fresh("back"), values.fresh("end")
            with f.counting(counter, f.instruction(f"add i64 {last}, 1"), width) as index:
                self._pass(index, None)
            is_short = f.instruction(
                f"icmp slt i64 {f.instruction(f'load i64, ptr {counter}')}, {stop}"
            )
            values.branch(f.instruction(f"and i1 {is_short}, {allowed}"), back, done)
            f.line(f"store i64 {last}, ptr {counter}")
            values.jump(again, done)

    def _pass(self, index: str, mask: str | None) -> None:
        f, values = self.f, self.values
        spread = values.splat("i64", self.width, index)
        values.define(self.loop.index, index)
        values.define(
            self.loop.index,
            f.instruction(f"add {integers('i64', range(self.width))}, {spread}"),
            self.width,
        )
        f.in_lanes, values.mask = self._statement, mask
        f.body(self.loop.body)
        f.in_lanes = values.mask = None

    def _declare(self, variable: st.Variable) -> None:
        self.slots[variable] = self.f.alloca(self._slot_type(variable))

    def _slot_type(self, variable: st.Variable) -> str:
        return llvm_type(
            self.tests.kind if self.tests and variable.type is BOOL else variable.type, self.width
        )

    def _statement(self, statement: st.Statement) -> bool:
        values, width, lanes = self.values, self.width, self.lanes
        match statement:
            case st.Declare(variable=variable) if variable in lanes.variables:
                self._declare(variable)
            case st.Get(result=result, variable=variable) if variable in lanes.variables:
                self._read(result, variable)
            case st.Set(variable=variable, value=value) if variable in lanes.variables:
                self._set(variable, value)
            case st.Load(result=result, address=address) if lanes.varies(address):
                values.define(result, self._load(statement), width)
            case st.Store(address=address) if lanes.varies(address):
                self._store(statement)
            case _:
                return False
        return True

    def _get(self, variable: st.Variable) -> str:
        return self.f.instruction(f"load {self._slot_type(variable)}, ptr {self.slots[variable]}")

    def _read(self, result: Expr, variable: st.Variable) -> None:
        held = self._get(variable)
        if self.tests and result.type is BOOL:
            self.values.define(self.tests.wide(result), held, self.width)
            held = self.f.instruction(
                f"icmp slt {self._slot_type(variable)} {held}, zeroinitializer"
            )
        self.values.define(result, held, self.width)

    def _set(self, variable: st.Variable, value: Expr) -> None:
        value = self.tests.wide(value) if self.tests and value.type is BOOL else value
        kind, new = self._slot_type(variable), self.values.value(value, self.width)
        if self.values.mask is not None and any(
            r.variable is variable for r in self.loop.reductions
        ):
            old = self._get(variable)
            new = self.f.instruction(f"select {self._mask(None)}, {kind} {new}, {kind} {old}")
        self.f.line(f"store {kind} {new}, ptr {self.slots[variable]}")

    def _mask(self, own: Expr | None, address: Expr | None = None, size: int = 0) -> str:
        kind, used = llvm_type(BOOL, self.width), self.values.mask
        if own is not None:
            both = self.values.value(own, self.width)
            used = self.f.instruction(f"and {kind} {both}, {used}") if used else both
        if used and address is not None:
            used = self._in_memory_order(BOOL, used, address, size)
        return f"{kind} {used or 'splat (i1 true)'}"

    def _in_memory_order(self, kind: Type, vector: str, address: Expr, size: int) -> str:
        """Lanes that go down through adjacent elements are reversed, on the way out or in."""
        if not self.lanes.descends(address, size):
            return vector
        wide, order = llvm_type(kind, self.width), integers("i32", range(self.width)[::-1])
        return self.f.instruction(f"shufflevector {wide} {vector}, {wide} poison, {order}")

    def _lowest(self, address: Expr, size: int) -> Expr:
        """Of the lanes' adjacent elements, as the first lane computes it."""
        return ops.offset(address, size * (1 - self.width) * self.lanes.descends(address, size))

    def _masked(self, kind: Type, address: Expr, names: tuple[str, str]) -> tuple[str, str]:
        """The intrinsic for a masked or scattered access, and its address operand."""
        lanes = self.width if self.lanes.adjacent(address, kind.size) is ops.FALSE else 1
        types = f"{suffix(kind, self.width)}.{suffix(address.type, lanes)}"
        name = f"@llvm.masked.{names[lanes > 1]}.{types}"
        pointer = self.values.value(self._lowest(address, kind.size), lanes)
        return name, f"{llvm_type(address.type, lanes)} align 1 {pointer}"

    def _pointers(self, access: st.Load | st.Store, size: int) -> list[str] | None:
        """With no mask: the one address of adjacent elements, or each of evenly spaced ones."""
        address, stride = access.address, self.lanes.stride(access.address)
        if self.values.mask is not None or access.mask is not None or stride is None:
            return None
        count = 1 if self.lanes.adjacent(address, size) is not ops.FALSE else self.width
        tag, first = self.f.alias_scope(access.alias_scope), self._lowest(address, size)
        places = (ops.offset(first, stride * k) for k in range(count))
        return [self.values.typed(place) + UNALIGNED + tag for place in places]

    def _load(self, load: st.Load) -> str:
        emit, kind, address = self.f.instruction, load.result.type, load.address
        item, wide = llvm_type(kind), llvm_type(kind, self.width)
        if (pointers := self._pointers(load, kind.size)) is None:
            name, place = self._masked(kind, address, ("load", "gather"))
            mask = self._mask(load.mask, address, kind.size)
            tag = self.f.alias_scope(load.alias_scope)
            found = emit(f"call {wide} {name}({place}, {mask}, {wide} zeroinitializer){tag}")
        elif len(pointers) == 1:
            found = emit(f"load {wide}, {pointers[0]}")
        elif step := self.lanes.interleaving(address, kind.size):
            found = self._load_interleaved(load, step)
        else:
            found = "poison"
            for lane, pointer in enumerate(pointers):
                element = emit(f"load {item}, {pointer}")
                found = emit(f"insertelement {wide} {found}, {item} {element}, i32 {lane}")
        return self._in_memory_order(kind, found, address, kind.size)

    def _load_interleaved(self, load: st.Load, step: int) -> str:
        """Whole vectors, from which the lanes pick. The last ends at the last lane's element."""
        emit, kind, width = self.f.instruction, load.result.type, self.width
        wide, found = llvm_type(kind, width), "poison"
        tag = UNALIGNED + self.f.alias_scope(load.alias_scope)
        for part in range(step):
            first = min(part * width, (step - 1) * (width - 1))
            pointer = self.values.typed(ops.offset(load.address, first * kind.size))
            places = (lane * step - first for lane in range(width))
            picks = (width + at if 0 <= at < width else lane for lane, at in enumerate(places))
            loaded = emit(f"load {wide}, {pointer}{tag}")
            found = emit(f"shufflevector {wide} {found}, {wide} {loaded}, {integers('i32', picks)}")
        return found

    def _store(self, store: st.Store) -> None:
        f, kind, address = self.f, store.value.type, store.address
        value = self.values.value(store.value, self.width)
        value = self._in_memory_order(kind, value, address, kind.size)
        data = f"{llvm_type(kind, self.width)} {value}"
        if (pointers := self._pointers(store, kind.size)) is None:
            name, place = self._masked(kind, address, ("store", "scatter"))
            mask = self._mask(store.mask, address, kind.size)
            tag = f.alias_scope(store.alias_scope)
            f.line(f"call void {name}({data}, {place}, {mask}){tag}")
        elif len(pointers) == 1:
            f.line(f"store {data}, {pointers[0]}")
        else:
            for lane, pointer in enumerate(pointers):
                element = f.instruction(f"extractelement {data}, i32 {lane}")
                f.line(f"store {llvm_type(kind)} {element}, {pointer}")

    def _combine_lanes(self, reduction: st.Reduction) -> None:
        f, values, kind = self.f, self.values, reduction.variable.type

        def combine(left: str, right: str, lanes: int) -> str:
            a, b = temporary(kind, 0), temporary(kind, 0)
            values.define(a, left, lanes)
            values.define(b, right, lanes)
            return values.value(reduction.combine(a, b), lanes)

        partial, lanes = self._get(reduction.variable), self.width
        while lanes > 1:
            low, high = values.halves(llvm_type(kind), lanes, partial)
            lanes //= 2
            partial = combine(low, high, lanes)
        slot, name = f.slots[reduction.variable], llvm_type(kind)
        total = combine(f.instruction(f"load {name}, ptr {slot}"), partial, 1)
        f.line(f"store {name} {total}, ptr {slot}")
