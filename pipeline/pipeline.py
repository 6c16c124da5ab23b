"""`Pipeline`: loads a list of actions, and runs it over a resource."""

from __future__ import annotations

import copy
import functools
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from anfjit.ir.errors import PipelineError, describe_placeholders
from anfjit.pipeline.actions import ACTIONS, settle_types
from anfjit.pipeline.backends import BACKENDS, NATIVE, Backend, backend_named
from anfjit.pipeline.checks import blame, verify_graph
from anfjit.pipeline.config import numerals, plugins
from anfjit.pipeline.config.builtin import builtin_paths, looks_like_path
from anfjit.pipeline.config.entries import name_of, split
from anfjit.pipeline.config.steps import IN_CODE, Step, check_order, unknown
from anfjit.pipeline.resource import Resource

if TYPE_CHECKING:
    from anfjit.backends.timers import Timers
    from anfjit.pipeline.config.passes import PassEdits
    from anfjit.pipeline.inspect.watch import Watch

_Action = str | Callable[..., object]


class Pipeline:
    """An ordered list of actions. Make one with `load` or `from_yaml`. Edits give a new one."""

    def __init__(
        self,
        name: str,
        steps: Sequence[Step] | None,
        wanted: Mapping[str, str] | None = None,
        is_whole: bool = True,
    ) -> None:
        self.name, self._plugins, self._is_whole = name, dict(wanted or {}), is_whole
        # A built-in pipeline has no steps until they are needed: reading them imports YAML and
        # pydantic, which decorating a function should not pay for.
        self._given_steps = steps
        self._watch: Watch | None = None
        self.key: Hashable = name
        if steps is not None:
            parts = ((s.function or repr(s.action), repr(sorted(s.options.items()))) for s in steps)
            passes = (x for s in steps if not s.is_users for x in s.options.get("passes") or ())
            functions = (code for code, _ in map(split, passes) if callable(code))
            self.key = (*parts, *functions, *map(repr, self._plugins))

    @classmethod
    def from_yaml(cls, path: str | os.PathLike[str]) -> Pipeline:
        """Read and check a pipeline file. No code that it names is imported or run."""
        from anfjit.pipeline.config.loading import read_config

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
        return bool(self._plugins) or any(step.runs_users_code for step in self._given_steps or ())

    @property
    def _is_cacheable(self) -> bool:
        """Whether its code may be kept on disk. That of a profile holds addresses."""
        return not self.has_user_actions and self._watch is None

    @property
    def keeps_meaning(self) -> bool:
        """Whether its code is known to do what the source does, so that Python may stand in."""
        # A built-in pipeline that adds an action to `native` is named after that action.
        names = [self.name] if self._given_steps is None else self.actions
        own = [ACTIONS[name] for name in names if name in ACTIONS]
        return not self.has_user_actions and all(action.keeps_meaning for action in own)

    @functools.cached_property
    def _backend(self) -> Backend:
        if self._given_steps is None:  # one with another back end is named after that
            return BACKENDS.get(self.name, NATIVE)
        emits = [step.options for step in self._given_steps if step.action == "task_emit"]
        return backend_named(emits[-1].get("backend", NATIVE.name)) if emits else NATIVE

    @property
    def is_for_engine(self) -> bool:
        """Whether it ends in an outside engine, which can leave nothing to Python."""
        return not self._backend.can_call_python

    @property
    def is_native(self) -> bool:
        """Whether it ends in machine code."""
        return self._backend.is_native

    def _visitors(self, values: tuple[Any, ...]) -> Any:
        return self._backend.visitors(values)

    def _watched(self, watch: Watch) -> Pipeline:
        """The same, but its code is for a profile."""
        twin = copy.copy(self)
        twin._watch, twin.key = watch, (self.key, "profile")
        return twin

    def _timing(self, timers: Timers) -> AbstractContextManager[None]:
        emits = [step.options for step in self._steps if step.action == "task_emit"]
        device = emits[-1].get("device") if emits else None
        return self._backend.timing(timers, None if device is None else str(device))

    def _on_vm(self) -> Pipeline:
        """The same, with `vm` as its back end."""
        if self._given_steps is None and self.keeps_meaning:
            return _builtin("vm")
        from anfjit.pipeline.config.loading import changed

        steps, emit = list(self._steps), _step("task_emit", {"backend": "vm"})
        if "task_emit" not in self.actions and "execute" in self.actions:
            steps.insert(self.actions.index("execute"), emit)
        return self._with(
            [
                changed(x, emit.options) if x.action == emit.action and not x.function else x
                for x in steps
            ]
        )

    def insert(
        self,
        action: _Action,
        /,
        before: str | None = None,
        after: str | None = None,
        **options: Any,
    ) -> Pipeline:
        """With a name or a function before the first action of a name, or after the last.

        Beside a pass, such as `optimize.inline`, it is a pass.
        """
        if (before is None) == (after is None):
            raise PipelineError("give exactly one of `before` and `after`")
        if edits := self._pass_edits(anchor := before or after or ""):
            edits.insert({action: options}, "before" if after is None else "after", anchor)
            return self._with(edits.steps())
        place = self._places(before)[0] if after is None else self._places(after)[-1] + 1
        return self._with([*self._steps[:place], _step(action, options), *self._steps[place:]])

    def remove(self, name: str) -> Pipeline:
        """Without the actions or the passes of this name."""
        if edits := self._pass_edits(name):
            edits.drop(name)
            return self._with(edits.steps())
        places = self._places(name)
        return self._with([step for i, step in enumerate(self._steps) if i not in places])

    def replace(self, name: str, action: _Action | None = None, /, **options: Any) -> Pipeline:
        """With another action or pass wherever this one is, or with this one under other options.

        A function takes over the role of the action, for those that need it.
        """
        from anfjit.pipeline.config.loading import changed

        if edits := self._pass_edits(name):
            if action is None:
                edits.change(name, options)
            else:
                edits.replace(name, {action: options})
            return self._with(edits.steps())
        steps = list(self._steps)
        for place in self._places(name):
            old = steps[place]
            steps[place] = changed(old, options) if action is None else _step(action, options, name)
        return self._with(steps)

    def until(self, name: str) -> Pipeline:
        """One that stops after an action or a pass. Use it with `f.compile`."""
        edits = self._pass_edits(name)
        steps = edits.until(name) if edits else self._steps[: self._places(name)[-1] + 1]
        is_whole = self._is_whole and "execute" in [step.action for step in steps]
        return Pipeline(self.name, steps, self._plugins, is_whole)

    def _places(self, name: str | None) -> list[int]:
        return [place for place, own in enumerate(self.actions) if own == name]

    def _pass_edits(self, name: str) -> PassEdits | None:
        """The means to edit the pass of this name, or None if it is an action's."""
        from anfjit.pipeline.config.document import NO_FILE
        from anfjit.pipeline.config.passes import PassEdits, unknown_part

        if name in self.actions:
            return None
        edits = PassEdits(self._steps, NO_FILE)
        if not edits.places(name):
            raise PipelineError(unknown_part(name, self._steps))
        return edits

    def _with(self, steps: list[Step]) -> Pipeline:
        check_order(steps, IN_CODE, self._is_whole)
        return Pipeline(self.name, steps, self._plugins, self._is_whole)

    def to_yaml(self) -> str:
        """A file that lists every action."""
        from anfjit.pipeline.config.document import write_document
        from anfjit.pipeline.config.loading import VERSION
        from anfjit.pipeline.config.passes import passes_of

        given = [step.action for step in self._steps if step.function]
        given += [name_of(x) for s in self._steps for x in passes_of(s) if callable(split(x)[0])]
        if given:
            raise PipelineError(
                f"`{given[0]}` was given as a function; YAML needs `module:function`"
            )
        entries = [{s.action: dict(s.options)} if s.options else s.action for s in self._steps]
        file = {"version": VERSION, "name": self.name, "plugins": list(self._plugins)}
        kept = {key: value for key, value in file.items() if value}
        return write_document(kept | {"actions": entries})

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}: {', '.join(self.actions)}>"

    def run(self, resource: Resource) -> Resource:
        """Run every action, leaving the callable in `resource.results["output"]`."""
        with self._watch.compiling(resource) if self._watch else nullcontext():
            return self._run(resource)

    def _run(self, resource: Resource) -> Resource:
        for name, origin in self._plugins.items():
            plugins.load("plug-in", name, origin)
        functions = [step.resolve() for step in self._steps]
        resource.backend = self._backend.name
        dump, actions = None, self.actions
        if resource.dump:
            from anfjit.pipeline.inspect.dump import Dump

            dump = Dump(resource.dump, resource, self.key)
        for position, (step, function) in enumerate(zip(self._steps, functions)):
            repeat = actions[: position + 1].count(step.action)
            label = step.action if repeat == 1 else f"{step.action}#{repeat}"
            try:
                self._run_step(step, function, label, resource)
            except Exception as error:
                if dump:
                    dump.write_failure(position, label, error)
                raise
            if dump:
                dump.write(position, label)
        if dump:
            dump.finish()
            if self._watch:
                self._watch.dumps.append(dump)
        if not self._is_whole:
            resource.results.setdefault("output", self._refuse_call)
        if "output" not in resource.results:
            raise PipelineError(
                f"the pipeline `{self.name}` left nothing to call: end it with `execute`, or "
                'store a callable in `resource.results["output"]`'
            )
        return resource

    def _refuse_call(self, *_: Any) -> NoReturn:
        raise PipelineError(
            f"the pipeline stops after `{self.actions[-1]}`, so there is nothing to call; "
            "`f.compile(...)` gives what it has made"
        )

    def _run_step(
        self, step: Step, function: Callable[..., object], label: str, resource: Resource
    ) -> None:
        culprit = f"compiling `{resource.name}`: action `{step.action}`"
        hint = ""
        if step.is_users:
            culprit += f" ({step.origin})"
        elif missing := getattr(resource.source, "placeholders", ()):
            hint = f"{describe_placeholders(missing)}; give them to `from_text` as `constants`"
        elif self._given_steps is None:
            hint = "this is a bug in anfjit; `dump=DIR` saves the stages that led to it"
        with blame(culprit, hint):
            options = numerals.arguments(function, step.options) if step.is_users else step.options
            start = time.perf_counter()
            answer = function(resource, **options)
            resource.timings[label] = time.perf_counter() - start
            if answer is False or answer is np.False_:
                raise PipelineError("it returned False")
            if step.is_users and resource.has_graph and "abstract_specialize" in resource.timings:
                settle_types(resource)
            verify_graph(resource)
            if resource.keep_snapshots and resource.has_graph:
                _take_snapshot(resource, label)


def _step(action: _Action, options: dict[str, Any], role: str | None = None) -> Step:
    from anfjit.pipeline.config.loading import step_in_code

    if callable(action):
        return Step(role or name_of(action), options, IN_CODE, action)
    return step_in_code(action, options)


def _take_snapshot(resource: Resource, label: str) -> None:
    from anfjit.ir.graph import all_nodes
    from anfjit.ir.text import to_text

    resource.snapshots[label] = to_text(resource.graph)
    resource.node_counts[label] = sum(1 for _ in all_nodes(resource.graph))


@functools.cache
def _builtin(name: str) -> Pipeline:
    return Pipeline(name, None)
