"""Fusion: decides which arrays are stored, and which are computed inside their users' loops.

The pass walks backwards. Each stored array, scalar reduction and assignment is the root of one
loop nest, and tells its operands how that nest indexes them. An array gets one `placement`,
or None for the heap.
"""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from dataclasses import replace

from anfjit.ir import prim
from anfjit.ir.graph import CNode, FuncGraph, Node, all_graphs, all_nodes
from anfjit.ir.placement import AnyPlacement, Placement, Row, Window
from anfjit.ir.types.abstract import Array, Const
from anfjit.ir.types.values import known_value
from anfjit.passes.analysis.effects import Effects, order_effects
from anfjit.passes.fusion.axes import (
    FEW_TERMS,
    UNROLLED_TERMS,
    count_along,
    moving_axes,
    short_axis,
)
from anfjit.passes.fusion.borders import embed_interiors
from anfjit.passes.fusion.demands import (
    Demand,
    index_map,
    iteration_space,
    only_maps_indices,
    outer_loop,
    reduced_axes,
)
from anfjit.passes.fusion.loop_state import carry_elements, small_states
from anfjit.passes.fusion.products import expand_vector_products
from anfjit.passes.fusion.sweeps import Sweeps, find_siblings
from anfjit.passes.fusion.windows import time_steps, window_for

MAX_REGISTERS = 16  # elements
MAX_UNROLLED_TERMS = 512
MAX_STACK_BYTES = 2048
MAX_ROW_BYTES = 1 << 19
MAX_CHAIN = 40  # operations between a root and an operand; bounds the recursion in lowering
CHEAP = 4  # operations and loads that are better repeated than stored
CHEAP_BESIDE_MEMORY = 14
SIMPLE = 8  # the cost of a square root, and under half that of any elementary function
MAX_REPEATS = 2
COMPLEX_FACTOR = 4  # real operations in a complex one
MAX_DEVICE_ROW_BYTES, CHEAP_ON_A_DEVICE = 8 << 10, 100
_SHARED = "it is used several times"
_MASKED = (prim.select_masked, prim.spread_masked)
_COMBINING = (prim.reduce, prim.scan)
_ALGEBRA = (prim.matmul, prim.scaled_matmul, prim.solve, prim.reduce)


def fuse_for_device(top: FuncGraph) -> None:
    """Without what serves one core's caches and would keep iterations from running side by side."""
    fuse(top, for_device=True)


def fuse(top: FuncGraph, for_device: bool = False) -> None:
    is_rewritten = _prepare(top, for_device)
    planner = _Planner(top, expand_vector_products(top), for_device)
    for graph in reversed(all_graphs(top)):
        planner.plan(graph)
    if top.explicit_effects and (is_rewritten or planner.has_changed_graph):
        order_effects(top)


def _prepare(top: FuncGraph, for_device: bool) -> bool:
    """The rewrites that only native code gains by. Most are imported only if they may apply."""
    is_rewritten = embed_interiors(top)
    if any(node.traits in _MASKED for node in all_nodes(top)):
        from anfjit.passes.fusion.unpacking import unpack_selections

        unpack_selections(top)
        is_rewritten = True
    loops = [node for node in all_nodes(top) if node.callee is prim.for_range and not for_device]
    if loops := [x for x in loops if any(node.traits in _ALGEBRA for node in x.regions[0].order)]:
        from anfjit.passes.fusion.lookahead import compute_ahead

        is_rewritten |= compute_ahead(top, loops)
    for loop in reversed([node for node in all_nodes(top) if node.traits.is_loop]):
        if positions := small_states(loop, MAX_REGISTERS):
            is_rewritten |= carry_elements(top, loop, positions)
    return is_rewritten


def operation_cost(node: CNode) -> int:
    return node.traits.cost_for(node.operand_types)


def _arrays(nodes: list[Node]) -> list[tuple[Node, Array]]:
    return [(node, node.type) for node in nodes if isinstance(node.type, Array)]


class _Planner:
    def __init__(self, top: FuncGraph, products: set[Node], for_device: bool) -> None:
        self.effects, self.for_device = Effects(top), for_device
        self.products = products  # the sums that stand for products with a vector
        self.has_changed_graph = bool(products)
        self.roots: dict[CNode, CNode] = {}  # of siblings: the last, whose loops they all use
        self.demands: defaultdict[Node, set[Demand]] = defaultdict(set)
        self.chain: Counter[Node] = Counter()
        self.pinned: set[Node] = set()  # needs an address
        self.picked: set[Node] = set()  # single elements are read, at constant indices
        self.leaked: set[Node] = set()  # may outlive its region
        self.weight: dict[Node, int] = {}  # the cost of an element, with what would fuse into it
        self.generated: set[Node] = set()  # depends on its indices alone
        self.time_steps = set(time_steps(top))  # whose stages the kernel level fuses, across steps
        self.sweeps = Sweeps(self.effects, self.demands)
        for node in all_nodes(top):
            self._weigh(node)

    def _weigh(self, node: CNode) -> None:
        is_view = only_maps_indices(node)
        if not isinstance(node.type, Array) or not (node.traits.is_fusible or is_view):
            return
        operands = _arrays(node.operands)
        factor = COMPLEX_FACTOR if any(kind.dtype.kind == "c" for _, kind in operands) else 1
        self.weight[node] = (0 if is_view else factor * operation_cost(node)) + sum(
            self.weight.get(x, 1) if kind.shape == node.type.shape or is_view else 1
            for x, kind in operands
        )
        aliases = self.effects.aliases
        if (
            node.callee is not prim.pack
            and self.weight[node] <= 2 * CHEAP
            and all(x in self.generated for x, _ in operands)
            and aliases.roots(node).isdisjoint(aliases.written)
        ):
            self.generated.add(node)

    def plan(self, graph: FuncGraph) -> None:
        given = graph.order
        units = find_siblings(graph, self.effects, self._has_own_nest)
        self.roots.update((node, unit[-1]) for unit in units if len(unit) > 1 for node in unit)
        self.position = {node: index for index, node in enumerate(graph.order)}
        self.writers = [node for node in graph.order if self.effects[node].writes]
        self._leak([graph.output])
        for node in reversed(graph.order):
            node.placement = None
            callee = node.callee
            if only_maps_indices(node):
                self._plan_view(node)
            elif node.traits.is_fusible or callee in (prim.scan, prim.empty):
                self._plan_producer(node)
            elif callee is prim.assign:
                self.pinned.add(node.inputs[1])
                self._broadcast(node, self._own(node, node.inputs[1]), node.inputs[2:])
            elif callee in (prim.select_masked, prim.assign_masked):
                self._plan_masked(node)
            elif callee is prim.load and all(isinstance(i.type, Const) for i in node.inputs[2:]):
                self.picked.add(node.inputs[1])
            elif node.traits.needs_address or (callee is prim.reshape and node not in self.leaked):
                self.pinned.update(node.operands)
            elif callee is not prim.extent:
                self._leak(node.operands)
        self.sweeps.mark(graph, units, only_siblings=self.for_device)
        self.has_changed_graph |= graph.order != given

    def _plan_masked(self, node: CNode) -> None:
        """One loop goes through the positions that the mask selects, whatever their axes."""
        array, mask, *rest = node.operands
        if node.callee is prim.select_masked:
            node.why_stored, fused = "the elements that a mask selects are packed", [array]
        else:
            fused = [] if known_value(rest[1].type) else [mask, rest[0]]
        self.pinned.update(x for x in node.operands if x not in fused or (rest and x is array))
        demand = self._own(node, array)
        self._broadcast(node, replace(demand, joined=len(demand.loops)), fused)

    def _leak(self, nodes: list[Node]) -> None:
        self.pinned.update(nodes)
        self.leaked.update(nodes)

    def _own(self, root: CNode, array: Node, outer: Demand | None = None, rows: int = 0) -> Demand:
        """A nest over `array`, whose first `rows` axes belong to the loops of `outer`."""
        kind = array.type
        if not isinstance(kind, Array):
            return Demand(root, (), ())
        axes = [axis for axis in kind.order if axis >= rows and kind.shape[axis] != 1]
        index = tuple(((root, a), ()) if a in axes else None for a in range(rows, kind.ndim))
        loops = tuple((root, axis) for axis in axes)
        if outer is None:
            return Demand(root, loops, index)
        lead = replace(outer, index=outer.index[:rows])
        return replace(outer, loops=outer.loops[: len(lead.used)] + loops, index=lead.index + index)

    def _in_window(self, node: CNode, root: CNode) -> Demand:
        """A nest over the node, whose outer loop runs some rows ahead of that of `root`."""
        own, outer = self._own(node, node), outer_loop(root)
        assert outer is not None
        index, axis = list(own.index), own.loops[0][1]
        index[axis] = outer, ((node, axis),)
        return Demand(root, (outer, *own.loops[1:]), tuple(index))

    def _request(self, user: CNode, operand: Node, demand: Demand) -> None:
        assert isinstance(operand.type, Array)
        index = tuple(i if n != 1 else None for i, n in zip(demand.index, operand.type.shape))
        self.demands[operand].add(replace(demand, index=index))
        depth = 1 if self.roots.get(user, user) is demand.root else self.chain[user] + 1
        self.chain[operand] = max(self.chain[operand], depth)

    def _broadcast(self, user: CNode, demand: Demand, operands: list[Node]) -> None:
        for operand, kind in _arrays(operands):
            padded = (None,) * kind.ndim + demand.index
            self._request(user, operand, replace(demand, index=padded[len(padded) - kind.ndim :]))

    def _plan_view(self, node: CNode) -> None:
        source, demands = node.inputs[1], self.demands[node]
        for marks in (self.pinned, self.picked, self.leaked):
            if node in marks:
                marks.add(source)
        only_in_nests = node not in self.pinned and node not in self.picked
        if demands and only_in_nests and self._needs_snapshot(node, demands):
            node.placement, demands = Placement.SNAPSHOT, {self._own(node, node)}
        for demand in demands:
            self._pass_on(node, demand)

    def _pass_on(self, node: CNode, demand: Demand) -> None:
        """Turn a demand for a node into those for its operands."""
        if (mapping := index_map(node)) is None:
            return self._broadcast(node, demand, node.operands)
        operand, loops = node.operands[mapping.operand], demand.loops
        index = [None if axis is None else demand.index[axis] for axis in mapping.axes]
        for axis in mapping.shifted:
            if (part := index[axis]) is not None:
                index[axis] = part[0], (*part[1], (node, axis))
        if mapping.reduced is not None:
            source, loops = _arrays([operand])[0][1], loops[: len(demand.used)]
            owner, short = self.roots.get(node, node), short_axis(source, mapping.reduced)
            for axis in moving_axes(source):
                if axis in mapping.reduced:
                    index[axis], loops = ((owner, -1 - axis), ()), (*loops, (owner, -1 - axis))
            if owner is demand.root and short is not None:
                loops = tuple(sorted(loops, key=lambda loop: (loop, ()) == index[short]))
        self._request(node, operand, replace(demand, loops=loops, index=tuple(index)))

    def _needs_snapshot(self, node: CNode, demands: set[Demand]) -> bool:
        """Copying a broadcast operand is far cheaper than a temporary for the whole result."""
        roots = self.effects.aliases.roots(node)
        return all(
            demand.root.callee is prim.assign
            and len(demand.used) < len(demand.loops)
            and not roots.isdisjoint(self.effects[demand.root].writes)
            for demand in demands
        ) and self._can_wait(node, demands)

    def _plan_producer(self, node: CNode) -> None:
        demands = self.demands[node]
        if isinstance(node.type, Array):
            node.placement = self._place(node, node.type, demands)
        if isinstance(node.placement, Row):
            demands = {self._own(node, node, next(iter(demands)), node.placement.axes)}
        elif isinstance(node.placement, Window):
            demands = {self._in_window(node, next(iter(demands)).root)}
        elif node.placement not in (Placement.INLINE, Placement.RUNNING):
            demands = {self._own(self.roots.get(node, node), node)}
        if node.callee is prim.gather:
            self.pinned.update(x for x in node.operands if x not in self.generated)
            self.pinned.add(node.inputs[1])
            return
        for demand in demands:
            self._pass_on(node, demand)

    def _place(self, node: CNode, kind: Array, demands: set[Demand]) -> AnyPlacement | None:
        small = kind.size is not None and kind.size * kind.dtype.itemsize <= MAX_STACK_BYTES

        def stored(reason: str | None) -> Placement | None:
            node.why_stored = reason
            return Placement.STACK if small and node not in self.leaked else None

        if node in self.leaked:
            return stored("it is returned, passed on or carried by a loop")
        if node in self.pinned:
            return stored("it is indexed, changed in place, or given to a routine")
        may_run_along = node.callee is prim.scan and not (small or self.for_device)
        if may_run_along and self._can_run_along(node, kind, demands):
            return Placement.RUNNING
        if not node.traits.is_fusible:
            return stored("each element needs the one before" if node.callee is prim.scan else None)
        if node in self.generated:
            return Placement.INLINE
        if node in self.roots:
            return stored("it is computed together with another reduction")
        if _fits_registers(node, kind):
            return Placement.REGISTERS
        if node in self.picked or node.callee is prim.pack or self.chain[node] > MAX_CHAIN:
            return stored("it is used element by element, or by a very long expression")
        if not self._can_wait(node, demands):
            return stored("it is used in another block, or after its operands may have changed")
        if any(demand.repeats or demand.repeats_by_block for demand in demands):
            return stored("it is broadcast, so each element is read many times")
        is_reduction = reduced_axes(node) is not None and bool(demands)
        if is_reduction and (self._has_own_nest(node) or not all(d.used for d in demands)):
            return stored("the reduction is faster in a loop of its own")
        if self.for_device and len({d.root for d in demands}) > 1 and not _is_exact(node):
            return stored("the host and a device would not round it alike")
        repeats = len(demands) - 1
        if repeats <= 0 or (
            repeats <= MAX_REPEATS
            and repeats * self.weight[node] <= _worth_repeating(kind, demands)
        ):
            return Placement.INLINE
        rows = _shared_rows(kind, demands)
        if self.for_device:
            # An element that the demands want at one index is computed ahead of their loops.
            repeats = len({replace(demand, loops=()) for demand in demands}) - 1
            return _on_a_device(kind, rows, repeats * self.weight[node]) or stored(_SHARED)
        if rows:
            return Row(rows)
        window = None if node.graph in self.time_steps else window_for(kind, demands)
        return window or stored(_SHARED)

    def _can_run_along(self, scan: CNode, kind: Array, demands: set[Demand]) -> bool:
        """Whether one light loop reads a vector's scan in order. That loop then loses its lanes."""
        if len(demands) != 1 or kind.ndim != 1 or kind.shape[0] is None or scan in self.picked:
            return False
        [demand] = demands
        root, space = demand.root, iteration_space(demand.root)
        if root in self.roots or space is None or space.shape != kind.shape:
            return False
        takes_each = root.traits.is_fusible or root.callee is prim.scan
        weight = self.weight.get(root.inputs[2] if root.traits in _COMBINING else root, 1)
        is_in_step = demand.follows_outer_loop(0) and len(demand.loops) == 1
        is_light = weight <= CHEAP_BESIDE_MEMORY and self.chain[scan] <= MAX_CHAIN
        return takes_each and is_in_step and is_light and self._can_wait(scan, demands)

    def _has_own_nest(self, node: CNode) -> bool:
        """A long reduction across rows has a better nest, and a product takes rows in groups."""
        source, axes = _arrays(node.operands)[0][1], reduced_axes(node) or ()
        moving, terms = moving_axes(source), count_along(source, axes)
        if not isinstance(node.type, Array):
            return True
        if terms is not None and terms <= (UNROLLED_TERMS if node in self.products else FEW_TERMS):
            return False
        return node in self.products or not (moving[-1] in axes and moving[0] not in axes)

    def _can_wait(self, node: CNode, demands: set[Demand]) -> bool:
        """Whether what the node reads is still the same when the last of its roots runs."""
        if any(demand.root not in self.position for demand in demands):
            return False
        last = max((self.position[demand.root] for demand in demands), default=0)
        place = self.position.__getitem__
        first = bisect.bisect(self.writers, place(node), key=place)
        stop = bisect.bisect_left(self.writers, last, key=place)
        reads = frozenset().union(*map(self.effects.aliases.roots, node.operands))
        return all(reads.isdisjoint(self.effects[w].writes) for w in self.writers[first:stop])


def _is_exact(node: CNode) -> bool:
    """Whether it surely has no sum and no elementary function in it."""
    kinds = {kind.dtype.kind for _, kind in _arrays([node, *node.operands])}
    is_simple = reduced_axes(node) is None and operation_cost(node) <= SIMPLE
    return "c" not in kinds and (is_simple or "f" not in kinds)


def _on_a_device(kind: Array, rows: int, repeated_cost: int) -> AnyPlacement | None:
    """Arithmetic is cheap there, and a row must fit a work-group's own memory."""
    row = Array.fresh(kind.dtype, kind.shape[rows:]).size
    if rows and row is not None and row * kind.dtype.itemsize <= MAX_DEVICE_ROW_BYTES:
        return Row(rows)
    return Placement.INLINE if repeated_cost <= CHEAP_ON_A_DEVICE else None


def _worth_repeating(kind: Array, demands: set[Demand]) -> int:
    """More, if the array would not stay in the cache and a row of it could not stand in."""
    is_large = kind.size is None or kind.size * kind.dtype.itemsize > MAX_ROW_BYTES
    return CHEAP_BESIDE_MEMORY if is_large and not _shared_rows(kind, demands) else CHEAP


def _fits_registers(node: CNode, kind: Array) -> bool:
    if kind.size is None or not 0 < kind.size <= MAX_REGISTERS:
        return False
    if reduced_axes(node) is not None:
        terms = _arrays(node.operands)[0][1].size
        return terms is not None and terms <= MAX_UNROLLED_TERMS
    return kind.size * operation_cost(node) <= 100  # beyond that, vector code is better


def _shared_rows(kind: Array, demands: set[Demand]) -> int:
    """How many leading axes all the demands run in the same outer loops."""
    for rows in range(kind.ndim - 1, 0, -1):
        leads = {replace(d, index=d.index[:rows], loops=()) for d in demands}
        row = Array.fresh(kind.dtype, kind.shape[rows:]).size or 0
        if (
            len(leads) == 1
            and next(iter(leads)).used
            and not any(replace(d, index=d.index[:rows]).repeats for d in demands)
            and row * kind.dtype.itemsize <= MAX_ROW_BYTES
        ):
            return rows
    return 0
