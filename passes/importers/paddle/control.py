"""The converters of conditionals and loops."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from anfjit.ir.errors import FormatError
from anfjit.passes.importers.builder import Builder
from anfjit.passes.importers.paddle.converters import TABLE
from anfjit.passes.importers.paddle.program import Block, Call, Deferred, Scope


def _by_position(results: list[Any]) -> dict[Any, Any]:
    return {(place,): result for place, result in enumerate(results)}


@TABLE.converts("if")
def _if(b: Builder, c: Call) -> Any:
    yes, no = c.operator.blocks
    return _by_position(
        b.branch(c.x, lambda: c.scope.inner().run(yes), lambda: c.scope.inner().run(no))
    )


def _assigned(block: Block) -> list[Hashable]:
    slots = [own for operator in block.all_operators() for own in operator.outputs.values()]
    return list(dict.fromkeys(variable for slot in slots for variable in slot))


@TABLE.converts("while")
def _while(b: Builder, c: Call) -> Any:
    (body,) = c.operator.blocks
    if c.is_old:  # the body assigns to the variables around it, and to its condition
        carried = [name for name in _assigned(body) if name in c.scope.values]
        carried = [name for name in carried if not isinstance(c.scope.values[name], Deferred)]
        body = Block(body.operators, carried, [*c.operator.inputs["Condition"], *carried])
        initial = list(map(c.scope.get, carried))
    else:
        initial = [c.tensor(place) for place in range(1, len(c.operator.inputs))]

    def loop() -> list[Any]:
        return b.loop(lambda *state: c.scope.inner().run(body, state), initial)

    results = b.branch(c.tensor(0, "Condition"), loop, lambda: initial)
    if not c.is_old:
        return _by_position(results)
    c.scope.values.update(zip(carried, results))
    return {}


@TABLE.converts("conditional_block")
def _conditional_block(b: Builder, c: Call) -> Any:
    (body,), values, before = c.operator.blocks, c.scope.values, c.scope.inner()
    if not c.flag("is_scalar_condition"):
        raise FormatError("a condition on whether tensors are empty is not supported")
    outputs = c.operator.outputs.get("Out", [])
    changed = [x for x in outputs if x in values and not isinstance(values[x], Deferred)]
    if changed:
        block, old = Block(body.operators, [], changed), list(map(before.get, changed))
        found = b.branch(c.tensor("Cond"), lambda: before.inner().run(block), lambda: old)
        values.update(zip(changed, found))
    values.update(dict.fromkeys(set(outputs) - set(changed), Deferred(before, body)))
    return {}


@TABLE.converts("select_input")
def _select_input(b: Builder, c: Call) -> Any:
    """The two sides are converted once, for all the selections that `pdmodel` has joined."""
    names, inputs = c.operator.inputs["X"], c.operator.inputs

    def side(variables: list[Hashable]) -> list[Any]:
        found, scopes = [], dict[int, Scope]()
        for name in variables:
            if isinstance(value := c.scope.values[name], Deferred):
                if id(value) not in scopes:
                    scopes[id(value)] = value.scope.inner()
                    scopes[id(value)].run(value.block)
                value = scopes[id(value)].get(name)
            found.append(value)
        return found

    if len(names) != 2 * len(c.operator.outputs["Out"]):
        raise FormatError("a choice among more than two tensors is not supported")
    test = c.scope.get(inputs["Mask"][0])
    return {("Out",): b.branch(test, lambda: side(names[1::2]), lambda: side(names[::2]))}
