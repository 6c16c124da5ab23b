"""One typed graph per function and signature, with a fixed point over recursion."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from anfjit.ir.errors import AlwaysRaises, CompileError
from anfjit.ir.graph import FuncGraph, Node, Reference
from anfjit.ir.types.abstract import NEVER, Abstract, Tuple, has_containers
from anfjit.ir.types.kinds import Kind
from anfjit.ir.types.lattice import family, join, widen
from anfjit.ir.types.typed_dicts import is_typed_dict
from anfjit.passes.library.autodiff.levels import Derivatives
from anfjit.passes.library.interface import Global, NeedsPlace
from anfjit.passes.library.meta import kind_of
from anfjit.passes.library.numba.dialect import Dialect
from anfjit.passes.library.python import strings
from anfjit.passes.parse import intrinsics
from anfjit.passes.resolve.arguments import bind_arguments
from anfjit.passes.specialize.declared import admit
from anfjit.passes.specialize.expansions import expand
from anfjit.passes.specialize.interpreter import Interpreter

MAX_NESTED_INSTANCES = 12


@dataclass(eq=False)
class Instance:
    source: FuncGraph
    signature: tuple[Abstract, ...]
    graph: FuncGraph
    path: list[object]
    result: Abstract = NEVER
    is_recursive: bool = False
    depends_on_place: bool = True  # until it is finished, and has asked no local question


@dataclass
class Instances(Global):
    by_key: dict[object, Instance] = field(default_factory=dict)
    active: list[Instance] = field(default_factory=list)

    def above(self, source: FuncGraph) -> list[Instance]:
        """The calls of a function that are under way."""
        return [instance for instance in self.active if instance.source is source]


def _forget(s: Interpreter, keep: int) -> None:
    """All but the first instances."""
    known = s.state(Instances).by_key
    for key in list(known)[keep:]:
        del known[key]


@dataclass(frozen=True)
class Code:
    """The label of a closure. It hides the untyped graph from walks over the typed one."""

    graph: FuncGraph

    def __repr__(self) -> str:
        return self.graph.name


def unbind(
    s: Interpreter, partial: Node, positional: list[Node], keywords: dict[str, Node]
) -> tuple[Node, list[Node], dict[str, Node]]:
    """The label of a `partial` record names its last items, which go by keyword."""
    assert isinstance(partial.type, Tuple)
    (function, *bound), names = s.items(partial), partial.type.label or ()
    count = len(bound) - len(names)
    return function, bound[:count] + positional, dict(zip(names, bound[count:])) | keywords


@contextmanager
def _calling(s: Interpreter, arguments: list[Node]) -> Iterator[None]:
    """Restate an error in the callee in the caller's terms."""
    try:
        with s.blame.passing(arguments):
            yield
    except CompileError as error:
        if error.span is not None and s.span is not None:
            error.span = error.span.called_from(s.span)
        raise


def call_graph(
    s: Interpreter, source: FuncGraph, positional: list[Node], keywords: dict[str, Node]
) -> Node:
    arguments = list(_bind(s, source, positional, keywords))
    if source.derivative is not None:
        return _call_whole(s, source, arguments)
    if source.is_library:
        return expand(s, source, arguments)
    above = [instance.signature for instance in s.state(Instances).above(source)]
    for position, *earlier in zip(range(len(arguments)), *above[-2:], strict=True):
        if len(above) > 1 and arguments[position].type not in earlier:  # a new string at each level
            arguments[position] = s.call(strings.stored, arguments[position])
    signature = _bounded_signature(s, source, tuple(node.type for node in arguments))
    refusal = CompileError(f"`{source.name}` calls itself with ever new types", s.span)
    with _calling(s, arguments), s.budget.fixed_point(0, refusal) as levels:
        for level in (*above, signature) if above else ():
            levels.observe(enumerate(level))
        instance = instantiate(s, source, signature)
    return s.write(instance.result, instance.graph, *arguments)


def _call_whole(s: Interpreter, source: FuncGraph, arguments: list[Node]) -> Node:
    """A library function with a derivative of its own stays one node, for `autodiff` to find."""
    span, s.span = s.span, None
    try:
        with s.blame.passing(arguments):
            instance = instantiate(s, source, tuple(node.type for node in arguments))
    finally:
        s.span = span
    instance.graph.is_library, instance.graph.derivative = True, source.derivative
    return s.write(instance.result, instance.graph, *arguments)


def call_library(
    s: Interpreter, source: FuncGraph, reference: Reference, arguments: list[Node]
) -> Node:
    """A NumPy call stays one node, whose graph has the call's own arguments as parameters."""
    count = len(arguments) - len(reference.keywords)

    def body(*given: Node) -> Node:
        keywords = dict(zip(reference.keywords, given[count:], strict=True))
        span, s.span = s.span, None  # the graph is shared; inlining gives it each call's line
        try:
            return call_graph(s, source, list(given[:count]), keywords)
        finally:
            s.span = span

    signature = tuple(node.type for node in arguments)
    names = [*(f"x{position}" for position in range(count)), *reference.keywords]
    with _calling(s, arguments):
        instance = _memoised(s, (reference, signature), source, signature, names, body)
    instance.graph.name = getattr(reference.function, "__name__", source.name)
    instance.graph.reference, instance.graph.is_library = reference, True
    return s.write(instance.result, instance.graph, *arguments)


def call_outlined(s: Interpreter, source: FuncGraph, arguments: list[Node]) -> Node:
    span, s.span = s.span, None  # as for a NumPy call
    try:
        instance = instantiate(s, source, tuple(node.type for node in arguments))
    finally:
        s.span = span
    instance.graph.is_library = True
    return s.write(instance.result, instance.graph, *arguments)


def instantiate(s: Interpreter, source: FuncGraph, signature: tuple[Abstract, ...]) -> Instance:
    names = [parameter.name for parameter in source.parameters]
    key = source, signature, s.state(Derivatives).levels, s.state(Dialect).key

    def body(*given: Node) -> Node:
        return s.run(source, admit(s, source, given), {})

    instance = _memoised(s, key, source, signature, names, body)
    instance.graph.reference = source.reference
    return instance


def _bind(
    s: Interpreter, source: FuncGraph, positional: list[Node], keywords: dict[str, Node]
) -> list[Node]:
    def record(kind: Kind, label: object, *items: Node) -> Node:
        """`*args` may take in a tuple of unknown length: see `spreading`."""
        stars = [kind_of(item.type) == Kind.STARRED for item in items]
        if not any(stars):
            return s.record(kind, label, *items)
        parts = (s.item(x, 0) if star else s.pack(x) for x, star in zip(items, stars, strict=True))
        return s.call(intrinsics.join_tuples, *parts)

    signature = source.signature
    if not keywords and len(positional) == len(source.parameters):
        kinds = [p.kind for p in signature.parameters.values()] if signature else []
        if not kinds or kinds[-1] < kinds[-1].VAR_POSITIONAL:
            return positional
    try:
        if signature is None:
            raise TypeError(f"takes {len(source.parameters)} positional arguments")
        return list(map(s.outside, bind_arguments(signature, positional, keywords, record)))
    except TypeError as error:
        raise AlwaysRaises(TypeError(f"{source.name}(): {error}")) from None


def _bounded_signature(
    s: Interpreter, source: FuncGraph, signature: tuple[Abstract, ...]
) -> tuple[Abstract, ...]:
    """A recursive call forgets the numbers and extents that differ from the call above it."""
    above = s.state(Instances).above(source)
    if not above:
        return signature
    if len(above) >= MAX_NESTED_INSTANCES:
        raise CompileError(f"`{source.name}` calls itself with ever new types")
    return tuple(map(_bounded, above[-1].signature, signature))


def _bounded(old: Abstract, new: Abstract) -> Abstract:
    if family(old) != family(new):
        return widen(new)
    if isinstance(old, Tuple) and isinstance(new, Tuple):
        if any(map(is_typed_dict, old.items + new.items)):  # as in `*trees`
            return replace(new, items=tuple(map(_bounded, old.items, new.items)))
    return join(old, new)


def _memoised(
    s: Interpreter,
    key: object,
    source: FuncGraph,
    signature: tuple[Abstract, ...],
    names: Sequence[str],
    body: Callable[..., Node],
) -> Instance:
    known = s.state(Instances)
    if (instance := known.by_key.get(key) or s.memo.instances.get(key)) is not None:
        if instance.depends_on_place:
            s.depend_on_place()
        instance.is_recursive |= instance in known.active
        return known.by_key.setdefault(key, instance)
    graph = FuncGraph(source.name)
    graph.span = source.span
    for name, abstract in zip(names, signature, strict=True):
        graph.add_parameter(name, abstract)
    older, asked = len(known.by_key), s.local_questions
    # The path names the sites of containers. Every level of a recursion shares the first one's.
    saved, copies, s.copies = s.path, s.copies, 1
    s.path = list(next((above.path for above in known.above(source)), saved))
    instance = known.by_key[key] = Instance(source, signature, graph, list(s.path))
    known.active.append(instance)

    def settled(*parameters: Node) -> Node:
        result = body(*parameters)
        return s.call(strings.stored, result) if strings.is_unsettled(instance.result) else result

    refusal = CompileError(f"`{source.name}` returns ever new types", source.span)
    try:
        with s.budget.fixed_point(MAX_NESTED_INSTANCES, refusal) as rounds:
            for _ in rounds:
                result = s.fill(graph, settled)
                if not instance.is_recursive:
                    instance.result = result
                if join(instance.result, result) == instance.result:
                    instance.depends_on_place = s.local_questions > asked
                    if not instance.depends_on_place and not any(map(has_containers, signature)):
                        s.memo.instances[key] = instance
                    return instance
                # The recursive calls assumed too little, and so did all that was built on them.
                instance.result = join(instance.result, widen(result))
                rounds.observe([(None, instance.result)])
                graph.order = []
                _forget(s, older + 1)
        raise refusal
    except (CompileError, NeedsPlace):
        _forget(s, older)
        raise
    finally:
        known.active.pop()
        s.path, s.copies = saved, copies
