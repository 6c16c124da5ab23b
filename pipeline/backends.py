"""The back ends: what each supports, the passes that it runs, and how it makes a callable.

Each imports its part of the compiler when it runs, so that `import anfjit` stays quick.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from anfjit.backends.native.availability import require_native
from anfjit.ir.errors import PipelineError
from anfjit.ir.primitive import Primitive
from anfjit.pipeline.checks import running_pass, verify_loops
from anfjit.pipeline.config import plugins
from anfjit.pipeline.config.entries import Entry, name_of, users_pass
from anfjit.pipeline.resource import Resource

if TYPE_CHECKING:
    from anfjit.backends.timers import Timers

RunPasses = Callable[[Resource, Sequence[Entry]], None]


@dataclass(frozen=True)
class Emission:
    """What `task_emit` asks of a back end."""

    passes: Sequence[Entry]
    hardware: str | None
    run_graph_passes: RunPasses


@dataclass(frozen=True)
class Backend:
    """The base class is a user's back end: `name` names the function that makes the callable."""

    name: str
    hardware_option: str | None = None  # the option of `task_emit` that chooses its hardware

    is_native: ClassVar[bool] = False  # it makes machine code, by way of the loop IR
    can_call_python: ClassVar[bool] = True  # if not, nothing can be left to Python

    @property
    def usual_passes(self) -> Sequence[str]:
        return ()

    def supports(self, primitive: Primitive) -> bool:
        """What `vm` can run. A back end that has less is left to say so itself."""
        from anfjit.backends.vm import supports

        return supports(primitive)

    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        make = plugins.load("back end", self.name, "task_emit")
        job.run_graph_passes(resource, job.passes)
        if not callable(compiled := resource.results.setdefault("compiled", make(resource))):
            raise PipelineError(f"the back end `{self.name}` must return a callable")
        return _timed_as_a_whole(compiled, resource)

    def timers(self) -> Timers:
        """For a profile of its code."""
        from anfjit.backends.timers import Timers

        return Timers()

    def timing(self, timers: Timers, hardware: str | None) -> AbstractContextManager[None]:
        """Around the call that is profiled."""
        return nullcontext()

    def ready(self, function: Any, resource: Resource) -> Any:
        """What to call in place of its machine code, which may be from the disk cache."""
        return function

    def visitors(self, values: tuple[Any, ...]) -> Any:
        """If some of a call's arguments are on its device: see `backends/gpu/visitors.py`."""
        return None


def _timed_as_a_whole(compiled: Callable[..., Any], resource: Resource) -> Callable[..., Any]:
    """For a profile of code that cannot say which place it is at."""
    if (timers := resource.timers) is None:
        return compiled
    from anfjit.backends.timers import Activity

    place = timers.number(resource.graph.span, Activity.COMPILED)

    def timed(*arguments: Any) -> Any:
        with timers.at(place):
            return compiled(*arguments)

    return timed


class Vm(Backend):
    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        from anfjit.backends.vm import compile_graph
        from anfjit.passes.analysis.outside import calls_with_effects

        job.run_graph_passes(resource, job.passes)
        lasting = calls_with_effects(resource.graph) if resource.undoes else None
        return compile_graph(resource.graph, lasting, resource.timers)


class Native(Backend):
    is_native = True

    @property
    def usual_passes(self) -> Sequence[str]:
        from anfjit.passes.catalog import DEFAULT_LOWERING

        return DEFAULT_LOWERING

    def supports(self, primitive: Primitive) -> bool:
        from anfjit.passes.lower import supports

        return supports(primitive)

    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        return _machine_code(_scheduled(resource, job), resource)

    def timers(self) -> Timers:
        from anfjit.backends.native.timing import NativeTimers

        return NativeTimers()


class Device(Native):
    """Native code on the host, which launches its parallel loops on a device."""

    @property
    def usual_passes(self) -> Sequence[str]:
        from anfjit.passes.catalog import DEVICE_LOWERING

        return DEVICE_LOWERING

    def emit(self, resource: Resource, job: Emission) -> Callable[..., Any]:
        from anfjit.backends.gpu import attach, open_device
        from anfjit.passes.schedule.device.offload import offload

        open_device(self.name, job.hardware)  # first, as it says what is missing
        module = _scheduled(resource, job, offload)
        resource.results[self.name] = attach(module, self.name, job.hardware)
        return self.ready(_machine_code(module, resource), resource)  # type: ignore[no-any-return]

    def timing(self, timers: Timers, hardware: str | None) -> AbstractContextManager[None]:
        from anfjit.backends.gpu import open_device
        from anfjit.backends.gpu.timing import timed

        return timed(open_device(self.name, hardware), timers)

    def ready(self, function: Any, resource: Resource) -> Any:
        from anfjit.backends.gpu import device_of
        from anfjit.backends.gpu.weights import KeepingWeights

        known = {own.read: symbol.weight for symbol, own in resource.bindings.externals.items()}
        found = enumerate(map(known.get, function.externals))
        weights = {position: weight for position, weight in found if weight is not None}
        device = device_of(function.objects)
        return KeepingWeights(function, device, weights) if weights else function


class Cuda(Device):
    def visitors(self, values: tuple[Any, ...]) -> Any:
        from anfjit.backends.gpu.visitors import Visitors

        return Visitors.among(values)


def _machine_code(module: Any, resource: Resource) -> Callable[..., Any]:
    from anfjit.backends.native import compile_loops
    from anfjit.ir import prim
    from anfjit.ir.graph import all_nodes

    if resource.timers is None:
        return compile_loops(module)
    in_python = {node.span for node in all_nodes(resource.graph) if node.callee is prim.py_call}
    return compile_loops(module, resource.timers, in_python)


def _scheduled(
    resource: Resource, job: Emission, offload: Callable[[Any], None] | None = None
) -> Any:
    """The graph as a module of the loop IR, after all its passes."""
    require_native()
    from anfjit.backends.native.target import host
    from anfjit.ir.loops.hardware import Hardware
    from anfjit.passes.catalog import LOOP_PASSES
    from anfjit.passes.lower import lower
    from anfjit.passes.schedule.kernels.lowering import lower_kernels
    from anfjit.passes.schedule.references import count_references

    seen = resource.bindings.looked_up, resource.bindings.containers
    on_loops = [(x, LOOP_PASSES[x]) for x in job.passes if isinstance(x, str) and x in LOOP_PASSES]
    others = job.passes[: len(job.passes) - len(on_loops)]
    first = others.index("find_kernels") if "find_kernels" in others else len(others)
    job.run_graph_passes(resource, others[:first])
    with running_pass(resource, "lower"):
        modes = resource.undoes, resource.fastmath, offload is not None, resource.timers is None
        module = resource.results["loops"] = lower(resource.graph, *seen, *modes)
        verify_loops(module)
    module.hardware = Hardware(host().vector_bytes)
    passes = [(name_of(entry), _kernel_pass(entry)) for entry in others[first:]]
    passes += [("lower_kernels", lower_kernels)] * bool(passes)
    if offload is not None:  # once the independent loops are known, and before any is rewritten
        on_loops.insert(
            [name for name, _ in on_loops[:1]] == ["version_loops"], ("offload", offload)
        )
    for name, run in [*passes, *on_loops, ("count_references", count_references)]:
        with running_pass(resource, name):
            run(module)
            verify_loops(module)
    return module


def _kernel_pass(entry: Entry) -> Callable[[Any], None]:
    """A user's pass takes one kernel at a time."""
    from anfjit.passes.catalog import KERNEL_PASSES

    if isinstance(entry, str) and entry in KERNEL_PASSES:
        return KERNEL_PASSES[entry]
    run = users_pass(entry)

    def apply(module: Any) -> None:
        for kernel in module.kernels:
            answer = run(kernel)
            if isinstance(answer, type(kernel)) and answer is not kernel:
                raise PipelineError("it returned another kernel; set `kernel.schedule` instead")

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
        from anfjit.passes.optimize.inline import expand_calls

        with running_pass(resource, "inline"):
            expand_calls(resource.graph, keep=converts_whole)
        reference = super().emit(resource, job)
        return _timed_as_a_whole(Program(resource.graph, engine, reference), resource)


NATIVE = Native("native")
BACKENDS: dict[str, Backend] = {
    own.name: own
    for own in (
        *(NATIVE, Vm("vm"), Cuda("cuda", "device"), Device("opencl", "device")),
        *(Engine("onnxruntime", "provider"), Engine("openvino", "device")),
    )
}


def backend_named(name: str) -> Backend:
    return BACKENDS.get(name) or Backend(name)
