"""Parses statements.

`break`, `continue` and `return` set a status variable, and what follows them runs under a test
of it. So every region has one exit, and the code after an `if` stands once.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable

from anfjit.ir import prim
from anfjit.ir.graph import Node, ValueNode
from anfjit.ir.types.abstract import DEAD
from anfjit.passes.parse import intrinsics
from anfjit.passes.parse.expressions import (
    BINARY,
    attribute_name,
    bind,
    condition,
    expression,
    read_only,
)
from anfjit.passes.parse.frame import FALLS_THROUGH, RAISES, RESULT, STATUS, Frame, Outcomes
from anfjit.passes.parse.liveness import Live, Liveness, Outcome, is_endless
from anfjit.passes.parse.scopes import Names, assigned, own_nodes

_EXITS = (ast.Return, ast.Break, ast.Continue)


class Statements:
    def __init__(self, frame: Frame, liveness: Liveness) -> None:
        self.frame = frame
        self.liveness = liveness
        self.handled: list[Node] = []  # the exceptions of the open `except` clauses

    def block(self, body: list[ast.stmt]) -> Outcomes:
        frame, pending = self.frame, body[::-1]
        last: list[ast.stmt] = []

        def run_to_an_exit() -> Outcomes:
            found = frame.end(Outcome.NEXT)
            while pending and found == FALLS_THROUGH:
                last[:] = [pending.pop()]
                with frame.at(last[0]):
                    found = self.statement(last[0])
            return found

        outcomes = run_to_an_exit()
        while pending and Outcome.NEXT in outcomes:
            test = frame.status_is(Outcome.NEXT)
            skipped = frame.arm("exited", (outcomes - FALLS_THROUGH).copy)
            rest = frame.arm("rest", run_to_an_exit)
            outcomes = frame.rejoin(test, rest, skipped, self.liveness.after[last[0]])
        return outcomes

    def statement(self, tree: ast.stmt) -> Outcomes:
        frame = self.frame
        match tree:
            case ast.Expr(value=value):
                expression(frame, value)
            case ast.Assign(targets=[ast.Tuple(elts=places)], value=ast.Tuple(elts=items)) if (
                _pair_up(places, items)
            ):
                for place, item in zip(places, [expression(frame, x) for x in items], strict=True):
                    bind(frame, place, item)
            case ast.Assign(targets=targets, value=value):
                node = expression(frame, value)
                for target in targets:
                    bind(frame, target, node)
            case ast.AnnAssign(target=annotated, value=optional):
                if optional is not None:
                    bind(frame, annotated, expression(frame, optional))
            case ast.AugAssign():
                self._update(tree)
            case ast.Delete(targets=targets):
                for target in targets:
                    self._delete(target)
            case ast.If(test=test, body=body, orelse=orelse):
                return frame.branch(
                    condition(frame, test),
                    lambda: self.block(body),
                    lambda: self.block(orelse),
                    self.liveness.after[tree],
                )
            case ast.While() | ast.For():
                return self._loop(tree)
            case ast.Try():
                return self._try(tree)
            case ast.Return(value=optional):
                result = expression(frame, optional) if optional else ValueNode(None)
                frame.variables[RESULT] = result
                return frame.end(Outcome.RETURN)
            case ast.Break():
                return frame.end(Outcome.BREAK)
            case ast.Continue():
                return frame.end(Outcome.CONTINUE)
            case ast.Raise():
                return self._raise(tree)
            case ast.Assert(test=test, msg=message):
                if __debug__:
                    self._assert(tree, test, message)
            case ast.FunctionDef() if tree in frame.groups:
                if tree is (group := frame.groups[tree])[0]:
                    for member, node in zip(group, frame.closures(frame, group), strict=True):
                        frame.write(member.name, node)
            case ast.FunctionDef(name=name, decorator_list=decorators):
                wrappers = [expression(frame, decorator) for decorator in decorators]
                node = frame.closure(tree)
                for wrapper in reversed(wrappers):
                    node = frame.emit(wrapper, node)
                frame.write(name, node)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                raise frame.refuse("this kind of statement")
        return FALLS_THROUGH

    def _update(self, tree: ast.AugAssign) -> None:
        frame, target = self.frame, tree.target

        def updated(old: Node) -> Node:
            return frame.emit(BINARY[type(tree.op)][1], old, expression(frame, tree.value))

        if isinstance(target, ast.Name):
            frame.write(target.id, updated(frame.read(target.id)))
            return
        owner = expression(frame, target.value)
        if isinstance(target, ast.Subscript):
            key = expression(frame, target.slice)
            new = updated(frame.emit(operator.getitem, owner, key))
            frame.emit(operator.setitem, owner, key, new)
        else:
            name = attribute_name(frame, target)
            frame.emit(setattr, owner, name, updated(frame.emit(getattr, owner, name)))

    def _delete(self, target: ast.expr) -> None:
        frame = self.frame
        match target:
            case ast.Name(id=name):
                frame.read(name)
                frame.delete(name)
            case ast.Subscript(value=owner, slice=key):
                frame.emit(operator.delitem, expression(frame, owner), expression(frame, key))
            case _:
                raise frame.refuse(f"`del {ast.unparse(target)}`")

    def _raise(self, tree: ast.Raise) -> Outcomes:
        if tree.exc is None and not self.handled:
            raise self.frame.refuse("a bare `raise` outside an `except` clause")
        error = self.handled[-1] if tree.exc is None else expression(self.frame, tree.exc)
        if tree.cause is not None:
            error = self.frame.emit(intrinsics.caused_by, error, expression(self.frame, tree.cause))
        self.frame.emit(prim.raise_, error)
        return RAISES

    def _assert(self, tree: ast.stmt, test: ast.expr, message: ast.expr | None) -> None:
        frame = self.frame

        def fail() -> Outcomes:
            arguments = [expression(frame, message)] if message else []
            frame.emit(prim.raise_, frame.emit(AssertionError, *arguments))
            return RAISES

        frame.branch(condition(frame, test), FALLS_THROUGH.copy, fail, self.liveness.after[tree])

    def _loop(self, tree: ast.While | ast.For) -> Outcomes:
        frame, live = self.frame, self.liveness.inside[tree]
        is_for = isinstance(tree, ast.For)
        written = assigned([tree.target if isinstance(tree, ast.For) else tree.test, *tree.body])
        written -= frame.cells.keys()
        inner = list(own_nodes(tree.body))
        returns = any(isinstance(node, ast.Return) for node in inner)
        deletes = any(isinstance(node, ast.Del | ast.ExceptHandler) for node in inner)
        head = [read_only(frame, tree.iter)] if isinstance(tree, ast.For) else []

        names = sorted(name for name in written if any(name in group for group in live.values()))
        names += [STATUS] * bool(returns or tree.orelse) + [RESULT] * returns
        initial = [
            frame.peek(name) if name in live[Outcome.NEXT] or name == STATUS else ValueNode(DEAD)
            for name in names
        ]
        unsure = [
            name
            for name, node in zip(names, initial, strict=True)
            if (deletes and name in written) or node in frame.maybe_unbound
        ]

        def body() -> Outcomes:
            target = getattr(tree, "target", None)
            item = frame.graph.add_parameter(getattr(target, "id", "item")) if is_for else None
            frame.variables.update({name: frame.graph.add_parameter(name) for name in names})
            frame.maybe_unbound.update(frame.variables[name] for name in unsure)
            frame.end(Outcome.NEXT)
            if isinstance(tree, ast.For):
                assert item is not None
                bind(frame, tree.target, item)
            if isinstance(tree, ast.For) or is_endless(tree):
                return self.block(tree.body)
            test = condition(frame, tree.test)
            return frame.branch(
                test, lambda: self.block(tree.body), lambda: frame.end(Outcome.DONE), live
            )

        arm = frame.arm("body", body)
        go_on: Node | bool = max(arm.outcomes, default=Outcome.NEXT) < Outcome.BREAK
        if not go_on:
            status = arm.variables[STATUS]
            go_on = arm.graph.new_cnode(prim.less, status, int(Outcome.BREAK), span=frame.span)
        final = [arm.value(name, live) for name in names]
        unsure += [n for n, node in zip(names, final, strict=True) if node in frame.maybe_unbound]
        arm.graph.set_output(arm.graph.new_cnode(prim.make_tuple, go_on, *final, span=frame.span))
        loop = frame.emit(prim.for_each if is_for else prim.while_loop, *head, arm.graph, *initial)
        frame.variables.update(dict.fromkeys(written, ValueNode(DEAD)))
        frame.take(loop, names, unsure)
        return self._after_loop(tree, arm.outcomes | ({Outcome.DONE} if is_for else set()))

    def _after_loop(self, tree: ast.While | ast.For, outcomes: Outcomes) -> Outcomes:
        frame, live = self.frame, self.liveness.after[tree]

        def not_returned() -> Outcomes:
            if not tree.orelse or Outcome.DONE not in outcomes:
                return frame.end(Outcome.NEXT)
            if Outcome.BREAK not in outcomes:
                return self.block(tree.orelse)
            broke = frame.status_is(Outcome.BREAK)
            return frame.branch(broke, FALLS_THROUGH.copy, lambda: self.block(tree.orelse), live)

        if Outcome.RETURN not in outcomes:
            return not_returned() if outcomes & {Outcome.BREAK, Outcome.DONE} else RAISES
        if not outcomes & {Outcome.BREAK, Outcome.DONE}:
            return frame.end(Outcome.RETURN)
        returned = frame.status_is(Outcome.RETURN)
        return frame.branch(returned, lambda: frame.end(Outcome.RETURN), not_returned, live)

    def _try(self, tree: ast.Try) -> Outcomes:
        frame = self.frame
        if not tree.finalbody:
            return self._try_except(tree)

        def finish(resume: Callable[[], Outcomes], live: Live) -> Outcomes:
            """A clause that leaves by itself overrides whatever was under way."""
            found = self.block(tree.finalbody)
            if found == FALLS_THROUGH:
                return resume()
            if Outcome.NEXT not in found:
                return found
            exits = found - FALLS_THROUGH
            return frame.branch(frame.status_is(Outcome.NEXT), resume, exits.copy, live)

        def unwind(error: Node) -> Outcomes:
            def raise_again() -> Outcomes:
                frame.emit(prim.raise_, error)
                return RAISES

            return finish(raise_again, self.liveness.inside[tree])

        # A clause that has run for an exception must not run again on the way out.
        has_run = f"$has_run{id(tree)}"
        can_leave = any(isinstance(node, _EXITS) for node in own_nodes(tree.finalbody))

        def marked(parse: Callable[..., Outcomes], flag: bool) -> Callable[..., Outcomes]:
            def run(*error: Node) -> Outcomes:
                found = parse(*error)
                if can_leave:
                    frame.variables[has_run] = ValueNode(flag)
                return found

            return run

        outcomes = self._protect(
            marked(
                lambda: self._try_except(tree) if tree.handlers else self.block(tree.body), False
            ),
            marked(unwind, True),
            self.liveness.on_unwind[tree] & assigned([tree]),
            self.liveness.inside[tree],
        )
        if not outcomes:
            return RAISES
        live, pending = self.liveness.after[tree], {n: frame.variables[n] for n in (STATUS, RESULT)}

        def go_on() -> Outcomes:
            frame.variables.update(pending)
            return outcomes

        if not can_leave:
            return finish(go_on, live)
        return frame.branch(frame.variables.pop(has_run), go_on, lambda: finish(go_on, live), live)

    def _try_except(self, tree: ast.Try) -> Outcomes:
        frame, live = self.frame, self.liveness.inside[tree]
        passed = f"$passed{id(tree)}"

        def body() -> Outcomes:
            outcomes = self.block(tree.body)
            if tree.orelse:
                frame.variables[passed] = frame.status_is(Outcome.NEXT)
            return outcomes

        def handle(error: Node, clauses: list[ast.ExceptHandler]) -> Outcomes:
            if not clauses:
                frame.emit(prim.raise_, error)
                return RAISES
            if clauses[0].type is None:
                return self._clause(clauses[0], error)
            return frame.branch(
                frame.emit(isinstance, error, expression(frame, clauses[0].type)),
                lambda: self._clause(clauses[0], error),
                lambda: handle(error, clauses[1:]),
                live,
            )

        def handler(error: Node) -> Outcomes:
            if tree.orelse:
                frame.variables[passed] = ValueNode(False)
            return handle(error, tree.handlers)

        watched = self.liveness.on_error[tree] & assigned(tree.body)
        if not tree.orelse:
            return self._protect(body, handler, watched, live)
        needed = live[Outcome.NEXT] | self.liveness.after[tree.body[-1]][Outcome.NEXT]
        outcomes = self._protect(body, handler, watched, {**live, Outcome.NEXT: needed})
        if not outcomes:
            return RAISES
        test = frame.variables.pop(passed)
        return frame.branch(test, lambda: self.block(tree.orelse), outcomes.copy, live)

    def _clause(self, clause: ast.ExceptHandler, error: Node) -> Outcomes:
        if clause.name:
            self.frame.write(clause.name, error)
        self.handled.append(error)
        outcomes = self.block(clause.body)
        self.handled.pop()
        if clause.name:
            self.frame.delete(clause.name)
        return outcomes

    def _protect(
        self,
        body: Callable[[], Outcomes],
        handler: Callable[[Node], Outcomes],
        watched: Names,
        live: Live,
    ) -> Outcomes:
        """The handler sees `watched` variables as the body left them, through cells."""
        frame = self.frame
        cells: dict[str, Node] = {}
        for name in sorted(watched - frame.cells.keys()):
            cells[name] = frame.new_cell(frame.peek(name))

        def recover() -> Outcomes:
            error = frame.graph.add_parameter("error")
            for name, cell in cells.items():
                frame.variables[name] = frame.emit(prim.list_get, cell, 0)
                frame.maybe_unbound.add(frame.variables[name])
            return handler(error)

        frame.handler_cells.append(cells)
        tried = frame.arm("try", body)
        frame.handler_cells.pop()
        caught = frame.arm("except", recover)
        return frame.merge(
            [tried, caught], live, lambda: frame.emit(prim.try_except, tried.graph, caught.graph)
        )


def _pair_up(places: list[ast.expr], items: list[ast.expr]) -> bool:
    """Whether an assignment such as `a, b = b, a` needs no tuple."""
    is_starred = any(isinstance(part, ast.Starred) for part in (*places, *items))
    return len(places) == len(items) and not is_starred
