"""A loaded model as a cell."""

from __future__ import annotations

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
    """A graph, and the constants that stand for parameters, by attribute. Copies share it."""

    def __init__(self, graph: FuncGraph) -> None:
        self.graph = graph
        self.weights: dict[str, ValueNode] = {}

    def __deepcopy__(self, _: Any) -> _Model:
        return self

    def __reduce__(self) -> Any:
        raise TypeError("a cell from a graph cannot be pickled; use `export` or `checkpoint.save`")


class GraphCell(Cell):
    """Each weight is an attribute under the name that the model gave it, dots and all."""

    def __init__(self, graph: FuncGraph) -> None:
        if not isinstance(graph, FuncGraph):
            raise TypeError(f"`from_graph` takes a graph, not {type(graph).__name__}")
        self._model = model = _Model(clone(graph))
        statistics = {id(_array_of(x)) for node in all_nodes(graph) for x in _statistics(node)}
        used = {id(_array_of(node)): node for node in _constants(graph)}
        for name, array in graph.names.weights.items():
            if id(array) in used and array.dtype.kind in "fc" and array.flags.writeable:
                is_fixed = id(array) in statistics or name.endswith(("running_mean", "running_var"))
                while hasattr(self, name) or name == "_run":
                    name += "_"
                vars(self)[name] = Parameter(array.copy(), trainable=not is_fixed)
                model.weights[name] = used[id(array)]
        self._link()

    def _link(self) -> None:
        """Make a graph that reads each weight from its parameter."""
        graph = clone(self._model.graph)
        parameters = {id(_array_of(x)): vars(self)[name] for name, x in self._model.weights.items()}

        def read(item: Node, inner: FuncGraph, user: CNode | None) -> Node:
            if (parameter := parameters.get(id(_array_of(item)))) is None:
                return item
            return inner.new_cnode(getattr, parameter, "value", span=user.span if user else None)

        for inner in all_graphs(graph):
            nodes, inner.order = inner.order, []
            for node in nodes:
                node.inputs = [read(item, inner, node) for item in node.inputs]
                inner.order.append(node)
            inner.output = read(inner.output, inner, None)
        self._run = jit(graph)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        return self._run(*args, **kwargs)

    def _compiled(self) -> Jitted:
        known, jitted = self._jitted
        if jitted is None or known is not self._run:
            self.named_parameters()  # which names them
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
