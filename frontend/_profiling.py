"""Runs one call for a profile, and samples the lines that Python runs in it."""

from __future__ import annotations

import contextlib
import linecache
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from anfjit.backends.timers import Activity, Place, Timers
from anfjit.ir.source import Span
from anfjit.ir.types.origins import is_installed_file
from anfjit.pipeline import Pipeline
from anfjit.pipeline.inspect.explanation import Explanation
from anfjit.pipeline.inspect.profile import Profile
from anfjit.pipeline.inspect.watch import Watch

_PAUSE = 0.001  # seconds between samples, and the longest that one waits for the GIL
_BACKENDS = "anfjit.backends."
_lock = threading.Lock()
_usual_intervals: list[float] = []


def profile(
    pipeline: Pipeline, make: Callable[[Pipeline], Any], args: Any, kwargs: dict[str, Any]
) -> Profile:
    """`make` gives the function anew, under another pipeline."""
    watch = Watch(pipeline._backend.timers())
    function = make(pipeline._watched(watch))
    explanation: Explanation = function.explain(*args, **kwargs)
    is_whole, start = bool(watch.resources), explanation.spans[0] if explanation.spans else None
    start = start or Span(f"<{function.__name__}>", 1, function=function.__name__)
    if start.operator:  # a model has no `def`, for the time that is no one operator's
        start = Span(start.file, 0, function="the model as a whole")
    sampler = _Sampler(watch.timers, start, function._run.__code__)
    with pipeline._timing(watch.timers), watch.timers.running(), sampler.running():
        result = function(*args, **kwargs)
    seconds: Counter[Place] = Counter(sampler.seconds)
    for (span, activity), own in watch.timers.seconds().items():
        seconds[span or start, activity] += own  # type: ignore[assignment]
    if not is_whole:
        seconds[start, Activity.PYTHON] += sampler.rest  # type: ignore[assignment]
        explanation = function.explain(*args, **kwargs)  # now it knows the parts
    found = Profile(explanation, +seconds, (own.graph for own in watch.resources), result)
    for dump in watch.dumps:
        dump.add_times({Span(x.file, x.number, function=x.text): x.seconds for x in found.lines})
        found.pages.append(dump.folder / "index.html")
    return found


@contextlib.contextmanager
def _switching_often() -> Iterator[None]:
    """The interval is the process's, so the last of the profiles that overlap restores it."""
    with _lock:
        _usual_intervals.append(sys.getswitchinterval())
        sys.setswitchinterval(min(_usual_intervals[0], _PAUSE))
    try:
        yield
    finally:
        with _lock:
            sys.setswitchinterval(_usual_intervals.pop())


class _Sampler:
    """Credits the time around compiled code to the innermost line of the user's that is running."""

    def __init__(self, timers: Timers, start: Span, dispatching: CodeType) -> None:
        self._timers, self._file, self._dispatching = timers, start.file, dispatching
        self._thread, self._done = threading.get_ident(), threading.Event()
        self._counted = self.rest = 0.0
        self.seconds: Counter[Place] = Counter()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._sample, daemon=True)
        with _switching_often():
            thread.start()
            try:
                self._counted = self._timers.outside()
                yield
            finally:
                self.rest = self._timers.outside() - self._counted
                self._done.set()
                thread.join()

    def _sample(self) -> None:
        while not self._done.wait(_PAUSE):
            before, self._counted = self._counted, self._timers.outside()
            if span := self._line(sys._current_frames().get(self._thread)):
                self.seconds[span, Activity.PYTHON] += self._counted - before  # type: ignore[assignment]

    def _line(self, frame: FrameType | None) -> Span | None:
        """None while the first call of a function finds its code: a warm call would not."""
        callee = ""  # its module
        while frame is not None and (code := frame.f_code) is not profile.__code__:
            if code is self._dispatching and not callee.startswith(_BACKENDS):
                break
            file = code.co_filename
            if file == self._file or (not is_installed_file(file) and linecache.getlines(file)):
                line = frame.f_lineno or code.co_firstlineno
                return Span(file, line, function=code.co_name)
            callee, frame = frame.f_globals.get("__name__") or "", frame.f_back
        return None
