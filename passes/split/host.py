"""Rewrites a function as the host of its regions."""

from __future__ import annotations

import ast
import builtins
import copy
import itertools
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, Protocol

from anfjit.ir.types.abstract import UNBOUND
from anfjit.passes.parse import scopes, trees
from anfjit.passes.parse.liveness import used
from anfjit.passes.parse.source import OUTLINED, find_definition
from anfjit.passes.parse.trees import assign, call, compare, load, placed, when
from anfjit.passes.resolve.symbols import Symbol
from anfjit.passes.split import regions
from anfjit.passes.split.callees import Callees
from anfjit.passes.split.codes import function_like
from anfjit.passes.split.frames import may_read_frame
from anfjit.passes.split.regions import Region
from anfjit.passes.split.variables import Variables

Place = tuple[int, int]  # a line and a column
_Block = list[ast.stmt]

_ANSWER = ".answer"
_LISTS_VARIABLES = frozenset({"dir", "eval", "exec", "locals", "vars"})
_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr)
_MIN_OPERATIONS = 3  # of a run of array arithmetic


class Sites(Protocol):
    """Makes the objects that a host asks. Each has an iterator `rest`, of None, and is passed over
    for as long as that has items."""

    function: Callable[..., Any]  # the host, once it is made

    def region(self, function: types.FunctionType, text: str, has_loop: bool) -> Any:
        """Its `enter(*variables)` gives what the region gives, or None to decline."""

    def helper(self, place: Place) -> Any:
        """Its `pick(callee)` gives what to call in the callee's place."""


def make_host(
    function: types.FunctionType,
    arguments: Mapping[str, Any],
    sites: Sites,
    refused: Collection[Place] = (),
    is_split: bool = True,
) -> types.FunctionType:
    """`refused` are places where the compiler has given up. Raises `CompileError` without source.

    Unless `is_split`, the only change is that a recursion stays in the host.
    """
    found = find_definition(function)
    body: _Block = (
        [placed(ast.Return(found.body), found.body)]
        if isinstance(found, ast.Lambda)
        else found.body
    )
    bare = trees.function(function.__code__.co_name, [], body)
    bare.args = _bare_parameters(found.args)
    tree = ast.copy_location(bare, found)
    splitter = _Splitter(function, tree, arguments, sites, refused, is_split)
    tree.body = splitter.block(body)
    if not splitter.has_changed:
        return function
    host = function_like(function, tree)
    host.__defaults__, host.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    host.__qualname__ = function.__qualname__
    return host


def _bare_parameters(given: ast.arguments) -> ast.arguments:
    """Without defaults and annotations, which were evaluated when the function was defined."""

    def bare(parameters: list[ast.arg]) -> list[ast.arg]:
        return [ast.copy_location(ast.arg(parameter.arg), parameter) for parameter in parameters]

    many, named = (x and bare([x])[0] for x in (given.vararg, given.kwarg))
    keywords = bare(given.kwonlyargs)
    unset: list[ast.expr | None] = [None] * len(keywords)
    return ast.arguments(
        bare(given.posonlyargs), bare(given.args), many, keywords, unset, named, []
    )


class _Splitter:
    def __init__(
        self,
        function: types.FunctionType,
        tree: ast.FunctionDef,
        arguments: Mapping[str, Any],
        sites: Sites,
        refused: Collection[Place],
        is_split: bool,
    ) -> None:
        self._function, self._sites, self._refused = function, sites, refused
        bound = scopes.assigned(tree.body).union(scopes.parameter_names(tree.args))
        self._variables = Variables(
            tree, lambda n: n not in bound and Symbol(n, function).read() is getattr(builtins, n)
        )
        self._callees = Callees(function, self._variables.local, arguments)
        if may_read_frame(tree, self._callees):
            self._variables.keep_all()
        self.has_changed = False
        self._has_helpers = is_split
        self._has_regions = is_split and _LISTS_VARIABLES.isdisjoint(used(tree))
        self._done: dict[tuple[ast.stmt, ...], _Block] = {}  # a side exit repeats statements

    def block(self, body: _Block) -> _Block:
        result: _Block = []
        for is_arithmetic, group in itertools.groupby(body, self._is_arithmetic):
            for run in [tuple(group)] if is_arithmetic else zip(group):
                if run not in self._done:
                    made = self._arithmetic(list(run)) if is_arithmetic else self._statement(*run)
                    self._done[run] = [
                        tree if hasattr(tree, "lineno") else placed(tree, run[0]) for tree in made
                    ]
                result += self._done[run]
        return result

    def _is_arithmetic(self, tree: ast.stmt) -> bool:
        return self._callees.fusable_operations(tree) is not None and not self._was_refused(tree)

    def _was_refused(self, tree: Any) -> bool:
        start, end = (tree.lineno, tree.col_offset), (tree.end_lineno, tree.end_col_offset)
        return any(start <= place < end for place in self._refused)

    def _arithmetic(self, run: _Block) -> _Block:
        if sum(self._callees.fusable_operations(tree) or 0 for tree in run) < _MIN_OPERATIONS:
            return run
        return self._offer(self._outline(run, run), run, has_loop=False)

    def _statement(self, tree: ast.stmt) -> _Block:
        if isinstance(tree, ast.For | ast.While):
            return self._loop(tree)
        loops = (*scopes.COMPREHENSIONS, ast.GeneratorExp)
        if isinstance(tree, _SIMPLE) and any(
            isinstance(x, loops) for x in scopes.own_nodes([tree])
        ):
            if not self._callees.needs_python(tree):
                return self._offer(self._outline([tree], [tree]), [self._in_python(tree)])
        return [self._in_python(tree)]

    def _in_python(self, tree: Any) -> Any:
        """A copy whose blocks are split, and whose calls of helpers go by way of their sites."""
        if isinstance(tree, list):
            is_block = tree and tree[0] in self._variables.bound
            return self.block(tree) if is_block else list(map(self._in_python, tree))
        if not isinstance(tree, ast.AST) or isinstance(tree, (*_SCOPES, ast.Constant, ast.pattern)):
            return tree
        twin = copy.copy(tree)
        for name, child in ast.iter_fields(tree):
            setattr(twin, name, self._in_python(child))
        if isinstance(tree, ast.Call) and isinstance(twin, ast.Call):
            callee = self._callee(tree.func, twin.func)
            self.has_changed |= callee is not twin.func
            twin.func = placed(callee, tree.func)
        return twin

    def _callee(self, original: ast.expr, callee: ast.expr) -> ast.expr:
        if self._callees.is_itself(original):
            is_same = compare(callee, ast.Is, self._callees.value(original))
            return ast.IfExp(is_same, _member(self._sites, "function"), callee)
        if not (self._has_helpers and self._callees.may_have_work(original)):
            return callee
        site = self._sites.helper((original.end_lineno or 0, original.end_col_offset or 0))
        return ast.IfExp(_is_resting(site), callee, call(_member(site, "pick"), callee))

    def _loop(self, loop: ast.For | ast.While) -> _Block:
        strays = (ast.Break, ast.Continue)  # they would belong to a loop around this one
        is_open = any(isinstance(node, strays) for node in scopes.own_nodes(loop.orelse))
        tested = [loop.test] if isinstance(loop, ast.While) else [loop.target]
        if is_open or any(map(self._callees.needs_python, [*tested, *loop.orelse])):
            return [self._in_python(loop)]
        for learnt in (True, False):
            exits = dict(self._side_exits(loop.body, [], learnt, is_conditional=False))
            if all(exits.values()) and (not exits or self._can_resume(loop)):
                return self._resumable(loop, exits) if exits else self._whole_loop(loop)
        return [self._in_python(loop)]

    def _side_exits(
        self, body: _Block, onward: _Block, learnt: bool, is_conditional: bool
    ) -> Iterator[tuple[ast.stmt, _Block | None]]:
        """The statements that need Python, each with the rest of the iteration from there on.

        One that every iteration reaches has None.
        """

        def needs_python(tree: ast.AST) -> bool:
            return self._callees.needs_python(tree) or (learnt and self._was_refused(tree))

        for position, tree in enumerate(body):
            if isinstance(tree, ast.If) and not needs_python(tree.test):
                for arm in (tree.body, tree.orelse):
                    rest = [*body[position + 1 :], *onward]
                    yield from self._side_exits(arm, rest, learnt, is_conditional=True)
            elif needs_python(tree):
                yield tree, [*body[position:], *onward] if is_conditional else None
                return

    def _whole_loop(self, loop: ast.For | ast.While) -> _Block:
        if not (
            isinstance(loop, ast.For)
            and self._has_regions
            and self._callees.needs_python(loop.iter)
        ):
            return self._offer(self._outline([loop], [loop]), [self._in_python(loop)])
        # Python finds what to loop over, and the loop over that may still be compiled.
        inner, adapter, parts = copy.copy(loop), None, [loop.iter]
        match loop.iter:
            case ast.Call(func=callee, args=given, keywords=[]) if any(
                self._callees.value(callee) is function for function in (enumerate, zip)
            ) and not any(isinstance(part, ast.Starred) for part in given):
                adapter, parts = callee, given
        names = [regions.hidden(f"items{n}_", loop) for n in range(len(parts))]
        items = call(adapter, *map(load, names)) if adapter else load(names[0])
        inner.iter = placed(items, loop.iter)
        found = [assign(name, self._in_python(part)) for name, part in zip(names, parts)]
        offered = self._offer(self._outline([loop], [inner]), [self._in_python(inner)])
        return [*found, *offered, _forget(*names)]

    def _can_resume(self, loop: ast.For | ast.While) -> bool:
        match loop:
            case ast.While(orelse=[]):
                return True
            case ast.For(target=ast.Name(id=name), iter=ast.Call(func=callee), orelse=[]):
                is_own = name in self._variables.local and name not in scopes.assigned(loop.body)
                return is_own and self._callees.value(callee) is range
        return False

    def _resumable(self, loop: ast.For | ast.While, exits: Mapping[ast.stmt, Any]) -> _Block:
        """At a side exit the host finishes the iteration, and then enters the region again."""
        codes = {tree: regions.SIDE_EXIT + number for number, tree in enumerate(exits)}
        inner, rest, before, after, advance = copy.copy(loop), copy.copy(loop), [], [], []
        index: scopes.Names = scopes.NOTHING
        if isinstance(loop, ast.For) and isinstance(inner, ast.For) and isinstance(rest, ast.For):
            assert isinstance(loop.iter, ast.Call)
            index = scopes.assigned([loop.target])
            bounds = [regions.hidden(name, loop) for name in ("start", "stop", "step")]
            numbers = call(_bounds, self._in_python(loop.iter))
            before = [ast.Assign([ast.Tuple(list(map(trees.store, bounds)), ast.Store())], numbers)]
            known = bounds[: max(len(loop.iter.args), 2)]
            is_plain = not any(isinstance(x, ast.Starred) for x in loop.iter.args)
            inner.iter = rest.iter = placed(
                call(range, *map(load, known if is_plain else bounds)), loop.iter
            )
            advance = [assign(bounds[0], ast.BinOp(load(*index), ast.Add(), load(bounds[2])))]
            after = [_forget(*bounds)]
        region = regions.outline(
            self._function.__name__, self._variables, [loop], [inner], codes, index
        )
        if region is None or not self._has_regions:
            return [self._in_python(loop)]
        onward = {
            codes[tree]: [*advance, *self.block(exits[tree]), ast.Continue()] for tree in exits
        }
        offered = self._offer(region, [self._in_python(rest)], onward=onward)
        return [*before, ast.While(trees.value(True), [*offered, ast.Break()], []), *after]

    def _outline(self, place: _Block, stretch: _Block) -> Region | None:
        if not self._has_regions:
            return None
        return regions.outline(self._function.__name__, self._variables, place, stretch, {})

    def _offer(
        self,
        region: Region | None,
        otherwise: _Block,
        has_loop: bool = True,
        onward: Mapping[int, _Block] = types.MappingProxyType({}),
    ) -> _Block:
        """Statements that enter the region, and run `otherwise` if it declines."""
        if region is None:
            return otherwise
        self.has_changed = True
        function = function_like(self._function, region.tree)
        function.__qualname__ += f".<line {region.tree.lineno}>"
        OUTLINED[function] = region.tree
        site = self._sites.region(
            function, ast.dump(region.tree, include_attributes=True), has_loop
        )
        # The cheapest way to take an item from an iterator, if it has one.
        entering = ast.For(
            trees.store(_ANSWER), _member(site, "rest"), [ast.Break()], _entering(region, site)
        )
        taken: _Block = [
            when(compare(_item(place), ast.IsNot, UNBOUND), [assign(name, _item(place))])
            for place, name in enumerate(region.results, 2)
        ]
        for name in region.dropped:
            taken += [assign(name, None), _forget(name)]
        if region.returns:
            taken.append(when(compare(_item(0), ast.Eq, regions.RETURNED), [ast.Return(_item(1))]))
        if region.catches:
            taken.append(when(compare(_item(0), ast.Eq, regions.RAISED), [ast.Raise(_item(1))]))
        for how, block in onward.items():
            taken.append(when(compare(_item(0), ast.Eq, how), [_forget(_ANSWER), *block]))
        declined = compare(load(_ANSWER), ast.Is, None)
        return [
            entering,
            when(declined, otherwise, [*taken, _forget(_ANSWER)]),
        ]


_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def _bounds(numbers: range) -> tuple[int, int, int]:
    return numbers.start, numbers.stop, numbers.step


def _entering(region: Region, site: Any) -> _Block:
    operands: list[ast.expr] = list(map(load, region.given))
    steps: _Block = []
    if region.unsure:
        steps.append(
            assign(_ANSWER, ast.List([trees.value(UNBOUND)] * len(region.unsure), ast.Load()))
        )
        operands.append(ast.Starred(load(_ANSWER), ast.Load()))
    for place, name in enumerate(region.unsure):
        read = ast.Assign([_item(place, ast.Store())], load(name))
        unset = ast.ExceptHandler(trees.value(NameError), None, [ast.Pass()])
        steps.append(ast.Try([read], [unset], [], []))
    return [*steps, assign(_ANSWER, call(_member(site, "enter"), *operands))]


def _is_resting(site: Any) -> ast.expr:
    return compare(call(next, _member(site, "rest"), False), ast.Is, None)


def _member(owner: Any, name: str) -> ast.expr:
    return ast.Attribute(trees.value(owner), name, ast.Load())


def _item(place: int, context: ast.expr_context | None = None) -> ast.expr:
    return ast.Subscript(load(_ANSWER), trees.value(place), context or ast.Load())


def _forget(*names: str) -> ast.stmt:
    return ast.Delete([ast.Name(name, ast.Del()) for name in names])
