"""Maps a nest of loops onto work-items.

The outer independent loops collapse into one grid. Each of its points gets one item, which runs
what is left in order. If that has long independent loops of its own, as a row's softmax does, a
point gets a whole group: the items share those loops, and all of them compute the rest alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from anfjit.ir.kernels.device import BARRIER, CLAIM, ItemCode
from anfjit.ir.loops import linear, ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.lanes import access
from anfjit.ir.loops.node import Expr, leaves
from anfjit.ir.loops.types import BOOL, I32, U8
from anfjit.passes.schedule.dependence import Access, MissedOptimization
from anfjit.passes.schedule.prune import prune_body

WARP, MAX_GROUP = 32, 256  # items
MIN_SHARED_TRIPS, USUAL_TRIPS, ITERATIONS_PER_ITEM = WARP, 1024, 8  # of a loop that a group shares
MAX_PRIVATE_BYTES, MAX_SHARED_BYTES = 4 << 10, 32 << 10
WATCH_PERIOD = 4096  # iterations of an open-ended loop between two looks at the launch's flag
_FAIL = st.Label()  # stands for the end of the kernel until it is written


def is_parallel(statement: st.Statement) -> bool:
    """Whether it is a loop whose iterations share nothing but its `reductions`."""
    if not isinstance(statement, st.For):
        return False
    if statement.independent:
        return True
    leaves_it = any(isinstance(s, st.Exit) and s.label is not _FAIL for s in _escapes(statement))
    return (statement.is_dependence_free or statement.is_prange) and not (
        leaves_it or _carries(statement)
    )


def _carries(loop: st.For) -> bool:
    """Whether it sets a variable that outlives an iteration."""
    inside = list(st.walk(loop.body))
    own = {s.variable for s in inside if isinstance(s, st.Declare)}
    return any(isinstance(s, st.Set) and s.variable not in own for s in inside)


def _escapes(loop: st.For) -> list[st.Exit]:
    inside = list(st.walk(loop.body))
    own = {s.label for s in inside if isinstance(s, st.Block)}
    return [s for s in inside if isinstance(s, st.Exit) and s.label not in own]


def trips(loop: st.For) -> Expr:
    return ops.maximum(loop.stop - loop.start, 0)


def simplify(body: st.Body) -> None:
    """What is rare mostly becomes a failure, which leaves it to the host. Bookkeeping goes."""
    variables = {s.variable for s in st.walk(body) if isinstance(s, st.Declare)}
    for own in reversed(st.all_bodies(body)):
        kept: st.Body = []
        for statement in own:
            match statement:
                case st.ColdBlock():
                    pass
                case st.If(rare=True, otherwise=[]) if _only_computes(statement.then, variables):
                    kept.append(st.If(statement.test, statement.then))
                case st.If(rare=True):
                    kept += [st.If(statement.test, [st.Exit(_FAIL)], rare=True)]
                    kept += statement.otherwise
                case st.Block() if not _is_left(statement):
                    kept += statement.body
                case _:
                    kept.append(statement)
        own[:] = kept
    prune_body(body, ())


def _only_computes(body: st.Body, variables: set[st.Variable]) -> bool:
    """As the wrapping of a negative index does."""
    return any(isinstance(s, st.Set) for s in body) and all(
        isinstance(s, st.Get | st.If | st.Declare)
        or (isinstance(s, st.Set) and s.variable in variables)
        or (isinstance(s, st.Exit) and s.label is _FAIL)
        for s in st.walk(body)
    )


def _is_left(block: st.Block) -> bool:
    return any(isinstance(s, st.Exit) and s.label is block.label for s in st.walk(block.body))


class Grid:
    """The loops that collapse, and the code of one point."""

    def __init__(self, loop: st.For) -> None:
        self.loops, self.body = [loop], loop.body
        varying = st.defined_in([loop])
        while self.body and isinstance(inner := self.body[-1], st.For) and is_parallel(inner):
            is_rectangular = varying.isdisjoint(leaves([inner.start, inner.stop]))
            if inner.reductions or not is_rectangular or not _can_repeat(self.body[:-1], loop):
                break
            self.loops.append(inner)
            self.body = self.body[:-1] + inner.body
        self.loops.sort(key=self._neighbouring_accesses)
        self.points = ops.product(map(trips, self.loops))
        self.shared_loops = list(_loops_to_share(self.body))
        shared = set(st.walk([*self.shared_loops]))
        if any(getattr(s, "callee", None) == CLAIM for s in st.walk(self.body) if s not in shared):
            self.shared_loops = []  # the items could disagree on it, and part ahead of a barrier

    def _neighbouring_accesses(self, loop: st.For) -> int:
        """Neighbouring items should touch neighbouring elements, so that accesses coalesce."""
        found = filter(None, map(access, st.walk(self.body)))
        return sum(
            abs(linear.form_of(ops.affine(ops.base_and_offset(address)[1]))[0].get(loop.index, 0))
            == size
            for address, size in found
        )

    def item_code(self) -> ItemCode:
        if self.shared_loops:
            longest = max(trips(own).hi for own in self.shared_loops)
            wanted = (longest if longest < 1 << 31 else USUAL_TRIPS) // ITERATIONS_PER_ITEM
            size = min(max(1 << wanted.bit_length() >> 1, WARP), MAX_GROUP)
            code = ItemCode(size, self.points, f"a group of {size} items for each {self._point()}")
        else:
            size = MAX_GROUP if self.points.hi >= MAX_GROUP * MAX_GROUP else 2 * WARP
            groups = ops.ceiling_quotient(ops.assume(self.points, 0, 2**62), size)
            code = ItemCode(size, groups, f"an item for each {self._point()}")
        _Writer(self, code).write()
        return code

    def _point(self) -> str:
        return "iteration" if len(self.loops) == 1 else f"point of {len(self.loops)} loops"


def _can_repeat(ahead: st.Body, outer: st.For) -> bool:
    """Whether each iteration of the next loop may run these statements again for itself."""
    statements = list(st.walk(ahead))
    if any(isinstance(s, st.For | st.Loop | st.Store | st.Stack | st.Call) for s in statements):
        return False
    if any(isinstance(s, st.Exit) and s.label is not _FAIL for s in statements):
        return False
    if outer.independent:  # an array operation does not change what it has hoisted
        return True
    loads = [Access.of(s) for s in statements if isinstance(s, st.Load)]
    stores = [Access.of(s) for s in st.walk(outer.body) if isinstance(s, st.Store)]
    return not any(
        x.may_meet(y, frozenset()) and (x.base is y.base or not outer.is_dependence_free)
        for x in loads
        for y in stores
    )


def _loops_to_share(body: st.Body) -> Iterator[st.For]:
    """The innermost parallel loops that can keep a warp busy."""
    for statement in body:
        inside = [loop for own in statement.bodies for loop in _loops_to_share(own)]
        if isinstance(statement, st.For) and not inside and is_parallel(statement):
            inside = [statement] * (trips(statement).hi >= MIN_SHARED_TRIPS)
        yield from inside


def _may_not_end(statement: st.Statement) -> bool:
    """A `while`, or a `for` that counts on a `break` to end it."""
    if isinstance(statement, st.For) and trips(statement).hi > 1 << 32:
        return any(own.label is not _FAIL for own in _escapes(statement))
    return isinstance(statement, st.Loop)


class _Writer:
    def __init__(self, grid: Grid, code: ItemCode) -> None:
        self.grid, self.code, self.b = grid, code, Builder.scratch()
        self.end = st.Label()
        self.has_failed: Expr | None = None  # shared memory, by which a group agrees to stop

    def write(self) -> None:
        b, grid, code = self.b, self.grid, self.code
        if any(isinstance(s, st.Exit) and s.label is _FAIL for s in st.walk(grid.body)):
            self._watch_for_failure()
        with b.block() as self.end:
            if grid.shared_loops:
                self._locate(code.group)
                if any(_escapes(loop) for loop in grid.shared_loops):
                    self.has_failed = self._shared(I32.size)
                    with b.when(code.item.eq(0)):
                        b.store(self.has_failed, ops.const(0, I32))
                self._in_group(grid.body)
            else:
                point = code.group * code.group_size + code.item
                b.exit_if(point >= grid.points, self.end)
                self._locate(point)
                b.bodies[-1] += self._in_item(grid.body, self.end)
        code.body = b.function.body
        _check_scratch(code)

    def _watch_for_failure(self) -> None:
        """An iteration that follows one that raises never runs in Python, so it need not end."""
        b = self.b
        for body in st.all_bodies(self.grid.body):
            with b.nested() as watched:
                for statement in body:
                    if _may_not_end(statement):
                        count = b.variable_of(ops.const(0, I32))
                        with b.nested() as head:
                            b.set(count, (b.get(count) + 1) & (WATCH_PERIOD - 1))
                            with b.when(b.get(count).eq(0)):
                                b.exit_if(b.load(I32, self.code.failed).ne(0), _FAIL)
                        statement.bodies[0][:0] = head
                    b.emit(statement)
            body[:] = watched

    def _locate(self, point: Expr) -> None:
        point = ops.assume(point, 0, max(self.grid.points.hi - 1, 0))
        for loop in self.grid.loops[:0:-1]:
            count = ops.maximum(trips(loop), 1)
            rest = ops.quotient(point, count)
            self._bind(loop.index, loop.start + (point - rest * count))
            point = rest
        self._bind(self.grid.loops[0].index, self.grid.loops[0].start + point)

    def _bind(self, index: Expr, value: Expr) -> None:
        self.b.emit(st.Get(index, self.b.variable_of(value)))

    def _shared(self, size: int) -> Expr:
        self.code.shared.add(scratch := self.b.stack(size))
        return scratch

    def _in_item(self, body: st.Body, out: st.Label, *flags: Expr) -> st.Body:
        """Where it fails, it sets the launch's flag and any others, and leaves by `out`."""
        for own in st.all_bodies(body):
            if own and isinstance(own[-1], st.Exit) and own[-1].label is _FAIL:
                marks = [st.Store(flag, ops.const(1, I32)) for flag in (self.code.failed, *flags)]
                own[-1:] = [*marks, st.Exit(out)]
        return body

    def _barrier(self) -> None:
        last = self.b.bodies[-1][-1:]
        if not (last and getattr(last[0], "callee", None) == BARRIER):
            self.b.run(BARRIER)

    @contextmanager
    def _between_barriers(self) -> Iterator[None]:
        self._barrier()
        yield
        self._barrier()

    def _in_group(self, body: st.Body) -> None:
        """Every item takes the same path here, so each meets every barrier."""
        b = self.b
        for statement in body:
            if isinstance(statement, st.For) and statement in self.grid.shared_loops:
                self._share(statement)
            elif isinstance(statement, st.Exit):
                b.bodies[-1] += self._in_item([statement], self.end)
            elif isinstance(statement, st.Load) and statement.address is self.code.failed:
                statement.address = self._shared(I32.size)  # so that the items agree on it
                with self._between_barriers(), b.when(self.code.item.eq(0)):
                    b.store(statement.address, b.load(I32, self.code.failed))
                b.emit(statement)
            elif isinstance(statement, st.Store) or _only_stores(statement):
                with self._between_barriers(), b.when(self.code.item.eq(0)):
                    b.emit(statement)
            else:
                if isinstance(statement, st.Stack):
                    self.code.shared.add(statement.result)
                for inner in statement.bodies:
                    with b.nested() as written:
                        self._in_group(inner)
                    inner[:] = written
                b.emit(statement)

    def _share(self, loop: st.For) -> None:
        b, code, size = self.b, self.code, self.code.group_size
        flags = [self.has_failed] if self.has_failed is not None and _escapes(loop) else []
        before = [b.get(own.variable) for own in loop.reductions]
        for own in loop.reductions:
            b.set(own.variable, own.identity)
        turns = ops.ceiling_quotient(ops.maximum(trips(loop) - code.item, 0), size)
        with self._between_barriers(), b.block() as done, b.count(0, turns) as turn:
            self._bind(loop.index, loop.start + code.item + turn * size)
            b.bodies[-1] += self._in_item(loop.body, done, *flags)
        for flag in flags:
            b.exit_if(b.load(I32, flag).ne(0), self.end)
        if loop.reductions:
            for own, first, total in zip(loop.reductions, before, self._reduce(loop), strict=True):
                b.set(own.variable, own.combine(first, total))

    def _reduce(self, loop: st.For) -> list[Expr]:
        """A tree of a fixed shape, so a sum has the same bits in every run."""
        b, item, size = self.b, self.code.item, self.code.group_size
        scratch = {own: self._shared(size * own.variable.type.size) for own in loop.reductions}

        def get(own: st.Reduction, at: Expr) -> Expr:
            kind = own.variable.type
            address = ops.offset(scratch[own], at * kind.size)
            return ops.convert(b.load(U8 if kind is BOOL else kind, address), kind)

        def put(own: st.Reduction, value: Expr) -> None:
            address = ops.offset(scratch[own], item * value.type.size)
            b.store(address, ops.convert(value, U8) if value.type is BOOL else value)

        for own in scratch:
            put(own, b.get(own.variable))
        with b.count(0, size.bit_length() - 1) as level:
            half = ops.const(size // 2) >> level
            b.run(BARRIER)
            with b.when(item < half):
                for own in scratch:
                    put(own, own.combine(get(own, item), get(own, item + half)))
        b.run(BARRIER)
        return [get(own, ops.ZERO) for own in scratch]


def _only_stores(statement: st.Statement) -> bool:
    """Whether it is a short loop whose one effect is on memory, so that one item can run it."""
    if not isinstance(statement, st.For) or _escapes(statement):
        return False
    return not _carries(statement) and not any(_loops_to_share(statement.body))


def _check_scratch(code: ItemCode) -> None:
    stacks = [s for s in st.walk(code.body) if isinstance(s, st.Stack)]
    shared = sum(s.size for s in stacks if s.result in code.shared)
    if shared > MAX_SHARED_BYTES or sum(s.size for s in stacks) - shared > MAX_PRIVATE_BYTES:
        raise MissedOptimization("an iteration needs too much scratch memory")
