"""The built-in actions, and where each may stand in a pipeline.

Each imports its part of the compiler when it runs, so that `import anfjit` stays quick.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anfjit.ir.errors import PipelineError
from anfjit.ir.primitive import Primitive
from anfjit.pipeline.checks import running_pass, verify_graph, verify_loops
from anfjit.pipeline.config import plugins
from anfjit.pipeline.resource import Resource


@dataclass(frozen=True)
class Action:
    run: Callable[..., object]
    needs: tuple[str, ...]  # actions that must come earlier
    not_after: tuple[str, ...]  # actions that must not


ACTIONS: dict[str, Action] = {}
_EMITTED = ("task_emit", "execute")
_Function = Callable[..., None]


def _action(
    needs: tuple[str, ...] = (), not_after: tuple[str, ...] = ()
) -> Callable[[_Function], _Function]:
    def register(run: _Function) -> _Function:
        ACTIONS[run.__name__] = Action(run, needs, not_after)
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

    resource.graph, resource.fallbacks = specialize(
        resource.graph, resource.abstracts, resource.bindings, resource.strict or resource.whole
    )
    if resource.whole:
        # Machine code looks at the sizes of the integers that it is given, and gives way at once.
        take_precautions(
            resource.graph, Risk.IF_IMMODEST if resource.backend == "native" else Risk.NONE
        )


@_action(
    needs=("abstract_specialize",), not_after=("auto_monad", "optimize", "validate", *_EMITTED)
)
def data_parallel(resource: Resource) -> None:
    from anfjit.passes.distributed.data_parallel import data_parallel

    data_parallel(resource.graph)


@_action(needs=("abstract_specialize",), not_after=_EMITTED)
def auto_monad(resource: Resource) -> None:
    from anfjit.passes.analysis.effects import order_effects

    order_effects(resource.graph)


@_action(needs=("abstract_specialize",), not_after=_EMITTED)
def optimize(resource: Resource, passes: Sequence[str] | None = None) -> None:
    from anfjit.passes.catalog import DEFAULT_PASSES

    names = DEFAULT_PASSES if passes is None else passes
    run_graph_passes(resource, names if "autodiff" in names else ["autodiff", *names])
    if resource.graph.explicit_effects:  # inlining brings in effects that have no edges yet
        auto_monad(resource)


@_action(needs=("abstract_specialize",))
def validate(resource: Resource) -> None:
    from anfjit.ir import verify
    from anfjit.ir.graph import all_nodes

    if resource.backend == "native":
        from anfjit.passes.lower import supports
    else:  # a user's back end is left to say what it lacks
        from anfjit.backends.vm import supports

    _expand_derivatives(resource)
    verify(resource.graph, typed=True)
    for node in all_nodes(resource.graph):
        if isinstance(node.callee, Primitive) and not supports(node.callee):
            raise PipelineError(
                f"the back end `{resource.backend}` has no primitive `{node.callee.name}`"
            )


@_action(needs=("abstract_specialize",), not_after=_EMITTED)
def task_emit(
    resource: Resource,
    backend: str = "native",
    passes: Sequence[str] | None = None,
    provider: str | None = None,
    device: str | None = None,
) -> None:
    _expand_derivatives(resource)
    if backend in ENGINES:
        resource.results["compiled"] = _emit_engine(resource, passes, backend, provider or device)
        return
    if backend in BACKENDS:
        resource.results["compiled"] = BACKENDS[backend](resource, passes)
        return
    emit = plugins.load("back end", backend, "task_emit")
    run_graph_passes(resource, passes or ())
    if not callable(resource.results.setdefault("compiled", emit(resource))):
        raise PipelineError(f"the back end `{backend}` must return a callable")


@_action(needs=("abstract_specialize",), not_after=("execute",))
def execute(resource: Resource) -> None:
    if "compiled" not in resource.results:
        task_emit(resource)
    resource.results["output"] = resource.results["compiled"]


def _expand_derivatives(resource: Resource) -> None:
    """For pipelines without `optimize`: no back end runs a derivative that is still a marker."""
    from anfjit.passes.catalog import autodiff

    autodiff(resource.graph)


def run_graph_passes(resource: Resource, names: Sequence[str]) -> None:
    from anfjit.ir import verify
    from anfjit.passes.catalog import GRAPH_PASSES, invalidating_fusion

    for name in names:
        run = GRAPH_PASSES.get(name) or invalidating_fusion(plugins.load("pass", name, "passes"))
        with running_pass(resource, name):
            run(resource.graph)
            if name in GRAPH_PASSES:
                verify_graph(resource)
            else:
                settle_types(resource)
                verify(resource.graph, typed=True)


def settle_types(resource: Resource) -> None:
    """A user's pass or action may leave calls that only the specialiser can type."""
    from anfjit.ir.graph import all_nodes

    if any(node.abstract is None for node in all_nodes(resource.graph)):
        earlier = resource.fallbacks
        abstract_specialize(resource)
        resource.fallbacks = earlier + resource.fallbacks


def _emit_vm(resource: Resource, passes: Sequence[str] | None) -> Callable[..., Any]:
    from anfjit.backends.vm import compile_graph
    from anfjit.passes.analysis.outside import calls_with_effects

    run_graph_passes(resource, passes or ())
    return compile_graph(
        resource.graph, calls_with_effects(resource.graph) if resource.whole else None
    )


def _emit_native(resource: Resource, passes: Sequence[str] | None) -> Callable[..., Any]:
    from anfjit.backends.native import compile_loops
    from anfjit.passes.catalog import DEFAULT_LOWERING, LOOP_PASSES
    from anfjit.passes.lower import lower
    from anfjit.passes.schedule.references import count_references

    seen = resource.bindings.looked_up, resource.bindings.containers
    names = DEFAULT_LOWERING if passes is None else passes
    run_graph_passes(resource, [name for name in names if name not in LOOP_PASSES])
    with running_pass(resource, "lower"):
        module = resource.results["loops"] = lower(resource.graph, *seen, resource.whole)
        verify_loops(module)
    loop_passes = [(name, LOOP_PASSES[name]) for name in names if name in LOOP_PASSES]
    for name, run in [*loop_passes, ("count_references", count_references)]:
        with running_pass(resource, name):
            run(module)
            verify_loops(module)
    return compile_loops(module)


def _emit_engine(
    resource: Resource, passes: Sequence[str] | None, name: str, hardware: str | None = None
) -> Callable[..., Any]:
    from anfjit.backends.onnx import runtimes

    engine = runtimes.ENGINES[name](hardware)  # first, as it says which extra is missing
    from anfjit.backends.onnx.program import Program
    from anfjit.backends.onnx.walker import has_shortcut
    from anfjit.passes.optimize.inline import inline

    with running_pass(resource, "inline"):
        inline(resource.graph, keep=has_shortcut)
    reference = _emit_vm(resource, passes)
    return Program(resource.graph, engine, reference)


# The outside engines, each with the option of `task_emit` that chooses its hardware.
ENGINES = {"onnxruntime": "provider", "openvino": "device"}
BACKENDS: dict[str, Callable[..., Any]] = {
    "native": _emit_native,
    "vm": _emit_vm,
    **{name: functools.partial(_emit_engine, name=name) for name in ENGINES},
}
