"""`Pipeline`: loads a list of actions, and runs it over a resource."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np

from anfjit.ir.errors import PipelineError
from anfjit.pipeline.builtin import builtin_paths, looks_like_path
from anfjit.pipeline.checks import blame, verify_graph
from anfjit.pipeline.dump import Dump
from anfjit.pipeline.resource import Resource
from anfjit.pipeline.steps import Step, unknown


class Pipeline:
    """An ordered list of actions. Make one with `load` or `from_yaml`."""

    def __init__(self, name: str, steps: Sequence[Step] | None) -> None:
        self.name = name
        # A built-in pipeline has no steps until they are needed: reading them imports YAML and
        # pydantic, which decorating a function should not pay for.
        self._given_steps = steps
        self.key: Hashable = name
        if steps is not None:
            self.key = tuple((step.action, repr(sorted(step.options.items()))) for step in steps)

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> Pipeline:
        """Read and check a pipeline file. No code that it names is imported or run."""
        from anfjit.pipeline.config import read_config

        return cls(*read_config(Path(path)))

    @classmethod
    def load(cls, pipeline: str | os.PathLike[str] | Pipeline) -> Pipeline:
        """The pipeline that a built-in name, a path or a `Pipeline` stands for."""
        if isinstance(pipeline, Pipeline):
            return pipeline
        if not isinstance(pipeline, str | os.PathLike):
            kind = type(pipeline).__name__
            raise PipelineError(f"a pipeline is a built-in name, a path or a Pipeline, not {kind}")
        if isinstance(pipeline, str):
            if pipeline in builtin_paths():
                return _builtin(pipeline)
            if not looks_like_path(pipeline) and not os.path.isfile(pipeline):
                raise PipelineError(unknown("pipeline", pipeline, builtin_paths()))
        return cls.from_yaml(pipeline)

    @functools.cached_property
    def _steps(self) -> Sequence[Step]:
        if self._given_steps is not None:
            return self._given_steps
        return Pipeline.from_yaml(builtin_paths()[self.name])._steps

    @property
    def actions(self) -> list[str]:
        """The names of the actions, in order."""
        return [step.action for step in self._steps]

    @property
    def has_user_actions(self) -> bool:
        return any(step.is_users for step in self._given_steps or ())

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}: {', '.join(self.actions)}>"

    def run(self, resource: Resource) -> Resource:
        """Run every action, leaving the callable in `resource.results["output"]`."""
        functions = [step.resolve() for step in self._steps]
        for step in self._steps:
            if step.action == "task_emit":
                resource.backend = step.options.get("backend", resource.backend)
        dump = Dump(resource.dump, resource, self.key) if resource.dump else None
        actions = self.actions
        for position, (step, function) in enumerate(zip(self._steps, functions)):
            repeat = actions[: position + 1].count(step.action)
            label = step.action if repeat == 1 else f"{step.action}#{repeat}"
            try:
                self._run_step(step, function, label, resource)
            except Exception as error:
                if dump:
                    dump.write_failure(position, step.action, error)
                raise
            if dump:
                dump.write(position, step.action, resource.snapshots.get(label))
        if "output" not in resource.results:
            raise PipelineError(
                f"the pipeline `{self.name}` left nothing to call: end it with `execute`, or "
                'store a callable in `resource.results["output"]`'
            )
        return resource

    def _run_step(
        self, step: Step, function: Callable[..., object], label: str, resource: Resource
    ) -> None:
        culprit = f"compiling `{resource.name}`: action `{step.action}`"
        hint = ""
        if step.is_users:
            culprit += f" ({step.origin})"
        elif self._given_steps is None:
            hint = "this is a bug in anfjit; `dump=DIR` saves the stages that led to it"
        with blame(culprit, hint):
            start = time.perf_counter()
            answer = function(resource, **step.options)
            resource.timings[label] = time.perf_counter() - start
            if answer is False or answer is np.False_:
                raise PipelineError("it returned False")
            verify_graph(resource)
            if resource.keep_snapshots and resource.has_graph:
                _take_snapshot(resource, label)


def _take_snapshot(resource: Resource, label: str) -> None:
    from anfjit.ir.graph import all_nodes
    from anfjit.ir.text import to_text

    resource.snapshots[label] = to_text(resource.graph)
    resource.node_counts[label] = sum(1 for _ in all_nodes(resource.graph))


@functools.cache
def _builtin(name: str) -> Pipeline:
    return Pipeline(name, None)
