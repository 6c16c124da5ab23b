"""The engines themselves."""

from __future__ import annotations

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from anfjit.backends.onnx.installation import imported
from anfjit.backends.onnx.tensors import Target
from anfjit.ir.errors import CompileError, PipelineError
from anfjit.ir.source import Span

if TYPE_CHECKING:
    from anfjit.backends.onnx.model import Model

Session = Callable[[dict[str, Any]], Sequence[Any]]


class EngineFailure(Exception):
    def located(self, model: Model, default: Span | None) -> CompileError:
        """The engines name the node at fault."""
        names = re.findall(r"anfjit_\d+_[A-Za-z]+", message := str(self))
        spans = [span for name in names if (span := model.spans.get(name))]
        return CompileError(" ".join(message.split())[:1000], spans[-1] if spans else default)


class Engine(Protocol):
    target: Target

    def load(self, model: Model) -> Session: ...


@contextlib.contextmanager
def _failing_as(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise EngineFailure(f"{name} cannot run this: {error}") from None


@contextlib.contextmanager
def _source(model: Model) -> Iterator[bytes | str]:
    """The model's bytes or, if they are too many, a path."""
    if model.fits_protobuf:
        model.embed()
        yield model.proto.SerializeToString()
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "model.onnx")
        with open(path, "wb") as file, open(Path(folder, "weights"), "wb") as data:
            model.save(file, data, "weights")
        yield str(path)


class OnnxRuntime:
    target = Target("ONNX Runtime")
    _CPU = "CPUExecutionProvider"
    # These change results: they lose the sign of a zero, or round otherwise.
    _INEXACT = ("NoopElimination", "DivMulFusion", "MatMulScaleFusion", "CastChainElimination")

    def __init__(self, provider: str | None = None) -> None:
        self._ort = imported("onnxruntime", "onnx")
        imported("onnx", "onnx")
        self._provider = provider or self._CPU
        if self._provider not in (available := self._ort.get_available_providers()):
            raise PipelineError(
                f"ONNX Runtime has no provider `{provider}` here; it has {', '.join(available)}"
            )

    def load(self, model: Model) -> Session:
        options = self._ort.SessionOptions()
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if model.has_doubles:  # fused operators keep their constants as float32
            options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        providers = [(self._provider, {"use_tf32": 0} if "CUDA" in self._provider else {})]
        with _failing_as(self.target.name), _source(model) as source:
            session = self._ort.InferenceSession(
                source, options, providers, disabled_optimizers=self._INEXACT, enable_fallback=0
            )
        if self._provider not in session.get_providers():
            raise PipelineError(f"ONNX Runtime could not start the provider `{self._provider}`")

        def run(feeds: dict[str, Any]) -> Sequence[Any]:
            with _failing_as(self.target.name):
                return session.run(None, feeds)

        return run


class OpenVino:
    # It narrows int64 to int32, and then computes many operators in float32.
    target = Target(
        "OpenVINO",
        has_doubles=False,
        has_sequences=False,
        largest_integer=2**23,
        has_sound_loops=False,
        has_stable_top_k=False,
        is_ieee=False,
    )

    def __init__(self, device: str | None = None) -> None:
        self._core = imported("openvino", "openvino").Core()
        imported("onnx", "openvino")
        self._device = device or "CPU"
        kind, _, _ = self._device.partition(":")
        if kind not in ("CPU", "AUTO", "HETERO", "MULTI"):
            available = self._core.available_devices
            if not any(kind in (own, own.partition(".")[0]) for own in available):
                raise PipelineError(
                    f"OpenVINO has no device `{device}` here; it has {', '.join(available)}"
                )

    def load(self, model: Model) -> Session:
        # Left to itself, it computes in bfloat16 or float16 where the hardware has them.
        options = {"EXECUTION_MODE_HINT": "ACCURACY"}
        if self._device == "CPU":
            # Its fused "snippets" give wrong values for a choice that depends on `IsNaN`.
            options |= {"INFERENCE_PRECISION_HINT": "f32", "SNIPPETS_MODE": "DISABLE"}
        with _failing_as(self.target.name), _source(model) as source:
            compiled = self._core.compile_model(
                self._core.read_model(source), self._device, options
            )
        names = [{*port.get_names()} for port in compiled.inputs]
        idle: list[Any] = []

        def run(feeds: dict[str, Any]) -> Sequence[Any]:
            with _failing_as(self.target.name):
                try:
                    request = idle.pop()
                except IndexError:
                    request = compiled.create_infer_request()
                given = [feeds[next(name for name in own if name in feeds)] for own in names]
                results = request.infer(given).to_tuple()
            idle.append(request)
            return results

        return run


ENGINES: dict[str, Callable[..., Engine]] = {"onnxruntime": OnnxRuntime, "openvino": OpenVino}
