"""Makes a module's LLVM text say which place it is at, for a profile.

Outside all loops it reads the clock. Within a loop that would cost too much, so there it only
stores the number of the place, which another thread samples. A stretch of few instructions says
nothing, and so counts towards the one before it.
"""

from __future__ import annotations

import contextlib
import ctypes
import re
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from anfjit.backends.native import places
from anfjit.backends.native.compiled import ENTRY
from anfjit.backends.native.engine import runtime_address
from anfjit.backends.timers import INNER, OUTSIDE, THREAD, TOTALS, Activity, Timers
from anfjit.ir.abi.layout import WORD
from anfjit.ir.source import Span

_WORTH_A_MARK = 12  # in simple instructions
_SLOW = re.compile(r"= (fdiv|[su]div|[su]rem|frem) |@llvm\.sqrt|call [^@]*@(?!llvm\.)")
_FREE = re.compile(r"ptr %s\d+$|^br label|= (getelementptr|alloca|phi) ")
_HEADER = re.compile(r"define [^@]*@(entry|f\d+\.\w*)\(")
_OURS = re.compile(r"@(f\d+\.\w*)")
_DECLARATIONS = """
declare i64 @anfjit_tick(i64, i64) nounwind
declare i64 @anfjit_thread() nounwind
"""

_lock_type = ctypes.c_void_p
_new_lock = ctypes.PYFUNCTYPE(_lock_type)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire, _release, _free = (
    ctypes.PYFUNCTYPE(None, _lock_type, ctypes.c_int)((f"PyThread_{name}_lock", ctypes.pythonapi))
    for name in ("acquire", "release", "free")
)


class NativeTimers(Timers):
    def __init__(self) -> None:
        super().__init__()
        self.address, word = ctypes.addressof(self.state), ctypes.c_int64
        self._tick = ctypes.PYFUNCTYPE(word, word, word)(runtime_address("anfjit_tick"))
        self._sample = ctypes.CFUNCTYPE(word, word, _lock_type)(runtime_address("anfjit_sample"))

    def enter(self, place: int) -> int:
        return self._tick(self.address, place)  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        _acquire(lock := _new_lock(), 1)
        sampler = threading.Thread(target=self._sample, args=(self.address, lock), daemon=True)
        sampler.start()
        try:
            with super().running():
                yield
        finally:
            _release(lock, 0)
            sampler.join()
            _free(lock, 0)

    def outside(self) -> float:
        return self.state[TOTALS + OUTSIDE] / 1e9  # type: ignore[no-any-return]


@dataclass
class _Stretch:
    """Instructions in a row, of one place."""

    start: int  # the number of a line
    place: int
    weight: int = 0


@dataclass
class _Scope:
    start: int
    place: int | None  # around it
    is_loop: bool = False
    parts: list[_Stretch | _Scope] = field(default_factory=list)

    def walk(self) -> Iterator[_Stretch | _Scope]:
        for part in self.parts:
            yield part
            if isinstance(part, _Scope):
                yield from part.walk()


def with_timers(
    timers: NativeTimers,
    spans: Collection[Span],
    in_python: Collection[Span | None],
    text: str,
    untimed: Collection[str],
    tag: str,
) -> str:
    """`spans` are the places of the text, in order. The functions in `untimed` count towards their
    callers. `tag` tells LLVM that a store is to none of the program's memory."""
    activities = Activity.COMPILED, Activity.PYTHON
    numbers = [timers.number(span, activities[span in in_python]) for span in spans]
    nowhere = timers.number(None, Activity.COMPILED)
    sections = text.split("\n\n")
    bodies = {found[1]: i for i, own in enumerate(sections) if (found := _HEADER.match(own))}
    # Several threads may be in what a chunk calls, and only the chunk knows which one counts.
    on_threads = [name for name in bodies if name.endswith(".chunk")]
    called: set[str] = set()
    for name in on_threads:
        callees = set(_OURS.findall(sections[bodies[name]].partition("\n")[2])) - called
        called |= callees
        on_threads += callees & bodies.keys()
    for name, position in bodies.items():
        if name not in called and f"@{name}" not in untimed:
            lines = sections[position].split("\n")
            whole = _read(lines, numbers, nowhere if name == ENTRY else None)
            sections[position] = _Marks(lines, timers.address, tag).marked(name, whole)
    return "\n\n".join(sections) + _DECLARATIONS


def _read(lines: list[str], numbers: Sequence[int], place: int | None) -> _Scope:
    """With places as the timers number them. What is rarely run is left out."""
    scopes = [_Scope(2, place)]
    for number, line in enumerate(lines):
        code = line.lstrip()
        if code.startswith(places.MARK):
            place = numbers[int(code.rpartition(" ")[2])]
        elif code in (places.LOOP, places.BLOCK, places.RARE):
            scopes.append(_Scope(number, place, code == places.LOOP))
            if code != places.RARE:
                scopes[-2].parts.append(scopes[-1])
        elif code == places.END:
            place = scopes.pop().place
        elif place is not None and line.startswith("  ") and not _FREE.search(code):
            parts = scopes[-1].parts
            last = parts[-1] if parts and isinstance(parts[-1], _Stretch) else None
            if last is None or last.place != place:
                parts.append(last := _Stretch(number, place))
            last.weight += _WORTH_A_MARK if _SLOW.search(code) else 1
    return scopes[0]


class _Marks:
    """Of one function."""

    def __init__(self, lines: list[str], state: int, tag: str) -> None:
        self._lines, self._state, self._tag = lines, state, tag
        self._slot = f"inttoptr (i64 {state + INNER * WORD} to ptr)"
        self._marks: dict[int, str] = {}  # by the line that they go before

    def marked(self, name: str, whole: _Scope) -> str:
        lines = self._lines
        stretches = [part for part in whole.walk() if isinstance(part, _Stretch)]
        opening: list[str] = []
        if name == ENTRY:
            opening = [f"%left = {self._tick(stretches[0].place)}"]
            self._marks[len(lines) - 2 - _after_return(lines)] = self._tick("%left")
        elif name.endswith((".chunk", ".loop")) and len({own.place for own in stretches}) <= 1:
            return "\n".join(lines)  # its caller is at that place, and others may share it
        elif name.endswith(".chunk"):
            opening = self._choose_slot()
        self._mark_parts(whole, reads_clock=name == ENTRY)
        marked = [
            f"  {self._marks[number]}\n{line}" if number in self._marks else line
            for number, line in enumerate(lines)
        ]
        return "\n".join([*marked[:2], *(f"  {line}" for line in opening), *marked[2:]])

    def _choose_slot(self) -> list[str]:
        shared, self._slot = self._slot, "%slot"
        return [
            "%unwatched = alloca i64",
            "%thread = call i64 @anfjit_thread()",
            f"%caller = load i64, ptr inttoptr (i64 {self._state + THREAD * WORD} to ptr)",
            "%is_caller = icmp eq i64 %thread, %caller",
            f"%slot = select i1 %is_caller, ptr {shared}, ptr %unwatched",
        ]

    def _tick(self, place: int | str) -> str:
        return f"call i64 @anfjit_tick(i64 {self._state}, i64 {place})"

    def _mark(self, line: int, place: int, reads_clock: bool) -> None:
        store = f"store volatile i64 {place}, ptr {self._slot}{self._tag}"
        self._marks[line] = self._tick(place) if reads_clock else store

    def _mark_parts(self, scope: _Scope, reads_clock: bool) -> None:
        for part in scope.parts:
            if isinstance(part, _Stretch):
                if part.weight >= _WORTH_A_MARK:
                    self._mark(part.start, part.place, reads_clock)
            elif not part.is_loop:
                self._mark_parts(part, reads_clock)
            elif (only := _only_place(part)) is not None:
                self._mark(part.start, only, reads_clock)
            else:
                if part.place is not None:
                    self._mark(part.start, part.place, reads_clock)
                self._mark_parts(part, reads_clock=False)


def _after_return(lines: list[str]) -> int:
    """The lines between a function's one `ret` and its end."""
    return next(i for i, line in enumerate(reversed(lines[:-1])) if line.startswith("  ret "))


def _only_place(loop: _Scope) -> int | None:
    """The place that has most of a loop's work, if no other would get a mark."""
    stretches = [part for part in loop.walk() if isinstance(part, _Stretch)]
    marked: set[int | None] = {x.place for x in stretches if x.weight >= _WORTH_A_MARK}
    marked |= set(map(_only_place, _inner_loops(loop)))
    weights: Counter[int] = Counter()
    for own in stretches:
        weights[own.place] += own.weight
    if len(marked) > 1 or None in marked or not stretches:
        return None
    return next(iter(marked)) if marked else weights.most_common(1)[0][0]


def _inner_loops(scope: _Scope) -> Iterator[_Scope]:
    for part in scope.parts:
        if isinstance(part, _Scope):
            yield from [part] if part.is_loop else _inner_loops(part)
