"""Writes out each launch as a request, and asks for an array back before the host touches it.

The runtime knows where each array's present bytes are, so a request that finds them in place moves
nothing. A loop with no launch in it asks once, ahead of itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from anfjit.ir.abi.devices import Answer, Content, Operand, Request, Signature
from anfjit.ir.kernels.device import DeviceKernel
from anfjit.ir.loops import ops
from anfjit.ir.loops import statements as st
from anfjit.ir.loops.builder import Builder
from anfjit.ir.loops.lanes import access
from anfjit.ir.loops.node import Expr, leaves
from anfjit.ir.loops.types import I64
from anfjit.passes.lower.context import POLL_SCOPE
from anfjit.passes.schedule.dependence import allocates
from anfjit.passes.schedule.device.accesses import EVERYTHING, Accesses, Needs, stretches
from anfjit.passes.schedule.device.launches import Launch

MAX_SINGLE_ELEMENTS = 4  # of one array between two launches; for more, all of it comes back


@dataclass
class _Known:
    """At one point of the host's code."""

    on_host: Needs = field(default_factory=dict)  # since the last launch, and if for writing
    untouched: dict[Expr, Content] = field(default_factory=dict)  # since they were allocated
    elements: Counter[Expr] = field(default_factory=Counter)

    def copy(self) -> _Known:
        return _Known(dict(self.on_host), dict(self.untouched), Counter(self.elements))

    def has(self, owner: Expr, writes: bool) -> bool:
        found = (self.on_host[x] for x in (owner, EVERYTHING) if x in self.on_host)
        return any(own >= writes for own in found)

    def touch(self, values: Sequence[Expr]) -> None:
        for leaf in leaves(values) if self.untouched else ():
            self.untouched.pop(leaf, None)


class Coherence:
    def __init__(
        self, module: st.Module, accesses: Accesses, launching: Container[st.Function]
    ) -> None:
        """The functions in `launching` may leave an array on the device."""
        assert module.device is not None and accesses.function.record is not None
        self.device, self.accesses, self.launching = module.device, accesses, launching
        self.function, self.record = accesses.function, accesses.function.record
        self.is_entry, self.b = self.function is module.functions[0], Builder.scratch()
        self.state = ops.offset(self.record, self.device.state)
        self.is_usual = True  # of the code that is being written
        operands = (s.closure.arrays for s in st.walk(self.function.body) if isinstance(s, Launch))
        self.shared = set(accesses.owners.of_all(x for own in operands for x in own))

    def run(self) -> None:
        known = _Known({EVERYTHING: True} if self.is_entry else {})
        self._body(self.function.body, known, None)

    def _body(self, body: st.Body, known: _Known, handler: st.Label | None) -> None:
        with self.b.nested() as written:
            for stretch in stretches(body):
                self.b.span = getattr(stretch[0], "span", None) or stretch[0].origin
                if len(stretch) == 1:
                    self._statement(stretch[0], known, handler)
                else:
                    whole = st.Block(st.Label(), stretch)
                    self._on_host(whole, self._missing(whole, known), known, handler)
                    written[-1:] = stretch
        body[:] = written

    def _launches(self, statement: st.Statement) -> bool:
        return any(
            isinstance(s, Launch) or (isinstance(s, st.Call) and self._call_launches(s))
            for s in st.walk([statement])
        )

    def _call_launches(self, call: st.Call) -> bool:
        return call.callee in self.launching or self._requests(call, Request.BEGIN)

    def _requests(self, statement: st.Statement, request: Request) -> bool:
        return any(
            isinstance(s, st.Call)
            and s.callee is self.device.request
            and s.arguments[1].constant == request
            for s in (statement, *getattr(statement, "then", ()))
        )

    def _statement(self, statement: st.Statement, known: _Known, handler: st.Label | None) -> None:
        launches = self._launches(statement)
        if isinstance(statement, Launch):
            assert handler is not None
            self._launch(statement, known, handler)
        elif statement.bodies and (launches or not isinstance(statement, st.For | st.Loop)):
            self._nested(statement, known, handler)
        else:
            self._on_host(
                statement, {} if launches else self._missing(statement, known), known, handler
            )
        if launches:
            known.on_host, known.elements = {}, Counter()
        elif self._requests(statement, Request.FINISH):
            known.on_host = {EVERYTHING: True}

    def _nested(self, statement: st.Statement, known: _Known, handler: st.Label | None) -> None:
        if isinstance(statement, st.For | st.Loop):
            known.on_host = {}
            for inner in st.walk(statement.body):
                known.touch(
                    list(inner.closure.arrays) if isinstance(inner, Launch) else inner.operands
                )
        if isinstance(statement, st.Block) and statement.catches:
            handler = statement.label
        ends, usual, was_usual = [], self.device.usual_bodies(statement), self.is_usual
        for body in statement.bodies:
            self.is_usual = was_usual and any(body is own for own in usual)
            ends.append(known.copy())
            self._body(body, ends[-1], handler)
        self.is_usual = was_usual
        known.untouched = {
            owner: content
            for owner, content in known.untouched.items()
            if all(owner in end.untouched for end in ends)
        }
        self.b.emit(statement)

    def _missing(self, statement: st.Statement, known: _Known) -> Needs:
        stacks = self.accesses.owners.stack_sizes
        return {
            owner: writes
            for owner, writes in self.accesses.needs(statement).items()
            if not known.has(owner, writes)
            if (owner in self.shared if owner in stacks else owner not in known.untouched)
        }

    def _on_host(
        self, statement: st.Statement, needs: Needs, known: _Known, handler: st.Label | None
    ) -> None:
        b, element = self.b, access(statement)
        known.elements.update(needs.keys())
        is_single = element is not None and EVERYTHING not in needs
        if not needs or handler is None:
            b.emit(statement)
        elif element and is_single and all(known.elements[x] <= MAX_SINGLE_ELEMENTS for x in needs):
            is_store = isinstance(statement, st.Store)
            b.bodies[-1] += [statement] * is_store
            words = [element[0], ops.const(element[1])]
            self._ask_if_engaged(Request.SEND if is_store else Request.FETCH, words, handler)
            b.bodies[-1] += [statement] * (not is_store)
            self._note("one element goes to the device" if is_store else "one element comes back")
        else:
            words = [ops.const(len(needs))]
            for owner, writes in needs.items():
                words += [*self.accesses.owners.words(owner), ops.const(writes)]
            self._ask_if_engaged(Request.SYNC, words, handler)
            known.on_host |= needs
            b.emit(statement)
            self._note("every array comes back" if EVERYTHING in needs else "its arrays come back")
        known.touch([x for own in st.walk([statement]) for x in own.operands])
        if isinstance(statement, st.Stack):
            known.untouched[statement.result] = Content.UNDEFINED
        elif (
            isinstance(statement, st.Call) and allocates(statement) and statement.result is not None
        ):
            is_zeroed = statement.arguments[1] is not ops.ZERO
            known.untouched[statement.result] = Content.ZEROS if is_zeroed else Content.UNDEFINED

    def _note(self, transfer: str) -> None:
        if self.b.span is not None and self.is_usual:
            self.device.transfers.append((self.b.span, transfer))

    def _ask(self, request: Request, words: list[Expr], handler: st.Label) -> Expr:
        status = self.b.call(I64, self.device.request, self.record, request, self.b.words(words))
        self.b.exit_if(status < 0, handler, rare=True)
        return status

    def _ask_if_engaged(self, request: Request, words: list[Expr], handler: st.Label) -> None:
        with self.b.when(self._is_engaged()):
            self._ask(request, words, handler)

    def _is_engaged(self) -> Expr:
        state = self.b.load(I64, self.state, POLL_SCOPE)
        return state > Answer.AT_HOME

    def _launch(self, launch: Launch, known: _Known, handler: st.Label) -> None:
        b, closure, owners = self.b, launch.closure, self.accesses.owners
        operands = []
        for pointer in closure.arrays:
            contents = {known.untouched.get(x, Content.KEPT) for x in owners.of(pointer)}
            content = contents.pop() if len(contents) == 1 else Content.KEPT
            writes, is_claimed = pointer in closure.written, pointer in closure.claims
            operands.append(Operand(writes, closure.alignments[pointer], int(content), is_claimed))
        known.touch(list(closure.arrays))
        number = len(self.device.kernels)
        signature = Signature(
            f"kernel_{number}",
            launch.code.group_size,
            tuple(operands),
            len(closure.values),
            closure.may_fail,
            outlives_stack=not self.is_entry,
            is_product=bool(launch.matrices),
        )
        buffers, offsets = ([pair[at] for pair in closure.arrays.values()] for at in (0, 1))
        buffers += [closure.claims[own] for own in closure.arrays if own in closure.claims]
        words = [*offsets, *closure.values.values()]
        self.device.kernels.append(DeviceKernel(launch.code, buffers, words, signature, b.span))

        words = [ops.const(number), ops.convert(launch.is_wanted, I64), launch.code.groups]
        words += [x for own in closure.arrays for x in (ops.offset(own, 0), *owners.words(own))]
        has_run = b.variable_of(ops.FALSE)
        with b.when(launch.is_possible & (launch.is_wanted | self._is_engaged())):
            b.store(self.state, ops.const(Answer.DECLINED), POLL_SCOPE)  # in case it raises
            answer = self._ask(Request.LAUNCH, [*words, *closure.values, *launch.matrices], handler)
            b.store(self.state, answer, POLL_SCOPE)
            b.set(has_run, answer.eq(Answer.DONE))
        b.emit(st.Get(launch.result, has_run))
