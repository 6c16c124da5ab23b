"""The lists of passes of `optimize` and `task_emit`: their checks, and edits of one pass.

An edit calls a pass `action.pass`, as in `optimize.cse`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from anfjit.pipeline.backends import NATIVE, Backend, backend_named
from anfjit.pipeline.config import plugins
from anfjit.pipeline.config.document import Address, Document
from anfjit.pipeline.config.entries import Entry, name_of, split
from anfjit.pipeline.config.slots import Slots
from anfjit.pipeline.config.steps import Step, unknown

_RUNNERS = ("optimize", "task_emit")


def read_pass(entry: Any, document: Document, address: Address) -> Entry:
    """An entry of a list of passes, as far as it can be checked by itself."""
    from anfjit.passes.catalog import PASS_NAMES

    code, options = entry, None
    if isinstance(entry, dict) and len(entry) == 1:
        [(code, options)] = entry.items()
    is_mapping = isinstance(options, dict) and all(isinstance(key, str) for key in options)
    if not (isinstance(code, str) or callable(code)) or not (options is None or is_mapping):
        raise document.error(address, "a pass is a name, or `name: {option: value}`")
    if code in PASS_NAMES:
        if options:
            raise document.error(address, f"the pass `{code}` takes no options")
    elif isinstance(code, str):
        code = plugins.named_in(document.path, code)
    return {code: options} if options else code  # type: ignore[no-any-return]


def check_passes(
    entries: Sequence[Entry], lowers: bool, document: Document, address: Address
) -> None:
    """`lowers` says whether the list may go on to kernels and loops."""
    if not entries:
        return
    from anfjit.passes.catalog import GRAPH_PASSES, KERNEL_PASSES, LOOP_PASSES, PASS_NAMES

    codes = [split(entry)[0] for entry in entries]
    for i, code in enumerate(codes):
        name = name_of(code)
        level = "graph" if code in GRAPH_PASSES else "loop" if code in LOOP_PASSES else "kernel"
        has_kernels = "find_kernels" in codes[:i]
        if code not in PASS_NAMES:
            level = "kernel" if has_kernels else "graph"
        if isinstance(code, str) and not (code in PASS_NAMES or plugins.names_code("pass", code)):
            valid = [*(PASS_NAMES if lowers else GRAPH_PASSES), *plugins.installed("pass")]
            problem = unknown("pass", name, valid)
        elif level != "graph" and not lowers:
            problem = (
                f"`{name}` is a {level} pass: only `task_emit` with `backend: native` runs those"
            )
        elif level != "loop" and i and codes[i - 1] in LOOP_PASSES:
            problem = f"the {level} pass `{name}` must come before the loop pass `{codes[i - 1]}`"
        elif level == "graph" and has_kernels:
            problem = f"the graph pass `{name}` must come before `find_kernels`"
        elif code in KERNEL_PASSES and (code == "find_kernels") == has_kernels:
            problem = "`find_kernels` must come once, before the other kernel passes"
        else:
            continue
        raise document.error((*address, i), problem)


def for_backend(entries: Sequence[Entry], old: Backend, new: Backend) -> list[Entry]:
    """What becomes of an inherited list when only the back end is changed."""
    from anfjit.passes.catalog import LOOP_PASSES

    if list(entries) == list(old.usual_passes):
        return list(new.usual_passes)
    if new.is_native:
        return list(entries)
    lower = (i for i, x in enumerate(entries) if split(x)[0] in ("find_kernels", *LOOP_PASSES))
    return list(entries[: next(lower, None)])


def passes_of(step: Step) -> Sequence[Entry]:
    if step.is_users or step.action not in _RUNNERS:
        return ()
    if (given := step.options.get("passes")) is not None:
        return given  # type: ignore[no-any-return]
    from anfjit.passes.catalog import DEFAULT_PASSES

    return DEFAULT_PASSES if step.action == "optimize" else _backend(step).usual_passes


def _backend(step: Step) -> Backend:
    return backend_named(step.options.get("backend", NATIVE.name))


def unknown_part(name: Any, steps: Sequence[Step]) -> str:
    """The complaint about a name that is neither an action's nor a pass's."""
    dotted = {
        f"{step.action}.{name_of(entry)}": name_of(entry)
        for step in steps
        for entry in passes_of(step)
    }
    action, _, own = str(name).partition(".")
    if action in _RUNNERS and own:
        valid = [full for full in dotted if full.startswith(f"{action}.")]
        return unknown("pass", name, valid, {f"{action}.{x}": f"`{y}`" for y, x in dotted.items()})
    return unknown(
        "action", name, (x.action for x in steps), {x: f"`{y}`" for y, x in dotted.items()}
    )


class PassEdits:
    """Edits of single passes, in the steps of a pipeline."""

    def __init__(self, steps: Sequence[Step], document: Document) -> None:
        self._steps, self._document = steps, document
        self._lists = [Slots((name_of(x), x) for x in passes_of(step)) for step in steps]
        self._edited: dict[int, Address] = {}

    def places(self, name: Any) -> list[int]:
        """Of the steps that have the pass of that name."""
        action, _, own = str(name).partition(".")
        return [
            place
            for place, step in enumerate(self._steps)
            if step.action == action and own in self._lists[place].names
        ]

    def _holding(self, name: str, address: Address) -> list[list[Entry]]:
        places = self.places(name)
        self._edited |= dict.fromkeys(places, address)
        return [x for place in places for x in self._lists[place].holding(name.partition(".")[2])]

    def drop(self, name: str, address: Address = ()) -> None:
        for held in self._holding(name, address):
            held.clear()

    def change(self, name: str, options: Mapping[str, Any], address: Address = ()) -> None:
        """Options that are not named keep their values."""
        for held in self._holding(name, address):
            for code, old in map(split, list(held)):
                held[:] = [read_pass({code: {**old, **options}}, self._document, address)]

    def replace(self, name: str, entry: Any) -> None:
        for held in self._holding(name, ()):
            held[:] = [read_pass(entry, self._document, ())]

    def insert(self, entry: Any, side: str, anchor: str, address: Address = ()) -> None:
        place = self.places(anchor)[0 if side == "before" else -1]
        entry = read_pass(entry, self._document, address)
        self._lists[place].insert(name_of(entry), entry, side, anchor.partition(".")[2])
        self._edited[place] = address

    def until(self, name: str) -> list[Step]:
        """The steps up to the last that has the pass, which ends its list."""
        place = self.places(name)[-1]
        slots = self._lists[place]
        end = len(slots.names) - slots.names[::-1].index(name.partition(".")[2])
        return [*self._steps[:place], self._with(place, slots.items[:end], ())]

    def steps(self) -> list[Step]:
        steps = list(self._steps)
        for place, address in self._edited.items():
            steps[place] = self._with(place, self._lists[place].items, address)
        return steps

    def _with(self, place: int, entries: list[Entry], address: Address) -> Step:
        step = self._steps[place]
        lowers = step.action == "task_emit" and _backend(step).is_native
        check_passes(entries, lowers, self._document, (*address, "passes"))
        return replace(step, options={**step.options, "passes": entries})
