"""Puts a launch in the place of each outermost nest that a device can run.

The nest's own loops stay behind the launch. They run if the device declines: there is little work
and its arrays are on the host, or a check has failed, which the host then meets in the right order.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import mul

from anfjit.ir.abi import layout
from anfjit.ir.kernels.device import MAX_GROUPS, ItemCode
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, temporary
from anfjit.ir.loops.types import BOOL, F64, REF
from anfjit.passes.lower.device import PRODUCT, Product
from anfjit.passes.schedule.accumulators import accumulators, add_terms, leaving_term
from anfjit.passes.schedule.copying import Copier, read_ahead, walk_usual
from anfjit.passes.schedule.dependence import MissedOptimization
from anfjit.passes.schedule.device import claims, mapping, products
from anfjit.passes.schedule.device.accesses import stretches
from anfjit.passes.schedule.device.closure import Closure, check_statements
from anfjit.passes.schedule.device.memory import Owners
from anfjit.passes.schedule.parallelize import work_of

MIN_WORK = 100_000  # operations that take the host about as long as a launch does
MIN_POINTS = 17  # of a grid. The host keeps smaller arrays in its registers


@dataclass(eq=False)
class Launch(st.Statement):
    """It sets `result` to whether the kernel has run. `Coherence` writes it out as a request."""

    result: Expr
    code: ItemCode
    closure: Closure
    is_possible: Expr
    is_wanted: Expr
    matrices: list[Expr]  # the words that describe a plain product


def leave_products_to_the_host(body: st.Body) -> None:
    """Those that have got no launch, as on a path that is rarely taken."""
    for own in st.all_bodies(body):
        for position, call in reversed(list(enumerate(own))):
            if isinstance(call, st.Call) and call.callee == PRODUCT and call.result is not None:
                b = Builder.scratch()
                b.emit(st.Get(call.result, b.variable_of(ops.FALSE)))
                own[position : position + 1] = b.function.body


class Launches:
    def __init__(self, module: st.Module, function: st.Function) -> None:
        self.module, self.owners, self.b = module, Owners(function), Builder.scratch()
        assert module.device is not None
        self.device = module.device

    def place(self, body: st.Body) -> bool:
        """Returns whether there is any."""
        placed: st.Body = []
        has_any = False
        for statement, *others in stretches(body):
            if others:
                placed += [statement, *others]
                continue
            self.b.span = getattr(statement, "span", None) or statement.origin
            try:
                with self.b.nested() as instead:
                    self._try(statement)
            except MissedOptimization as obstacle:
                self.module.remark(self.b.span, "host", str(obstacle))
                instead = []
            has_any |= bool(instead) or self._place_inside(statement)
            placed += instead or [statement]
        body[:] = placed
        return has_any

    def _place_inside(self, statement: st.Statement) -> bool:
        has_any = sum(map(self.place, self.device.usual_bodies(statement))) > 0
        if has_any and isinstance(statement, st.For):  # one thread makes the requests, in order
            statement.independent = statement.is_dependence_free = statement.is_prange = False
            statement.grain, statement.reductions = None, ()
        return has_any

    def _try(self, statement: st.Statement) -> None:
        if isinstance(statement, st.Call) and statement.callee == PRODUCT:
            self._product(statement)
        elif isinstance(statement, st.For) and not statement.reductions:
            is_free = statement.independent or statement.is_dependence_free or statement.is_prange
            if is_free or claims.scatters(statement):
                self._nest(statement, needs_claims=not is_free)

    def _product(self, call: st.Call) -> None:
        assert call.result is not None
        product = Product.of(call.arguments)
        work = reduce(mul, (ops.convert(products.count(axes), F64) for axes in product.groups))
        is_done = self._launch(products.product_code(product), work, product=product)
        self.b.emit(st.Get(call.result, self.b.variable_of(is_done)))
        self.device.outcomes.add(call.result)

    def _nest(self, loop: st.For, needs_claims: bool) -> None:
        b = self.b
        sums = [] if loop.independent else accumulators(loop)
        effects = [
            s for s in walk_usual(loop.body) if isinstance(s, st.ColdBlock) and not s.is_poll
        ]
        own: st.For = Copier().copy([loop])[0]  # type: ignore[assignment]
        count, buffers = mapping.trips(loop), []
        has_room = ops.TRUE
        if needs_claims:
            claims.add_claims(own)
            has_room = count <= claims.MAX_ITERATIONS
        for total in sums:  # each iteration leaves its term, and the host adds them in order
            owner = b.call(
                REF, "anfjit_buffer", ops.minimum(count, 2**56) * total.variable.type.size, 0
            )
            buffers.append(ops.offset(owner, layout.BUFFER_DATA))
            has_room &= owner.ne(ops.NO_REF)
            own.body = leaving_term(own.body, total, buffers[-1], own.index - own.start)
        whole: st.Body = [own]
        mapping.simplify(whole)
        if not whole:
            raise MissedOptimization("it stores nothing")
        check_statements(own.body)
        b.bodies[-1] += read_ahead(own)
        grid = mapping.Grid(own)
        is_reduction = bool(grid.shared_loops) and any(x.reductions for x in grid.shared_loops)
        if grid.points.hi < MIN_POINTS and not is_reduction:
            raise MissedOptimization("it has too few iterations")
        work = ops.convert(count, F64) * work_of(loop)
        is_done = self._launch(grid.item_code(), work, has_room)
        with b.nested() as after:
            b.bodies[-1] += Copier(forwards=False).copy(list(effects))
            if sums:
                add_terms(b, sums, buffers, count)
        b.branch(is_done, after, [loop])

    def _launch(
        self,
        code: ItemCode,
        work: Expr,
        is_possible: Expr = ops.TRUE,
        product: Product | None = None,
    ) -> Expr:
        closure = Closure(code, self.owners)
        is_possible &= closure.is_aligned & (code.groups > 0) & (code.groups <= MAX_GROUPS)
        is_done = temporary(BOOL, self.b.depth)
        matrices = [] if product is None else products.as_matrices(product, list(closure.arrays))
        self.b.emit(Launch(is_done, code, closure, is_possible, work >= MIN_WORK, matrices))
        self.device.outcomes.add(is_done)
        return is_done
