"""A step is an action with its options, and the line of YAML that asked for it."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from anfjit.ir.errors import PipelineError
from anfjit.pipeline.actions import ACTIONS
from anfjit.pipeline.backends import BACKENDS, NATIVE
from anfjit.pipeline.config import plugins

IN_CODE = "Pipeline"  # the origin of a step that no file has


@dataclass(frozen=True)
class Step:
    action: str
    options: Mapping[str, Any]
    origin: str  # file:line
    function: Callable[..., object] | None = None  # if the action was given in code

    @property
    def is_users(self) -> bool:
        return self.function is not None or self.action not in ACTIONS

    @property
    def runs_users_code(self) -> bool:
        if self.is_users or self.options.get("backend", NATIVE.name) not in BACKENDS:
            return True
        from anfjit.passes.catalog import PASS_NAMES

        return not all(entry in PASS_NAMES for entry in self.options.get("passes") or ())

    def resolve(self) -> Callable[..., object]:
        if not self.is_users:
            return ACTIONS[self.action].run
        return self.function or plugins.load("action", self.action, self.origin)


def unknown(
    kind: str, name: object, valid: Iterable[str], meant: Mapping[str, str] | None = None
) -> str:
    """The complaint about a name that is not among the valid ones.

    `meant` has, for names that belong elsewhere, what to suggest in their place.
    """
    choices, shown = list(dict.fromkeys(valid)), str(name)[:80]
    suggestions = {**(meant or {}), **{choice: f"`{choice}`" for choice in choices}}
    # What follows a dot is compared alone, lest a long common start make all look alike.
    start = shown[: shown.find(".") + 1] if all("." in choice for choice in choices) else ""
    by_end = {key.removeprefix(start): told for key, told in suggestions.items()}
    nearest = difflib.get_close_matches(shown.removeprefix(start).lower(), by_end, 1, cutoff=0.7)
    listed = f"(valid: {', '.join(choices)})" if choices else "(there are none here)"
    advice = f"; did you mean {by_end[nearest[0]]}?" if nearest else ""
    return f"unknown {kind} `{shown}`{advice} {listed}"


def check_order(steps: Sequence[Step], origin: str, is_whole: bool = True) -> None:
    """Refuse a list that cannot work. `origin` is the place in the file that made the list."""
    names = [step.action for step in steps]
    file = origin.rpartition(":")[0]
    for position, step in enumerate(steps):
        if step.is_users:
            continue
        # An inherited step is not at fault: the file that edited the list round it is.
        where = step.origin if step.origin.rpartition(":")[0] == file else origin
        earlier = names[:position]
        if missing := [name for name in _all_needs(step.action) if name not in earlier]:
            listed = " and ".join(f"`{name}`" for name in missing)
            raise PipelineError(f"{where}: `{step.action}` needs {listed} before it")
        for name in ACTIONS[step.action].not_after:
            if name in earlier:
                problem = "run twice" if name == step.action else f"come after `{name}`"
                raise PipelineError(f"{where}: `{step.action}` cannot {problem}")
    if is_whole and "execute" not in names and not any(step.is_users for step in steps):
        raise PipelineError(f"{origin}: `execute` is missing, so there would be nothing to call")


def _all_needs(action: str) -> list[str]:
    needs = (name for need in ACTIONS[action].needs for name in [*_all_needs(need), need])
    return list(dict.fromkeys(needs))
