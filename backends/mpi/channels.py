"""Makes ranks that disagree raise an error, where MPI alone would hang or corrupt their data.

A *plan* is a text that says what a collective does, and to which dtype and shape. The ranks compare
each plan once, and then give it a *channel*: a communicator of its own, on which it can meet no
other. Ranks that stray therefore wait on different channels, and one that has waited long starts a
*roll call*, in which each tells its plan and how many it has had.
"""

from __future__ import annotations

import functools
import hashlib
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

_ENDED = "has ended"
_PATIENCE = 0.2  # seconds of waiting before a roll call
_SPINS = 200  # tests of a request before other processes are offered the core
# MPICH has room for 2,048 communicators. Further plans are compared each time.
_MOST_CHANNELS = 256
_ANSWER = np.dtype([("turn", "i8"), ("digest", "S8"), ("plan", "S240")])
_yield_core = getattr(os, "sched_yield", functools.partial(time.sleep, 0))


class Disagreement(RuntimeError):
    """Every rank meets it in the same turn, so they can all go on."""


class Channels:
    def __init__(self, ranks: Any) -> None:
        self._roll, self._common = ranks.Dup(), ranks.Dup()
        self._channels: dict[str, Any] = {}
        self._made = 0  # channels, of which those from before a disagreement cannot be freed
        self.turn, self._plan, self._words = 0, "", ""
        self._roll_call: tuple[Any, ...] | None = None  # the request, the answers, and ours
        self._unfinished: list[Any] = []  # requests whose memory MPI may still use
        self.why_closed: str | None = None
        self.has_lost_a_rank = False

    def agree(self, plan: str, words: str | None = None) -> Any:
        """Wait until all the ranks have this plan, and give a communicator for it.

        An error has the `words` in its place.
        """
        self._begin(plan, words)
        self._wait(self._all_agree)
        return self._common

    def end(self) -> None:
        """Answer roll calls until all the ranks have ended."""
        self.turn, self._plan, self._words = self.turn + 1, _ENDED, _ENDED

        def have_all_ended() -> bool:
            answers = self._answers()
            return answers is not None and set(answers["plan"].tolist()) == {_ENDED.encode()}

        self._wait(have_all_ended)
        self.why_closed = "the job has ended"

    def open(self, plan: str) -> Any:
        """The communicator for a plan that no rank can finish before all have started it."""
        if (channel := self._channels.get(plan)) is not None:
            self._begin(plan)
            return channel
        channel = self.agree(plan)
        if self._made < _MOST_CHANNELS:
            self._made += 1
            channel = self._channels[plan] = channel.Dup()
        return channel

    def finish(self, request: Any, *buffers: Any) -> None:
        """Wait for a request of the present plan."""
        deadline = time.monotonic() + _PATIENCE

        def is_done() -> bool:
            if time.monotonic() > deadline and self._all_agree(is_under_way=True):
                self._wait(request.Test)
            return request.Test()  # type: ignore[no-any-return]

        try:
            self._wait(is_done)
        except BaseException:
            self._unfinished.append((request, buffers))
            raise

    def _begin(self, plan: str, words: str | None = None) -> None:
        if self.why_closed:
            raise RuntimeError(f"no collective can run, since {self.why_closed}")
        self.turn, self._plan, self._words = self.turn + 1, plan, words or plan

    def _wait(self, is_done: Callable[[], bool]) -> None:
        spins = 0
        try:
            while not is_done():
                if (spins := spins + 1) > _SPINS:
                    _yield_core()
        except Disagreement:
            raise
        except BaseException:
            self.why_closed = "a collective was interrupted"
            raise

    def _answers(self) -> Any:
        """Take a roll call one step further. None until it is complete."""
        if self._roll_call is None:
            plan, text = (x.encode(errors="replace") for x in (self._plan, self._words))
            digest = hashlib.blake2b(plan, digest_size=8).digest()
            own = np.array([(self.turn, digest, text)], _ANSWER)
            everyones = np.empty(self._roll.size, _ANSWER)
            request = self._roll.Iallgather(own.view(np.uint8), everyones.view(np.uint8))
            self._roll_call = request, everyones, own
        request, answers, _ = self._roll_call
        if not request.Test():
            return None
        self._roll_call = None
        return answers

    def _all_agree(self, is_under_way: bool = False) -> bool:
        """Only answers from the present turn count, and those of ranks that have ended.

        A rank that ended in a later turn has done its part in the collective that `is_under_way`.
        """
        if (answers := self._answers()) is None:
            return False
        turns, plans = answers["turn"].tolist(), answers["plan"].tolist()
        for turn, plan in zip(turns, plans):
            is_gone = plan == _ENDED.encode() and not (is_under_way and turn > self.turn)
            if turn != self.turn and not is_gone:
                return False
        if len(set(answers["digest"].tolist())) == 1:
            return True
        self.has_lost_a_rank = _ENDED.encode() in plans
        self._channels.clear()  # some hold a request that will never be met
        words = {plans.index(plan): plan.decode(errors="replace") for plan in plans}
        said = "; ".join(f"rank {rank} {plan}" for rank, plan in words.items())
        raise Disagreement(f"the ranks disagree: {said}")
