"""Reads from a compiled function's graph and loops what became of each line of its source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from anfjit.ir import prim
from anfjit.ir.abi.devices import Content
from anfjit.ir.abi.layout import ALGEBRA
from anfjit.ir.errors import CompileError
from anfjit.ir.graph import CNode, Node, all_nodes
from anfjit.ir.loops import statements as st
from anfjit.ir.placement import Placement, Sweep
from anfjit.ir.source import Span
from anfjit.passes.fusion.demands import has_no_loop, is_fused
from anfjit.passes.lower.boundary import costs
from anfjit.passes.schedule.copying import is_check
from anfjit.passes.schedule.dependence import allocates
from anfjit.pipeline.inspect.explanation import Explanation, Note, quoted
from anfjit.pipeline.resource import Resource

_SMALL: dict[object, str] = {Placement.REGISTERS: "in registers", Placement.STACK: "on the stack"}
_SPLIT = "it is large, so only its loops and routines get all of LLVM's optimisations"


def explain(resource: Resource) -> Explanation:
    title = f"{resource.name}({resource.signature})"
    if "loops" not in resource.results:
        title += f": the back end `{resource.backend}` makes no loops"
    return Explanation(title, *survey(resource))


def survey(resource: Resource) -> tuple[list[Span], list[Note]]:
    """The places that were compiled, and the notes on them."""
    nodes, start = list(all_nodes(resource.graph)), resource.graph.span
    notes = list(_left_to_python(resource.fallbacks, nodes))
    if (module := resource.results.get("loops")) is not None:
        loops = _Survey(module)
        notes += [*_placements(nodes), *loops.calls(nodes), *loops.loops(), *_whiles(nodes)]
        notes += [*_kernels(module), *_on_device(module, start), *_shared(module)]
        if start is not None:
            notes += [Note(start, "crosses", text) for text in module.crossings]
            notes += [Note(start, "split", _SPLIT)] * module.is_split
    return [span for span in (start, *(node.span for node in nodes)) if span], notes


def _left_to_python(fallbacks: list[CompileError], nodes: list[CNode]) -> Iterator[Note]:
    """One reason for each line: the others follow from the first."""
    causes = [(error.span, error.reason) for error in fallbacks]
    causes += [(n.span, "it uses a Python object") for n in nodes if n.callee is prim.py_call]
    cost = f"; each call takes about {costs.CALL} ns more"
    notes = (Note(span, "Python", reason + cost) for span, reason in reversed(causes) if span)
    yield from {note.place: note for note in notes}.values()


def _placements(nodes: list[CNode]) -> Iterator[Note]:
    users: defaultdict[Node, list[CNode]] = defaultdict(list)
    for node in nodes:
        for operand in node.operands:
            users[operand].append(node)
    roots: dict[CNode, list[Span]] = {}  # whose loops compute or read a node that is not stored
    for node in reversed(nodes):
        if has_no_loop(node):
            readers = (user for user in users[node] if user.callee is not prim.extent)
            found = (span for user in readers for span in roots.get(user, [user.span]) if span)
            roots[node] = list(dict.fromkeys(found))
        if node.span and node.placement in _SMALL:
            yield Note(node.span, "small", _SMALL[node.placement])
        elif node.span and is_fused(node):
            for root in roots[node]:
                yield Note(node.span, "fused", _into(root, node.span))
        elif node.span and isinstance(node.placement, Sweep) and node.callee is prim.reduce:
            yield Note(node.span, "one pass", "", quoted(node.span))


def _into(root: Span, span: Span) -> str:
    if root.file != span.file:
        return f"into {root}"
    return "" if root.line == span.line else f"into line {root.line}"


def _shared(module: st.Module) -> Iterator[Note]:
    """The notes on such a line's loops stand under the line from which they were written."""
    for span, model in module.shared_places.items():
        if model is not None and (span.file, span.line) != (model.file, model.line):
            yield Note(span, "shared", f"it runs the code of {model}")


def _kernels(module: st.Module) -> Iterator[Note]:
    for kernel in module.kernels:
        if kernel.span is not None:
            steps = "; ".join(map(str, kernel.schedule)) or "in the order written"
            yield Note(kernel.span, "kernel", steps, quoted(kernel.span))


def _on_device(module: st.Module, start: Span | None) -> Iterator[Note]:
    if (device := module.device) is None:
        return
    for kernel in device.kernels:
        if kernel.span is not None:
            text = f"{kernel.signature.name}: {kernel.code.mapping}"
            yield Note(kernel.span, "device", text, quoted(kernel.span))
            if count := sum(own.content == Content.KEPT for own in kernel.signature.operands):
                text = f"{count} of its arrays must be on the device"
                yield Note(kernel.span, "transfer", text, quoted(kernel.span))
    offloaded = {kernel.span for kernel in device.kernels}
    for (span, outcome), reason in module.remarks.items():
        if outcome == "host" and span not in offloaded:
            yield Note(span, outcome, reason, quoted(span))
    yield from (Note(span, "transfer", text, quoted(span)) for span, text in device.transfers)
    if device.kernels and start is not None:
        yield Note(start, "transfer", "what it returns or has changed comes back at its end")


def _whiles(nodes: list[CNode]) -> Iterator[Note]:
    for node in nodes:
        if node.callee is prim.while_loop and node.span and _is_statement(node.span, "while"):
            yield Note(node.span, "serial", "each iteration decides whether there is another")


def _is_statement(span: Span, keyword: str) -> bool:
    return span.text.encode()[span.column :].startswith(f"{keyword} ".encode())


@dataclass(frozen=True)
class _Around:
    """What the enclosing loops do."""

    spans: tuple[Span | None, ...] = ()
    has_threads: bool = False
    has_lanes: bool = False


@dataclass
class _Nest:
    """All the loops that one piece of source became."""

    around: _Around
    loops: list[st.For] = field(default_factory=list)


class _Survey:
    """The loops and calls on the usual path. Spare versions and failures are left out."""

    def __init__(self, module: st.Module) -> None:
        self.remarks, self.device = module.remarks, module.device
        self.nests: dict[Span, _Nest] = {}
        self.found: list[tuple[st.Call, Span]] = []
        for function in module.functions:
            if not function.is_cold:
                self._visit(function.body, _Around())

    def _visit(self, body: st.Body, around: _Around) -> None:
        for statement in body:
            inside = around
            if is_check(statement) or getattr(statement, "is_fallback", False):
                continue
            if isinstance(statement, st.Call) and statement.span:
                self.found.append((statement, statement.span))
            elif isinstance(statement, st.For):
                if statement.span:
                    self.nests.setdefault(statement.span, _Nest(around)).loops.append(statement)
                inside = _Around(
                    (*around.spans, statement.span),
                    around.has_threads or statement.grain is not None,
                    around.has_lanes or statement.simd is not None,
                )
            for inner in self.device.usual_bodies(statement) if self.device else statement.bodies:
                self._visit(inner, inside)

    def calls(self, nodes: list[CNode]) -> Iterator[Note]:
        reasons = {
            n.span: n.why_stored for n in nodes if n.why_stored and n.placement not in _SMALL
        }
        stores = {node.span for node in nodes if node.callee is prim.assign}
        sizes: defaultdict[Span, list[int | None]] = defaultdict(list)
        for call, span in self.found:
            if allocates(call):
                sizes[span].append(call.arguments[0].constant)
            elif _is_blas(call):
                yield Note(span, "BLAS", "", quoted(span))
        for span, own in sizes.items():
            amount = "" if None in own else _bytes(sum(filter(None, own)))
            overlap = "a copy, if the two sides of the assignment overlap" * (span in stores)
            text = ": ".join(filter(None, (amount, reasons.get(span, overlap))))
            yield Note(span, "allocates", text, quoted(span))

    def loops(self) -> Iterator[Note]:
        with_lanes = {
            span
            for nest in self.nests.values()
            if any(loop.simd is not None for loop in nest.loops)
            for span in nest.around.spans
        }
        with_lanes |= {span for call, span in self.found if _is_blas(call)}
        for span, nest in self.nests.items():
            for outcome, reason in self._outcomes(span, nest, span in with_lanes):
                yield Note(span, outcome, reason, quoted(span))

    def _outcomes(self, span: Span, nest: _Nest, holds_lanes: bool) -> Iterator[tuple[str, str]]:
        threaded = [loop for loop in nest.loops if loop.grain is not None]
        is_vectorised = any(loop.simd is not None for loop in nest.loops)
        if threaded:
            is_sure = any(
                loop.grain is not None and loop.grain.constant and (loop.stop - loop.start).constant
                for loop in threaded
            )
            yield "threaded", "" if is_sure else "if there is enough work"
        if is_vectorised:
            yield "vectorised", ""
        wanted = {
            "one thread": not (threaded or nest.around.has_threads),
            "scalar": not (is_vectorised or holds_lanes or nest.around.has_lanes),
            "serial": not (threaded and _is_statement(span, "for")),
        }
        for outcome, is_wanted in wanted.items():
            if is_wanted and (span, outcome) in self.remarks:
                yield outcome, self.remarks[span, outcome]
        is_unexplained = not any((span, outcome) in self.remarks for outcome in wanted)
        if is_unexplained and wanted["one thread"] and wanted["scalar"]:
            is_user_loop = any(loop.is_user_loop for loop in nest.loops)
            reason = (
                "a second version would not pay" if is_user_loop else "its steps keep their order"
            )
            yield "serial", "" if any(loop.independent for loop in nest.loops) else reason


def _is_blas(call: st.Call) -> bool:
    return isinstance(call.callee, str) and call.callee.startswith(ALGEBRA)


def _bytes(count: int) -> str:
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} bytes"
