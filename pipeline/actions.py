"""The built-in actions, and where each may stand in a pipeline.

Each imports its part of the compiler when it runs, so that `import anfjit` stays quick.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from anfjit.ir.errors import PipelineError
from anfjit.ir.primitive import Primitive
from anfjit.pipeline.backends import NATIVE, Emission, backend_named
from anfjit.pipeline.checks import running_pass, verify_graph
from anfjit.pipeline.config.entries import Entry, name_of, users_pass
from anfjit.pipeline.resource import Resource


@dataclass(frozen=True)
class Action:
    run: Callable[..., object]
    needs: tuple[str, ...]  # actions that must come earlier
    not_after: tuple[str, ...]  # actions that must not
    keeps_meaning: bool  # the code still does what the source does


ACTIONS: dict[str, Action] = {}
_EMITTED = ("task_emit", "execute")
_Function = Callable[..., None]


def _action(
    needs: tuple[str, ...] = (), not_after: tuple[str, ...] = (), keeps_meaning: bool = True
) -> Callable[[_Function], _Function]:
    def register(run: _Function) -> _Function:
        ACTIONS[run.__name__] = Action(run, needs, not_after, keeps_meaning)
        return run

    return register


@_action(not_after=("parse",))
def parse(resource: Resource) -> None:
    from anfjit.passes.parse import parse

    resource.graph = parse(resource.source)


@_action(needs=("parse",), not_after=("symbol_resolve",))
def symbol_resolve(resource: Resource) -> None:
    from anfjit.passes.resolve.bindings import resolve_symbols

    resolve_symbols(resource.graph, resource.bindings)


@_action(needs=("symbol_resolve",), not_after=("abstract_specialize",))
def inference_opt_prepare(resource: Resource) -> None:
    from anfjit.passes.resolve.variadic import unpack_calls

    unpack_calls(resource.graph)


@_action(needs=("symbol_resolve",), not_after=("abstract_specialize",))
def abstract_specialize(resource: Resource) -> None:
    from anfjit.passes.analysis.outside import take_precautions
    from anfjit.passes.analysis.ranges import Risk
    from anfjit.passes.specialize import specialize

    source = resource.graph
    resource.graph, resource.fallbacks = specialize(
        source, resource.abstracts, resource.bindings, resource.strict, resource.whole
    )
    resource.graph.names = source.names
    if resource.whole:
        # Machine code looks at the sizes of the integers that it is given, and gives way at once.
        is_native = backend_named(resource.backend).is_native
        take_precautions(resource.graph, Risk.IF_LARGE_INPUT if is_native else Risk.NONE)


@_action(
    needs=("abstract_specialize",),
    not_after=("auto_monad", "optimize", "validate", *_EMITTED),
    keeps_meaning=False,
)
def data_parallel(resource: Resource, bucket_bytes: int | None = None) -> None:
    from anfjit.passes.distributed.data_parallel import data_parallel

    resource.results["trained_weights"] = data_parallel(resource.graph, bucket_bytes)


@_action(needs=("abstract_specialize",), not_after=_EMITTED)
def auto_monad(resource: Resource) -> None:
    from anfjit.passes.analysis.effects import order_effects

    order_effects(resource.graph)


@_action(needs=("abstract_specialize",), not_after=_EMITTED)
def optimize(resource: Resource, passes: Sequence[Entry] | None = None) -> None:
    from anfjit.passes.catalog import DEFAULT_PASSES

    names = DEFAULT_PASSES if passes is None else passes
    run_graph_passes(resource, names if "autodiff" in names else ["autodiff", *names])
    if resource.graph.explicit_effects:  # inlining brings in effects that have no edges yet
        auto_monad(resource)


@_action(needs=("data_parallel", "optimize"), not_after=_EMITTED, keeps_meaning=False)
def sharded(resource: Resource) -> None:
    from anfjit.pipeline.sharding import shard

    shard(resource)
    if resource.graph.explicit_effects:
        auto_monad(resource)


@_action(needs=("abstract_specialize",))
def validate(resource: Resource) -> None:
    from anfjit.ir import verify
    from anfjit.ir.graph import all_nodes

    backend = backend_named(resource.backend)
    _expand_derivatives(resource)
    verify(resource.graph, typed=True)
    for node in all_nodes(resource.graph):
        if isinstance(node.callee, Primitive) and not backend.supports(node.callee):
            raise PipelineError(
                f"the back end `{resource.backend}` has no primitive `{node.callee.name}`"
            )


@_action(needs=("abstract_specialize",), not_after=_EMITTED)
def task_emit(
    resource: Resource,
    backend: str = NATIVE.name,
    passes: Sequence[Entry] | None = None,
    provider: str | None = None,
    device: str | int | None = None,
) -> None:
    _expand_derivatives(resource)
    target, hardware = backend_named(backend), provider or (None if device is None else str(device))
    job = Emission(target.usual_passes if passes is None else passes, hardware, run_graph_passes)
    resource.results["compiled"] = target.emit(resource, job)


@_action(needs=("abstract_specialize",), not_after=("execute",))
def execute(resource: Resource) -> None:
    if "compiled" not in resource.results:
        task_emit(resource)
    output = resource.results["compiled"]
    for wrap in resource.wrappers:
        output = wrap(output)
    resource.results["output"] = output


def _expand_derivatives(resource: Resource) -> None:
    """For pipelines without `optimize`: no back end runs a derivative that is still a marker."""
    from anfjit.passes.catalog import autodiff

    autodiff(resource.graph)


def run_graph_passes(resource: Resource, entries: Sequence[Entry]) -> None:
    from anfjit.ir import verify
    from anfjit.passes.catalog import GRAPH_PASSES, invalidating_fusion

    for entry in entries:
        if isinstance(entry, str) and entry in GRAPH_PASSES:
            with running_pass(resource, entry):
                GRAPH_PASSES[entry](resource.graph)
                verify_graph(resource)
            continue
        run = invalidating_fusion(users_pass(entry))
        with running_pass(resource, name_of(entry)):
            _adopt(resource, run(resource.graph))
            settle_types(resource)
            verify(resource.graph, typed=True)


def _adopt(resource: Resource, answer: object) -> None:
    """A user's pass may return the graph to go on with."""
    from anfjit.ir import FuncGraph
    from anfjit.ir.types.fitting import fits

    if not isinstance(answer, FuncGraph):
        return
    old, new = len(resource.graph.parameters), len(answer.parameters)
    if old != new:
        raise PipelineError(f"it returned a graph of {new} parameters, in place of {old}")
    for own, given in zip(resource.graph.parameters, answer.parameters):
        if own.abstract is None or given.abstract is None or own.abstract == given.abstract:
            continue
        if not fits(own.abstract, given.abstract):
            raise PipelineError(
                f"it returned a graph that takes {given.abstract}, in place of {own.abstract}"
            )
    resource.graph = answer


def settle_types(resource: Resource) -> None:
    """A user's pass or action may leave calls that only the specialiser can type."""
    from anfjit.ir.graph import all_nodes

    if any(node.abstract is None for node in all_nodes(resource.graph)):
        earlier = resource.fallbacks
        abstract_specialize(resource)
        resource.fallbacks = earlier + resource.fallbacks
