"""Gives the outermost independent loop that the user wrote to the thread pool.

The loop is cut into chunks. Each has a record of its own for a failure, and the earliest chunk that
fails decides the exception. Later chunks may have run by then, so a loop that can fail is threaded
only if nothing sees its stores after an exception. Sums go through a buffer of terms, in order;
those that `fastmath` has relaxed need only one term for each chunk.
"""

from __future__ import annotations

from collections.abc import Sequence

from anfjit.ir.abi import layout
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.node import Expr, Substitution
from anfjit.ir.loops.types import I64, PTR
from anfjit.passes.lower import context
from anfjit.passes.schedule import cancellation, vectorize_nests
from anfjit.passes.schedule.accumulators import accumulators, add_terms, leaving_term
from anfjit.passes.schedule.copying import is_check, read_ahead, walk_usual
from anfjit.passes.schedule.dependence import MissedOptimization, shared_accesses
from anfjit.passes.schedule.parallelize import LIGHT, grain_of, work_of

STRIP = 1 << 13  # terms that a loop with sums works through at a time
TERM_WORK = 8  # what it takes to pass a term through memory, and to add it on one thread
WHOLE_VECTORS = 16
CHUNKS_BITS = 8  # more chunks than about two to this power would only add overhead
_MAX_CHUNKS = 2 << CHUNKS_BITS
_FAILURE_WORDS = range(context.SITE, context.EXCEPTION, 8)


def thread_loops(module: st.Module) -> None:
    for function in list(module.functions):
        _visit(module, function, function.body, is_repeated=function is not module.functions[0])


def _visit(module: st.Module, function: st.Function, body: st.Body, is_repeated: bool) -> None:
    for position, statement in enumerate(body):
        if is_check(statement) or getattr(statement, "is_fallback", False):
            continue
        if isinstance(statement, st.For) and (statement.is_dependence_free or statement.is_prange):
            try:
                body[position] = _ParallelRegion(module, function, statement, is_repeated).write()
                continue
            except MissedOptimization as obstacle:
                module.remark(statement.span, "one thread", str(obstacle))
        for inner in () if getattr(statement, "grain", None) is not None else statement.bodies:
            _visit(module, function, inner, is_repeated or isinstance(statement, st.For | st.Loop))


class _ParallelRegion:
    def __init__(
        self, module: st.Module, function: st.Function, loop: st.For, is_repeated: bool
    ) -> None:
        assert function.record is not None
        self.module, self.record, self.loop, self.b = (
            module,
            function.record,
            loop,
            Builder.scratch(),
        )
        self.sums, self.grain = accumulators(loop), grain_of(loop)
        inside = list(walk_usual(loop.body))
        iterations, is_flat = (
            loop.stop - loop.start,
            not any(isinstance(s, st.For | st.Loop) for s in inside),
        )
        self.has_terms = bool(self.sums) and (
            any(total.keeps_order for total in self.sums)
            or not any(total.relaxed for total in self.sums)
        )
        least = LIGHT + TERM_WORK * len(self.sums) * self.has_terms
        is_light = is_flat and (work_of(loop).constant or least) < least
        if (iterations <= self.grain) is ops.TRUE or (
            is_light and (self.has_terms or (is_repeated and not iterations.is_const))
        ):
            raise MissedOptimization("it has too little work")
        if iterations.hi < 4 and not is_flat and not loop.is_prange:
            raise MissedOptimization("it has too few iterations")
        self.handler = self._handler([s for s in inside if is_check(s)])
        polls = (x for s in inside if isinstance(s, st.ColdBlock) for x in st.walk(s.body))
        self.poll_exit = next((s.label for s in polls if isinstance(s, st.Exit)), None)
        self.multiple = (
            WHOLE_VECTORS if any(p.loop is loop for p in vectorize_nests.choose([loop])) else 1
        )

    def _handler(self, checks: list[st.Statement]) -> st.Label | None:
        inside = list(st.walk(checks))
        own = {s.label for s in st.walk(self.loop.body) if isinstance(s, st.Block)}
        labels = {s.label for s in inside if isinstance(s, st.Exit)} - own
        if any(isinstance(s, st.Call) for s in inside) or len(labels) > 1:
            raise MissedOptimization("it may raise an exception that Python has to build")
        written = {
            item.alias_scope for item in shared_accesses(self.loop, self.record) if item.writes
        }
        is_hidden = self.loop.is_prange or written <= self.module.private_scopes
        if labels and (self.module.has_handlers or not is_hidden):
            raise MissedOptimization("it may raise, and what it had stored by then would show")
        return next(iter(labels), None)

    def write(self) -> st.Statement:
        b, loop = self.b, self.loop
        with b.block(), b.when(loop.start < loop.stop):
            for body in st.all_bodies(loop.body):
                effects = [s for s in body if isinstance(s, st.ColdBlock) and not s.is_poll]
                b.bodies[-1] += effects
                body[:] = [s for s in body if s not in effects]
            b.bodies[-1] += read_ahead(loop)
            if self.has_terms:
                self._in_strips(loop.start, loop.stop)
            else:
                self._in_chunks(loop.start, loop.stop)
        return b.function.body[0]

    def _in_strips(self, start: Expr, stop: Expr) -> None:
        b, loop = self.b, self.loop
        buffers = [b.stack(STRIP * total.variable.type.size) for total in self.sums]
        with b.count(0, ops.quotient(stop - start - 1, ops.const(STRIP)) + 1) as strip:
            first = start + strip * STRIP
            last = first + ops.minimum(stop - first, STRIP)
            for total, buffer in zip(self.sums, buffers, strict=True):
                loop.body = leaving_term(loop.body, total, buffer, loop.index - first)
            self._launch(first, last)
            add_terms(self.b, self.sums, buffers, last - first)

    def _in_chunks(self, start: Expr, stop: Expr) -> None:
        buffers = [self.b.stack(_MAX_CHUNKS * total.variable.type.size) for total in self.sums]
        count = self._launch(start, stop, buffers)
        if buffers:
            add_terms(self.b, self.sums, buffers, count)

    def _launch(self, start: Expr, stop: Expr, buffers: Sequence[Expr] = ()) -> Expr:
        """Returns the number of chunks. Each leaves its term of each sum in the `buffers`."""
        b, loop = self.b, self.loop
        grain = ops.maximum(self.grain, (stop - start) >> CHUNKS_BITS)
        grain = (grain + (self.multiple - 1)) & -self.multiple
        is_watched = self.handler is not None or self.poll_exit is not None
        region = cancellation.start_region(b, self.record) if is_watched else ops.NULL
        count = ops.quotient(stop - start - 1, ops.maximum(grain, 1)) + 1
        with b.count(0, count, independent=True) as chunk:
            loop.start = start + chunk * grain
            loop.stop = loop.start + ops.minimum(stop - loop.start, grain)
            with b.nested() as body:
                self._watched(region, chunk, count) if is_watched else b.emit(loop)
            for total, buffer in zip(self.sums, buffers):
                body = leaving_term(body, total, buffer, chunk)
            b.bodies[-1] += body
        chunks = b.bodies[-1][-1]
        assert isinstance(chunks, st.For)
        chunks.grain, chunks.span = ops.ONE, loop.span
        if self.poll_exit is not None:
            chunks.while_waiting, chunks.watched = cancellation.watcher(self.module), region
            b.exit_if(
                b.load(I64, ops.offset(region, layout.REGION_STOPPED)).ne(0),
                self.poll_exit,
                rare=True,
            )
        if self.handler is not None:
            with b.when(b.load(I64, ops.offset(region, layout.REGION_FAILED)) < count, rare=True):
                for position, word in enumerate(_FAILURE_WORDS):
                    reported = b.load(I64, ops.offset(region, layout.REGION_REPORT + 8 * position))
                    b.store(ops.offset(self.record, word), reported)
                b.exit(self.handler)
        return count

    def _watched(self, region: Expr, chunk: Expr, count: Expr) -> None:
        b, loop = self.b, self.loop
        own = b.stack(context.CAPTURES)
        b.store(
            ops.offset(own, context.OBJECTS), b.load(PTR, ops.offset(self.record, context.OBJECTS))
        )
        b.store(ops.offset(own, context.NO_MEMORY), ops.ZERO)
        with b.block() as done:
            b.exit_if(cancellation.is_overtaken(b, region, chunk), done, rare=True)
            with b.block() as failed:
                for body in st.all_bodies(loop.body):
                    for statement in body:
                        if isinstance(statement, st.ColdBlock):
                            statement.body = cancellation.poll(
                                b, self.module, region, chunk, count > 1, done
                            )
                change = Substitution({self.record: own})
                for statement in st.walk(loop.body):
                    if isinstance(statement, st.Load | st.Store):
                        statement.address = change(statement.address)
                    elif isinstance(statement, st.Exit) and statement.label is self.handler:
                        statement.label = failed
                b.emit(loop)
                b.exit(done)
            if self.handler is not None:
                b.call(I64, "anfjit_report", region, chunk, ops.offset(own, context.SITE))
