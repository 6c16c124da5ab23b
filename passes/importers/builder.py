"""Writes the graph of an imported model."""

from __future__ import annotations

import functools
import inspect
import keyword
import re
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from anfjit.ir import prim
from anfjit.ir.errors import FormatError
from anfjit.ir.graph import FuncGraph, ModelNames, Node, ValueNode, as_node
from anfjit.ir.source import Span
from anfjit.ir.text.names import plain_signature
from anfjit.ir.types.abstract import DTYPE_NAMES, Array, has_memory
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.values import FEW_ELEMENTS
from anfjit.passes.importers import MALFORMED
from anfjit.passes.library.nn import arithmetic, operands, shapes
from anfjit.passes.library.nn.tracking import on_shapes

# The formats leave open in which precision an operator on float16 accumulates.
_DTYPES = DTYPE_NAMES.keys() - {np.dtype(np.float16)}
_MEASURES = (shapes.shape, shapes.size)


class Builder:
    """Wherever a node is taken, a Python value stands for that constant.

    Operators on nothing but shapes and small constants go through `on_shapes`.
    """

    def __init__(self, path: Path) -> None:
        self.top = self.graph = FuncGraph(_identifier(path.stem))
        self._file = f"<{path.name}>"  # the brackets keep it from being quoted as source code
        self._span: Span | None = None
        self._operators = 0
        self._weights: dict[str, Any] = {}
        self._inputs: dict[str, str] = {}
        self._from_shapes: set[Node] = set()

    def parameter(self, name: str, dtype: Any, shape: Sequence[int | None] | None) -> Node:
        """An input of the model. None is an open extent or, for the whole shape, an open rank."""
        own, abstract = _identifier(name), None
        while any(own == other.name for other in self.top.parameters):
            own += "_"
        if dtype is not None and np.dtype(dtype) not in _DTYPES:
            raise FormatError(f"the input `{name}` holds {np.dtype(dtype)}, which is not supported")
        if dtype is not None and shape is not None:
            order = tuple(range(len(shape)))
            abstract = Array(np.dtype(dtype), tuple(shape), order, not shape, None)
        self._inputs[own] = str(name)
        return self.top.add_parameter(own, abstract)

    def constant(self, array: Any, is_weight: bool = False) -> Node:
        """The numbers of a small constant are compiled in, unless it is a weight of floats."""
        if array.ndim == 0:
            return ValueNode(array[()])
        array = np.require(array, requirements=["C", "A", "W"])
        if array.size <= FEW_ELEMENTS and not (is_weight and array.dtype.kind in "fc"):
            array = array.copy()
            array.flags.writeable = False
        return ValueNode(array)

    def weight(self, name: str, array: Any) -> Node:
        node = self.constant(array, is_weight=True)
        if isinstance(node, ValueNode) and isinstance(node.value, np.ndarray):
            while name in self._weights:  # another subgraph has one of its own
                name += "_"
            self._weights[name] = node.value
        return node

    @staticmethod
    def literal(node: Any) -> Any:
        """A small constant vector as a tuple, a constant scalar as a number, and else the node."""
        value = node.value if isinstance(node, ValueNode) else None
        if not isinstance(value, np.ndarray | np.generic) or value.size > FEW_ELEMENTS:
            return node
        return tuple(value.ravel().tolist()) if value.ndim else value.item()

    @contextmanager
    def converting(self, label: str, is_operator: bool = True) -> Iterator[None]:
        """Errors in the block, and later ones in its nodes, name this operator."""
        outer, self._operators = self._span, self._operators + is_operator
        self._span = Span(self._file, self._operators, function=str(label))
        try:
            yield
        except FormatError as error:
            raise FormatError(f"{label}: {error}") from None
        except MALFORMED as error:
            raise FormatError(f"{label} is malformed: {error!r}") from None
        finally:
            self._span = outer

    def apply(self, function: Any, /, *given: Any, **options: Any) -> Node:
        """Call a primitive, a NumPy function, or a Python function that compiles."""
        if isinstance(function, types.FunctionType):
            try:
                bound = signature_of(function).bind(*given, **options)
            except TypeError as error:
                raise FormatError(f"its inputs or attributes are not supported: {error}") from None
            if options:
                bound.apply_defaults()
            given, options = bound.args, bound.kwargs
        inputs = [self._operand(item) for item in given]
        for name, item in options.items():
            inputs.append(self.apply(prim.make_record, Kind.KEYWORD, name, item))
        is_followed = function in _MEASURES or all(map(self._is_from_shapes, inputs))
        is_plain = function in (prim.make_record, prim.make_tuple, prim.tuple_get)
        callee = (on_shapes, function) if is_followed and not is_plain else (function,)
        node = self.graph.new_cnode(*callee, *inputs, span=self._span)
        if is_followed or function is arithmetic.dtype_of:
            self._from_shapes.add(node)
        return node

    def call(self, callee: Any, *given: Any) -> Node:
        """A node just as it is given: for a call of a graph, and for what has an effect."""
        return self.graph.new_cnode(callee, *map(self._operand, given), span=self._span)

    def items(self, record: Node, count: int) -> list[Node]:
        return [self.apply(prim.tuple_get, record, position) for position in range(count)]

    def branch(
        self, test: Any, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
    ) -> list[Node]:
        """The tensors that one of two functions gives, as a tensor of one element decides."""
        sides: list[list[Node]] = []

        def side(body: Callable[[], Sequence[Any]]) -> Node:
            sides.append(self._settled(body()))
            return self.call(prim.make_tuple, *sides[-1])

        yes = self._region("then", lambda: side(then), 0)
        no = self._region("else", lambda: side(otherwise), 0)
        if len(sides[0]) != len(sides[1]):
            raise FormatError("its branches give different numbers of results")
        chosen = self.call(self.call(prim.switch, self.truth(test), yes, no))
        found = self.items(chosen, len(sides[0]))
        for node, *both in zip(found, *sides):
            if all(map(self._is_from_shapes, both)):
                self._from_shapes.add(node)
        return found

    def truth(self, test: Any) -> Node:
        return self.call(bool, self.call(operands.number, test))

    def loop(
        self, step: Callable[..., Sequence[Any]], initial: Sequence[Any], limit: Any = None
    ) -> list[Node]:
        """The last state of a loop, whose `step` gives `(go on, *state)`.

        It takes `(*state)` and runs at least once. With a `limit` on its iterations, which is
        a Python int, it takes `(iteration, *state)`.
        """

        def body(*state: Node) -> Node:
            go_on, *after = step(*state)
            if len(after) != len(initial):
                raise FormatError("its body gives another number of results than it takes")
            return self.call(prim.make_tuple, self.truth(go_on), *self._settled(after))

        start = self._settled(initial)
        region = self._region("body", body, len(initial) + (limit is not None))
        head = (prim.while_loop,) if limit is None else (prim.for_range, 0, limit, 1)
        return self.items(self.call(*head, region, *start), len(initial))

    @contextmanager
    def writing(self, graph: FuncGraph) -> Iterator[None]:
        outer, self.graph = self.graph, graph
        try:
            yield
        finally:
            self.graph = outer

    def finish(self, outputs: Sequence[Any], names: Sequence[str] = ()) -> FuncGraph:
        """The model gives its one output, or a tuple of them."""
        if not outputs:
            raise FormatError("it has no outputs")
        results = [self._result(self._operand(output)) for output in outputs]
        self.top.set_output(self.call(prim.make_tuple, *results) if results[1:] else results[0])
        self.top.names = ModelNames(self._weights, self._inputs, tuple(names))
        self.top.signature = plain_signature(self.top)
        return self.top

    def _result(self, node: Node) -> Node:
        is_weight = isinstance(node, ValueNode) and isinstance(node.value, np.ndarray)
        return self.call(np.copy if is_weight else operands.result, node)

    def _settled(self, values: Sequence[Any]) -> list[Node]:
        return list(map(self.settled, values))

    def settled(self, value: Any) -> Node:
        """A value in the form that it needs where paths meet."""
        node = self.call(operands.tensor, value := self._operand(value))
        if self._is_from_shapes(value):
            self._from_shapes.add(node)
        return node

    def _region(self, name: str, body: Callable[..., Node], count: int) -> FuncGraph:
        region = FuncGraph(name, is_region=True)
        with self.writing(region):
            region.set_output(body(*(region.add_parameter() for _ in range(count))))
        return region

    def _operand(self, item: Any) -> Node:
        if isinstance(item, list | tuple):
            if any(isinstance(part, Node) for part in item):
                return self.apply(prim.make_tuple, *item)
            item = tuple(item)
        node = self.constant(item) if isinstance(item, np.ndarray) else as_node(item)
        value = node.value if isinstance(node, ValueNode) else None
        dtype = value.dtype if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(dtype, np.dtype) and dtype not in _DTYPES:
            raise FormatError(f"it computes in {dtype}, which is not supported")
        return node

    def _is_from_shapes(self, node: Node) -> bool:
        if not isinstance(node, ValueNode):
            return node in self._from_shapes
        if isinstance(node.value, np.ndarray):
            return not node.value.flags.writeable
        return not has_memory(node.type)


@functools.cache
def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def _identifier(name: Any) -> str:
    own = re.sub(r"\W", "_", str(name), flags=re.ASCII)
    return f"{own}_" if keyword.iskeyword(own) else own if own.isidentifier() else f"_{own}"
