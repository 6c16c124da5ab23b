"""Finds, counts and replaces a part of a string.

A vector compares the part's first and last code points at several positions at once, and only
where both match is the rest compared.
"""

from llvmlite import ir

from anfjit.backends.native.runtime.builder import I32, I64, Function, Module, Word
from anfjit.backends.native.runtime.text.building import new_text, point_at, put
from anfjit.ir.abi.layout import BUFFER_DATA, POINT

_LANES = 16
_VECTOR = ir.VectorType(I32, _LANES)
_PATIENCE = 8  # code points compared in vain, for each one passed


def define(module: Module) -> None:
    module.define(find_in_linear_time)
    for body in (anfjit_text_find, anfjit_text_rfind, anfjit_text_count, anfjit_text_replace):
        module.define(body, is_kernel=True)


def _equal_lanes(f: Function, text: Word, position: Word, wanted: Word) -> Word:
    run = text.load(position * POINT, _VECTOR)
    return f.compute(f"<{_LANES} x i1>", f"icmp eq {_VECTOR} {run.name}, {wanted.name}")


def _hits(f: Function, text: Word, position: Word, wanted: Word) -> Word:
    """A bit for each of the code points from `position` on."""
    lanes = _equal_lanes(f, text, position, wanted)
    return lanes.convert("bitcast", f"i{_LANES}").convert("zext", I64)


def _return_if_there(f: Function, text: Word, position: Word, part: Word, m: Word) -> None:
    """Given that the ends match."""
    f.return_if(m <= 2, position)
    order = f.call("memcmp", text + position * POINT, part, m * POINT, returns=I32)
    f.return_if(order == I32(0), position)


def _try_position(f: Function, text: Word, position: Word, part: Word, m: Word) -> None:
    starts = point_at(text, position) == point_at(part, 0)
    with f.when(starts & (point_at(text, position + m - 1) == point_at(part, m - 1))):
        _return_if_there(f, text, position, part, m)


def find_in_linear_time(f: Function, text: Word, n: Word, part: Word, m: Word) -> None:
    skipped = f.variable(0)
    with f.loop():
        found = f.call("memmem", text + skipped, n * POINT - skipped, part, m * POINT)
        f.return_if(found == 0, -1)
        f.return_if((found - text) % POINT == 0, (found - text) // POINT)
        skipped.set((found - text).round_up(POINT))


def anfjit_text_find(f: Function, text: Word, n: Word, part: Word, m: Word) -> int:
    f.return_if(m == 0, 0)
    first, last = (
        point_at(part, 0).narrow().spread(_LANES),
        point_at(part, m - 1).narrow().spread(_LANES),
    )
    stop, done, wasted = n - m + 1, f.variable(0), f.variable(0)
    with f.loop():
        f.break_if(done + _LANES > stop)
        hits = f.variable(_hits(f, text, done, first) & _hits(f, text, done + m - 1, last))
        with f.loop():
            f.break_if(hits == 0)
            _return_if_there(f, text, done + hits.trailing_zeros(), part, m)
            hits.set(hits & (hits - 1))
            wasted.set(wasted + m)
            with f.when(wasted > (done + m + _LANES) * _PATIENCE):
                f.ret(f.call("find_in_linear_time", text, n, part, m))
        done.set(done + _LANES)
    with f.range(done, stop) as position:
        _try_position(f, text, position, part, m)
    return -1


def anfjit_text_rfind(f: Function, text: Word, n: Word, part: Word, m: Word) -> int:
    f.return_if(m == 0, n)
    first, last = (
        point_at(part, 0).narrow().spread(_LANES),
        point_at(part, m - 1).narrow().spread(_LANES),
    )
    left = f.variable(n - m + 1)
    with f.loop():
        f.break_if(left < _LANES)
        left.set(left - _LANES)
        hits = f.variable(_hits(f, text, left, first) & _hits(f, text, left + m - 1, last))
        with f.loop():
            f.break_if(hits == 0)
            lane = f.word(63) - hits.leading_zeros()
            _return_if_there(f, text, left + lane, part, m)
            hits.set(hits ^ (f.word(1) << lane))
    with f.range(0, left) as back:
        _try_position(f, text, left - 1 - back, part, m)
    return -1


def anfjit_text_count(f: Function, text: Word, n: Word, part: Word, m: Word) -> Word:
    f.return_if(m == 0, n + 1)
    count, done = f.variable(0), f.variable(0)
    with f.when(m == 1):
        wanted = point_at(part, 0).narrow().spread(_LANES)
        with f.range(0, n // _LANES) as run:
            count.set(count + f.call("llvm.ctpop.i64", _hits(f, text, run * _LANES, wanted)))
        with f.range(n & -_LANES, n) as position:
            count.set(count + (point_at(text, position) == point_at(part, 0)).choose(1, 0))
        f.ret(count)
    with f.loop():
        found = f.call("anfjit_text_find", text + done * POINT, n - done, part, m)
        f.break_if(found < 0)
        count.set(count + 1)
        done.set(done + found + m)
    return count


def anfjit_text_replace(
    f: Function, text: Word, n: Word, old: Word, m: Word, new: Word, k: Word, most: Word
) -> Word:
    """Of the first `most` matches, or of all if that is negative."""
    with f.when((m == 1) & (k == 1) & (most < 0)):
        f.ret(_substitute(f, text, n, point_at(old, 0), point_at(new, 0)))
    count = f.call("anfjit_text_count", text, n, old, m)
    count = (most < 0).choose(count, count.min(most))
    f.return_if(count > f.word(1 << 56) // k.max(1))
    total = n + count * (k - m)
    ref = new_text(f, total, total)
    place, done = f.variable(ref + BUFFER_DATA), f.variable(0)
    with f.range(0, count) as match:
        rest = text + done * POINT
        # An empty part is found before each code point.
        kept = (m == 0).choose(match.min(1), f.call("anfjit_text_find", rest, n - done, old, m))
        f.call("memcpy", place, rest, kept * POINT)
        f.call("memcpy", place + kept * POINT, new, k * POINT)
        place.set(place + (kept + k) * POINT)
        done.set(done + kept + m)
    f.call("memcpy", place, text + done * POINT, (n - done) * POINT)
    return ref


def _substitute(f: Function, text: Word, n: Word, old: Word, new: Word) -> Word:
    ref, olds, news = new_text(f, n, n), old.narrow().spread(_LANES), new.narrow().spread(_LANES)
    with f.range(0, n // _LANES) as run:
        start = run * _LANES
        others = text.load(start * POINT, _VECTOR)
        ref[start * POINT + BUFFER_DATA] = _equal_lanes(f, text, start, olds).choose(news, others)
    with f.range(n & -_LANES, n) as position:
        point = point_at(text, position)
        put(ref + BUFFER_DATA + position * POINT, (point == old).choose(new, point))
    return ref
