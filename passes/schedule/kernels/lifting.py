"""Lifts statements of the loop IR to a kernel, with the test under which it does the same."""

from __future__ import annotations

import itertools
import string
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from anfjit.ir.kernels import Kernel
from anfjit.ir.kernels.kernel import buffers_in, element_of, elements_in, loops_in
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.buffers import Buffer
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Substitution, leaves, postorder, temporary
from anfjit.ir.loops.opcodes import Op
from anfjit.ir.loops.types import BOOL, PTR, REF
from anfjit.passes.schedule.checks import conjuncts, hoist_checks
from anfjit.passes.schedule.copying import Copier, is_check, walk_usual
from anfjit.passes.schedule.dependence import MissedOptimization, allocates
from anfjit.passes.schedule.kernels.split_tiling import once
from anfjit.passes.schedule.kernels.subscripts import Rotation, Subscripting
from anfjit.passes.schedule.prune import prune_body
from anfjit.passes.schedule.ranges import Ranges, Unbounded
from anfjit.passes.schedule.versions import check_shape

MAX_STATEMENTS = 600
_FAR = 2**50  # bounds within this leave room to shift a loop
_NEVER = 2**58  # iterations of a nest, which would take years


@dataclass
class Site:
    """How a kernel can stand in for the statements `replaced`, which are part of `home`."""

    home: st.Body
    replaced: st.Body
    fallback: st.Body  # what runs, after `before`, unless `test` holds
    before: st.Body = field(default_factory=list)
    test: Expr = ops.TRUE
    allocations: dict[Expr, tuple[st.Call, st.Body]] = field(default_factory=dict)  # and checks
    notes: st.Body = field(default_factory=list)  # that the call has had an effect
    poll: st.Body = field(default_factory=list)
    after: st.Body = field(default_factory=list)


def lift(site: Site) -> Kernel:
    """Fills in the site. Raises `MissedOptimization`."""
    return _Lifter(site).kernel()


class _Lifter:
    def __init__(self, site: Site) -> None:
        self.site, self.b = site, Builder.scratch()
        self.tests: list[Expr] = []
        [first, *others] = site.fallback
        self.is_one_nest = isinstance(first, st.For) and not others
        self.loop: st.For = first if self.is_one_nest else once(site.fallback)  # type: ignore[assignment]
        self.inside = list(walk_usual(self.loop.body))
        self.dropped: set[st.Statement] = set()
        # Lowering has seen to the overlaps within the nest of one array operation.
        loops = (s for s in [self.loop, *self.inside] if isinstance(s, st.For))
        self.is_array_operation = all(loop.independent for loop in loops)
        self.copier = Subscripting(self.dropped, by_rows=not self.loop.independent)

    def kernel(self) -> Kernel:
        if len(self.inside) > MAX_STATEMENTS or any(isinstance(s, st.Loop) for s in self.inside):
            raise MissedOptimization("it is too long, or has a `while`")
        check_shape(self.loop)
        self._set_aside()
        self._read_variables()
        if not self.is_array_operation:
            self._assume_no_overlap()
        loop = self._without_checks(self.copier.copy([self.loop])[0])  # type: ignore[arg-type]
        parts = (x for own in buffers_in(loop.body) for x in (*own.data, *own.shape, *own.strides))
        if any(map(Ranges(loop).varies, parts)):
            raise MissedOptimization("it picks its arrays as it goes")
        own = {s.variable for s in st.walk(loop.body) if isinstance(s, st.Declare)}
        prune_body(
            loop.body, {s.variable for s in st.walk(loop.body) if isinstance(s, st.Set)} - own
        )
        _open_blocks(loop.body)
        kernel = Kernel([loop] if self.is_one_nest else loop.body)
        kernel.span = next((s.span for s in kernel.body[::-1] if isinstance(s, st.For)), None)
        kernel.temporaries = {
            owner: call.arguments[0] for owner, (call, _) in self.site.allocations.items()
        }
        self._check_memory(kernel, loop)
        self._bound_loops(loop)
        self.site.test = ops.all_of(dict.fromkeys(x for t in self.tests for x in conjuncts(t)))
        if self.site.test is ops.FALSE or Ranges(loop).varies(self.site.test):
            raise MissedOptimization("its indices or arrays do not allow it")
        self.site.before += self.b.function.body
        _name_loops(kernel)
        return kernel

    def _set_aside(self) -> None:
        """Bookkeeping, and the temporaries of one iteration, which all can then share."""
        for statement in self.inside:
            if isinstance(statement, st.ColdBlock):
                self.dropped.add(statement)
                kept = self.site.poll if statement.is_poll else self.site.notes
                kept[:] = kept or [statement]
        for call, check in itertools.pairwise(self.loop.body):
            if allocates(call) and is_check(check):
                assert isinstance(call, st.Call) and call.result is not None
                if call.arguments[1] is not ops.ZERO or Ranges(self.loop).varies(call.arguments[0]):
                    raise MissedOptimization("it allocates")
                owner = self.copier.fresh(call.result)
                self.site.allocations[owner] = call, [check]
                self.dropped.update((call, check))

    def _read_variables(self) -> None:
        """Those that the kernel does not set are read ahead of it, as are those that it swaps."""
        statements = list(walk_usual(self.loop.body))
        sets = Counter(s.variable for s in st.walk(self.loop.body) if isinstance(s, st.Set))
        own = {s.variable for s in statements if isinstance(s, st.Declare)}
        gets = [s for s in statements if isinstance(s, st.Get) and s.variable not in own]
        starts = {v: self.b.get(v) for v in dict.fromkeys(get.variable for get in gets)}
        cycles = _cycles(self.loop, {v for v in starts if sets[v] == 1})
        turns = self.loop.index - self.loop.start
        for get in gets:
            if not sets[get.variable] or get.variable in cycles:
                members = tuple(starts[v] for v in cycles.get(get.variable, [get.variable]))
                self.copier.expr.done[get.result] = self._in_turn(members, turns, get.result)
                self.dropped.add(get)
        after, trips = Builder.scratch(), ops.maximum(self.loop.stop - self.loop.start, 0)
        for variable, cycle in cycles.items():
            turn = ops.remainder(trips, ops.const(len(cycle)))
            after.set(variable, ops.pick(turn, [starts[v] for v in cycle]))
        self.site.after = after.function.body
        self.dropped.update(s for s in statements if isinstance(s, st.Set) and s.variable in cycles)

    def _in_turn(self, members: tuple[Expr, ...], turns: Expr, old: Expr) -> Expr:
        """The variables keep their arrays alive meanwhile. Numbers that are in use must agree."""
        if len(members) == 1:
            return members[0]
        if old.type is REF:
            return ops.NO_REF
        if old.type is not PTR:
            used = (x for s in self.inside if not isinstance(s, st.Set) for x in s.operands)
            kept = (s.value for s in self.inside if isinstance(s, st.Set) and s.value is not old)
            if old in leaves([*used, *kept]):
                if old.type.kind == "f":
                    raise MissedOptimization("it swaps numbers")
                self.tests += [x.eq(y) for x, y in itertools.pairwise(members)]
            return min(members, key=lambda member: member.serial)
        first = members.index(min(members, key=lambda member: member.serial))
        turn = ops.remainder(turns + (len(members) - first), ops.const(len(members)))
        pointer = temporary(PTR, 1)
        self.copier.rotations[pointer] = Rotation(members[first:] + members[:first], turn)
        return pointer

    def _assume_no_overlap(self) -> None:
        """The kernel's own test will cover those of its assignments."""
        self.assumed: list[tuple[Expr, Expr]] = []
        known = Substitution(self.copier.expr.done)  # the copier's would keep the old indices
        for expr in postorder(x for statement in self.inside for x in statement.operands):
            if expr.op is Op.OVERLAPS:
                a, b = (_base(known(x)) for x in expr.args[::2])
                if a is not b:
                    self.copier.expr.done[expr] = ops.FALSE
                    self.assumed.append((a, b))

    def _without_checks(self, loop: st.For) -> st.For:
        """Those on floats may stay. No extent is taken to be broadcast."""
        hoisted, valid = hoist_checks(loop)
        self.tests.append(valid)
        copier, ranges = Copier(hoisted), Ranges(loop)
        for expr in postorder(x for element in elements_in(loop.body) for x in element.args):
            if expr.op is Op.CONVERT and expr.args[0].type is BOOL and not ranges.varies(expr):
                if not self.is_array_operation and _is_extent_test(expr.args[0]):
                    self.tests.append(expr.args[0])
                    copier.expr.done[expr] = ops.ONE
        if hoisted or copier.expr.done:
            loop = copier.copy([loop])[0]  # type: ignore[assignment]
        for check in filter(is_check, walk_usual(loop.body)):
            if any(leaf.type.kind != "f" for leaf in leaves(check.operands)):
                raise MissedOptimization("it checks an index that depends on data")
        return loop

    def _check_memory(self, kernel: Kernel, loop: st.For) -> None:
        statements = list(st.walk(loop.body))
        accesses = [s for s in walk_usual(loop.body) if isinstance(s, st.Load | st.Store)]
        scopes: defaultdict[Buffer, set[int]] = defaultdict(set)
        for access in accesses:
            if (element := element_of(access)) is not None:
                scopes[element.value].add(access.alias_scope)
        written = buffers_in(loop.body, st.Store)
        stored = set().union(*(scopes[buffer] for buffer in written))
        stack = {s.result for s in statements if isinstance(s, st.Stack)}
        for access in accesses:
            is_plain = element_of(access) is not None or _base(access.address) in stack
            is_apart = access.alias_scope and stored.isdisjoint((0, access.alias_scope))
            if not is_plain and (isinstance(access, st.Store) or not is_apart):
                raise MissedOptimization("it reaches memory by other ways than subscripts")
        outside = {*self.copier.rotations, *kernel.temporaries}
        for statement in statements:
            kinds = [
                x.type
                for x in (statement.defines, getattr(statement, "variable", None))
                if x is not None
            ]
            exposed = leaves(x for x in statement.operands if x.op is not Op.ELEMENT)
            if isinstance(statement, st.Call) or REF in kinds or not outside.isdisjoint(exposed):
                raise MissedOptimization("it calls a routine, or keeps an array")
        if not self.is_array_operation:
            self._separate(scopes, written, set(kernel.temporaries))

    def _separate(
        self, scopes: dict[Buffer, set[int]], written: list[Buffer], fresh: set[Expr]
    ) -> None:
        covered: set[frozenset[Expr]] = set()
        for buffer in written:
            self.tests.append(buffer.has_distinct_elements())
            pairs = itertools.combinations(buffer.byte_ranges(), 2)
            self.tests += [~ops.overlaps(*first, *second) for first, second in pairs]
            for other in scopes:
                if other in written[: written.index(buffer) + 1]:
                    continue
                for a, b in itertools.product(buffer.byte_ranges(), other.byte_ranges()):
                    bases = frozenset((_base(a[0]), _base(b[0])))
                    own, theirs = scopes[buffer], scopes[other]
                    is_apart = 0 not in own | theirs and own.isdisjoint(theirs)
                    if len(bases) == 1 or not (is_apart or bases & fresh):
                        self.tests.append(~ops.overlaps(*a, *b))
                    covered.add(bases)
            covered.update(map(frozenset, itertools.combinations(map(_base, buffer.data), 2)))
        for pair in self.assumed:
            sides = (
                self.copier.rotations[x].members if x in self.copier.rotations else [x]
                for x in pair
            )
            if not all(
                a is b or frozenset((a, b)) in covered for a, b in itertools.product(*sides)
            ):
                raise MissedOptimization("it asks whether arrays overlap")

    def _bound_loops(self, loop: st.For) -> None:
        if loop.start.lo >= -_FAR and loop.start.hi <= _FAR:
            loop.stop = ops.maximum(ops.minimum(loop.stop, _NEVER), -_FAR)
        ranges = Ranges(loop)
        for inner in st.walk([loop]):
            for end in (inner.start, inner.stop) if isinstance(inner, st.For) else ():
                try:
                    if end.lo < -_FAR:
                        self.tests.append(ranges.at_most(ops.const(-_FAR), end))
                    if end.hi > _NEVER:
                        self.tests.append(ranges.at_most(end, ops.const(_FAR)))
                except Unbounded:
                    raise MissedOptimization("the range of a loop depends on data") from None


def _base(address: Expr) -> Expr:
    return ops.base_and_offset(address)[0]


def _is_extent_test(test: Expr) -> bool:
    """As `extent != 1`."""
    return test.op is Op.NOT and test.args[0].op is Op.EQ and ops.ONE in test.args[0].args


def _cycles(loop: st.For, candidates: set[st.Variable]) -> dict[st.Variable, list[st.Variable]]:
    """The variables that each iteration only passes round, each with those whose first values it
    holds in turn."""
    read: dict[Expr, st.Variable] = {}
    source: dict[st.Variable, st.Variable] = {}
    for statement in loop.body:
        if isinstance(statement, st.Get) and statement.variable not in source:
            read[statement.result] = statement.variable
        elif isinstance(statement, st.Set) and statement.variable in candidates:
            value = statement.value
            if (origin := read.get(value.args[0] if value.op is Op.ANCHOR else value)) is not None:
                source[statement.variable] = origin
    others = {
        s.variable for s in st.walk(loop.body) if isinstance(s, st.Get) and s.result not in read
    }
    found = {}
    for variable in source:
        cycle = [variable]
        while (following := source.get(cycle[-1])) is not None and following not in cycle:
            cycle.append(following)
        if following is variable and others.isdisjoint(cycle):
            found[variable] = cycle
    return found


def _open_blocks(body: st.Body) -> None:
    """Those that nothing leaves."""
    left = {s.label for s in st.walk(body) if isinstance(s, st.Exit)}
    for own in reversed(st.all_bodies(body)):
        parts = (s.body if isinstance(s, st.Block) and s.label not in left else [s] for s in own)
        own[:] = itertools.chain.from_iterable(list(parts))


def _name_loops(kernel: Kernel) -> None:
    letters = "ijklmn" + string.ascii_lowercase[15:21]
    names = (f"{letter}{'_' * turn}" for turn in itertools.count() for letter in letters)
    for loop in loops_in(kernel.body):
        loop.name = next(names)
