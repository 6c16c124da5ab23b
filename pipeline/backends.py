"""The back ends: what each supports, the passes that it runs, and how it makes a callable.

Each imports its part of the compiler when it runs, so that `import anfjit` stays quick.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from anfjit.ir.errors import PipelineError
from anfjit.ir.primitive import Primitive
from anfjit.pipeline.checks import running_pass, verify_loops
from anfjit.pipeline.config import plugins
from anfjit.pipeline.resource import Resource

RunPasses = Callable[[Resource, Sequence[str]], None]


@dataclass(frozen=True)
class Emission:
    """What `task_emit` asks of a back end."""

    passes: Sequence[str] | None  # None for the usual ones
    hardware: str | None
    run_graph_passes: RunPasses


@dataclass(frozen=True)
class Backend:
    """The base class is a user's back end: `name` names the function that makes the callable."""

    name: str
    hardware_option: str | None = None  # the option of `task_emit` that chooses its hardware

    is_native: ClassVar[bool] = False  # it makes machine code, by way of the loop IR
    can_call_python: ClassVar[bool] = True  # if not, nothing can be left to Python

    def supports(self, primitive: Primitive) -> bool:
        """What `vm` can run. A back end that has less is left to say so itself."""
        from anfjit.backends.vm import supports

        return supports(primitive)

    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        make = plugins.load("back end", self.name, "task_emit")
        job.run_graph_passes(resource, job.passes or ())
        if not callable(compiled := resource.results.setdefault("compiled", make(resource))):
            raise PipelineError(f"the back end `{self.name}` must return a callable")
        return compiled


class Vm(Backend):
    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        from anfjit.backends.vm import compile_graph
        from anfjit.passes.analysis.outside import calls_with_effects

        job.run_graph_passes(resource, job.passes or ())
        lasting = calls_with_effects(resource.graph) if resource.undoes else None
        return compile_graph(resource.graph, lasting)


class Native(Backend):
    is_native = True

    def supports(self, primitive: Primitive) -> bool:
        from anfjit.passes.lower import supports

        return supports(primitive)

    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        from anfjit.backends.native import compile_loops
        from anfjit.backends.native.target import host
        from anfjit.ir.loops.hardware import Hardware
        from anfjit.passes.catalog import DEFAULT_LOWERING, KERNEL_PASSES, LOOP_PASSES
        from anfjit.passes.lower import lower
        from anfjit.passes.schedule.kernels.lowering import lower_kernels
        from anfjit.passes.schedule.references import count_references

        seen = resource.bindings.looked_up, resource.bindings.containers
        names = DEFAULT_LOWERING if job.passes is None else job.passes
        on_loops = [name for name in names if name in LOOP_PASSES]
        others = [name for name in names if name not in LOOP_PASSES]
        first = others.index("find_kernels") if "find_kernels" in others else len(others)
        job.run_graph_passes(resource, others[:first])
        with running_pass(resource, "lower"):
            module = lower(resource.graph, *seen, resource.undoes, resource.fastmath)
            resource.results["loops"] = module
            verify_loops(module)
        module.hardware = Hardware(host().vector_bytes)
        passes = [(name, KERNEL_PASSES.get(name) or _on_kernels(name)) for name in others[first:]]
        passes += [("lower_kernels", lower_kernels)] * bool(passes)
        passes += [(name, LOOP_PASSES[name]) for name in on_loops]
        for name, run in [*passes, ("count_references", count_references)]:
            with running_pass(resource, name):
                run(module)
                verify_loops(module)
        return compile_loops(module)


def _on_kernels(name: str) -> Callable[[Any], None]:
    """A user's pass takes one kernel at a time."""
    run = plugins.load("pass", name, "passes")

    def apply(module: Any) -> None:
        for kernel in module.kernels:
            run(kernel)

    return apply


class Engine(Vm):
    """An outside engine, which takes ONNX. `vm` repeats a call that fails there."""

    can_call_python = False

    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        from anfjit.backends.onnx import runtimes

        # This comes first, as it says which extra is missing.
        engine = runtimes.ENGINES[self.name](job.hardware)
        from anfjit.backends.onnx.program import Program
        from anfjit.backends.onnx.walker import converts_whole
        from anfjit.passes.optimize.inline import inline

        with running_pass(resource, "inline"):
            inline(resource.graph, keep=converts_whole)
        reference = super().emit(resource, job)
        return Program(resource.graph, engine, reference)


NATIVE = Native("native")
BACKENDS: dict[str, Backend] = {
    own.name: own
    for own in (NATIVE, Vm("vm"), Engine("onnxruntime", "provider"), Engine("openvino", "device"))
}


def backend_named(name: str) -> Backend:
    return BACKENDS.get(name) or Backend(name)
