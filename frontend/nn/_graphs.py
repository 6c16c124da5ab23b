"""A loaded model as a cell."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from anfjit._cell import Cell
from anfjit._jit import Jitted, jit
from anfjit._parameter import Parameter
from anfjit.ir.cloning import clone
from anfjit.ir.graph import CNode, FuncGraph, Node, ValueNode, all_graphs, all_nodes
from anfjit.ir.types.values import External
from anfjit.passes.library.nn import normalization

_NORMS = normalization.batch_norm, normalization.batch_norm_by_element


class _Model:
    """A graph without its weights, and what stands for each, by attribute. Copies share it."""

    def __init__(self, graph: FuncGraph, weights: dict[str, Any]) -> None:
        self.graph = graph = clone(graph)
        self.weights = {name: ValueNode(name) for name in weights}
        holes = {id(array): self.weights[name] for name, array in weights.items()}

        def read(item: Node, inner: FuncGraph, user: CNode | None) -> Node:
            if (hole := holes.get(id(_array_of(item)))) is None:
                return item
            return inner.new_cnode(getattr, hole, "value", span=user.span if user else None)

        for inner in all_graphs(graph):
            nodes, inner.order = inner.order, []
            for node in nodes:
                node.inputs = [read(item, inner, node) for item in node.inputs]
                inner.order.append(node)
            inner.output = read(inner.output, inner, None)
        used = {id(_array_of(node)) for node in _constants(graph)}
        left = {name: own for name, own in graph.names.weights.items() if id(own) in used}
        graph.names = replace(graph.names, weights=left)

    def linked(self, parameters: dict[str, Any]) -> FuncGraph:
        """A graph that reads each weight from the parameter of its name."""
        filled: dict[Node, Node] = {x: ValueNode(parameters[n]) for n, x in self.weights.items()}
        graph = clone(self.graph)
        for node in all_nodes(graph):
            node.inputs = [filled.get(item, item) for item in node.inputs]
        return graph

    def __deepcopy__(self, _: Any) -> _Model:
        return self


class GraphCell(Cell):
    """Each weight is an attribute under the name that the model gave it, dots and all."""

    def __init__(self, graph: FuncGraph) -> None:
        if not isinstance(graph, FuncGraph):
            raise TypeError(f"`from_graph` takes a graph, not {type(graph).__name__}")
        statistics = {id(_array_of(x)) for node in all_nodes(graph) for x in _statistics(node)}
        used = {id(_array_of(node)) for node in _constants(graph)}
        weights = {}
        for name, array in graph.names.weights.items():
            if id(array) in used and array.flags.writeable:
                is_fixed = id(array) in statistics or name.endswith(("running_mean", "running_var"))
                while hasattr(self, name) or name in ("_model", "_run"):
                    name += "_"
                vars(self)[name] = Parameter(array.copy(), trainable=False if is_fixed else None)
                weights[name] = array
        self._model = _Model(graph, weights)
        self._link()
        self.named_parameters()  # which names them, for a function that uses the cell

    def _link(self) -> None:
        self._run = jit(self._model.linked(vars(self)))

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)

    def _compiled(self) -> Jitted:
        known, jitted = self._jitted
        if jitted is None or known is not self._run:
            jitted = jit(self._run, *self._options)  # type: ignore[assignment]
            self._jitted = self._run, jitted
        return jitted  # type: ignore[return-value]

    def __setattr__(self, name: str, value: Any) -> None:
        is_weight = "_model" in vars(self) and name in self._model.weights
        if is_weight and not isinstance(value, Parameter):
            raise TypeError(f"`{name}` takes a Parameter; or assign to its `value`")
        super().__setattr__(name, value)
        if is_weight:
            self._link()
        if isinstance(value, Cell | Parameter):
            self.named_parameters()

    def __delattr__(self, name: str) -> None:
        if name in self._model.weights:
            raise AttributeError(f"cannot delete `{name}`, which the graph reads")
        super().__delattr__(name)

    def __getstate__(self) -> Any:
        state, options = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_run"}, options

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state[0])
        self._options = state[1].get("_options", self._options)
        self._link()


def _constants(top: FuncGraph) -> list[ValueNode]:
    used = [item for node in all_nodes(top) for item in node.inputs]
    used += [graph.output for graph in all_graphs(top)]
    return [item for item in used if isinstance(item, ValueNode)]


def _array_of(node: Node) -> Any:
    value = node.value if isinstance(node, ValueNode) else None
    value = value.read() if isinstance(value, External) else value
    return value if isinstance(value, np.ndarray) else None


def _statistics(node: CNode) -> list[Node]:
    """The running mean and variance of a batch norm, which no gradient should change."""
    return node.operands[3:5] if any(node.callee is norm for norm in _NORMS) else []
