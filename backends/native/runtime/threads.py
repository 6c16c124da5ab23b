"""The thread pool behind parallel loops.

A loop is cut into chunks, and each thread's seat gets a contiguous share of them. A thread takes
chunks from the front of its own share, then from the back of the others. It reads the job only
after it has claimed a chunk, and the job lasts until every chunk is reported done. So a worker may
turn up arbitrarily late, and the caller never waits for one that holds no chunk.
"""

from anfjit.backends.native.runtime import settings, systems, throttle
from anfjit.backends.native.runtime.builder import Function, Module, Operand, Word
from anfjit.ir.abi import layout
from anfjit.ir.abi.layout import WORD

_CHUNKS_PER_THREAD = 16
_STACK_BYTES = 8 << 20
_SPIN_NANOSECONDS, _YIELD_NANOSECONDS = 150_000, 20_000
_SPINS_PER_CHECK = 32
_SPINS_BEFORE_YIELDING = 2000

# The job. `_DONE` is written by every thread, so it has a cache line to itself.
_BODY, _ENV, _COUNT, _GRAIN, _GRAINS, _CHUNKS, _WIDTH, _FIRST_FAILED = range(0, 8 * WORD, WORD)
_DONE = 128
_STATUSES = 256

# A seat. Its share packs the first unclaimed chunk in the low half and the end in the high half.
_SHARE, _TICKET, _ASLEEP, _MUTEX, _CONDITION, _SEAT_BYTES = 0, 8, 16, 64, 128, 256
_HALF = 32


def define(module: Module) -> None:
    module.zeros("job", _STATUSES + settings.MAX_THREADS * _CHUNKS_PER_THREAD * WORD)
    module.zeros("seats", settings.MAX_THREADS * _SEAT_BYTES)
    for body in (run_chunk, take_part, await_ticket, worker, start_workers):
        module.define(body)
    for export in (anfjit_watched_for, anfjit_parallel_for, anfjit_report):
        module.define(export)


def _seat(f: Function, index: Word) -> Word:
    return f.address("seats") + index * _SEAT_BYTES


def run_chunk(f: Function, chunk: Word) -> None:
    job = f.address("job")
    # Earlier chunks still run after a failure, so that the status does not depend on timing.
    f.return_if(chunk > job.atomic_load(_FIRST_FAILED))
    chunks, grains, grain = job[_CHUNKS], job[_GRAINS], job[_GRAIN]
    each, extra = grains // chunks, grains % chunks

    def start_of(index: Word) -> Word:
        return (each * index + extra * index // chunks) * grain

    stop = (chunk + 1 == chunks).choose(job[_COUNT], start_of(chunk + 1))
    status = f.call(job[_BODY], job[_ENV], start_of(chunk), stop)
    with f.when(status != 0):
        job[chunk * WORD + _STATUSES] = status
        job.atomic("min", _FIRST_FAILED, chunk)


def take_part(f: Function, own: Word) -> Operand:
    """Returns how many chunks the thread has run."""
    job = f.address("job")
    width = job.atomic_load(_WIDTH)
    f.return_if(own >= width)
    done = f.variable(0)
    with f.range(0, width) as distance:
        seat = _seat(f, (own + distance) % width)
        is_own = distance == 0
        with f.loop():
            share = seat.atomic_load(_SHARE)
            first, end = share & ((1 << _HALF) - 1), share >> _HALF
            f.break_if(first >= end)
            with f.when(seat.try_swap(_SHARE, share, share + is_own.choose(1, -(1 << _HALF)))):
                f.call("run_chunk", is_own.choose(first, end - 1))
                done.set(done + 1)
    with f.when(done != 0):
        job.atomic("add", _DONE, done)
    return done


def await_ticket(f: Function, seat: Word, seen: Word) -> None:
    start = throttle.now(f)
    with f.loop():
        with f.range(0, _SPINS_PER_CHECK):
            f.return_if(seat.atomic_load(_TICKET) != seen)
            f.pause()
        waited = throttle.now(f) - start
        f.break_if(waited > _SPIN_NANOSECONDS)
        with f.when(waited > _YIELD_NANOSECONDS):
            f.call("sched_yield")  # The caller may be waiting for this very core.
    f.call("pthread_mutex_lock", seat + _MUTEX)
    with f.loop():
        # The caller writes the ticket and then reads this flag, so one of the two sees the other.
        seat.atomic("xchg", _ASLEEP, 1)
        f.break_if(seat.atomic_load(_TICKET) != seen)
        f.call("pthread_cond_wait", seat + _CONDITION, seat + _MUTEX)
    seat.publish(_ASLEEP, 0)
    f.call("pthread_mutex_unlock", seat + _MUTEX)


def _wake(f: Function, seat: Word) -> None:
    seat.atomic("add", _TICKET, 1)
    with f.when(seat.atomic_load(_ASLEEP) != 0):
        seat.publish(_ASLEEP, 0)
        # Passing through the lock ensures that the worker has begun to wait.
        f.call("pthread_mutex_lock", seat + _MUTEX)
        f.call("pthread_mutex_unlock", seat + _MUTEX)
        f.call("pthread_cond_signal", seat + _CONDITION)


def worker(f: Function, own: Word) -> None:
    seat = _seat(f, own)
    seen = f.variable(0)
    with f.loop():
        f.call("await_ticket", seat, seen)
        seen.set(seat.atomic_load(_TICKET))
        f.call("take_part", own)


def start_workers(f: Function, width: Word) -> None:
    """Start as many of the missing workers as the system allows."""
    shared = f.address(settings.SYMBOL)
    with (
        systems.of(f.module.target).starting_threads(f, _STACK_BYTES) as start,
        f.range(shared[settings.WORKERS_STARTED] + 1, width) as index,
    ):
        seat = _seat(f, index)
        seat[_SHARE] = seat[_TICKET] = seat[_ASLEEP] = 0
        f.call("pthread_mutex_init", seat + _MUTEX, 0)
        f.call("pthread_cond_init", seat + _CONDITION, 0)
        f.break_if(start(f.address("worker"), index))
        shared[settings.WORKERS_STARTED] = index


def anfjit_report(f: Function, region: Word, chunk: Word, failure: Word) -> None:
    """Keep the failure of a chunk of a loop, unless an earlier chunk has failed."""
    with f.loop():
        f.break_if(region.try_swap(layout.REGION_LOCK, 0, 1))
        f.call("sched_yield")
    with f.when(chunk < region[layout.REGION_FAILED]):
        f.call("memcpy", region + layout.REGION_REPORT, failure, layout.REPORT_WORDS * WORD)
        region.publish(layout.REGION_FAILED, chunk)
    region.publish(layout.REGION_LOCK, 0)


def anfjit_parallel_for(f: Function, body: Word, env: Word, count: Word, grain: Word) -> Operand:
    return f.call("anfjit_watched_for", body, env, count, grain, 0, 0)


def anfjit_watched_for(
    f: Function, body: Word, env: Word, count: Word, grain: Word, watch: Word, watched: Word
) -> Operand:
    """While it waits for other threads, the caller keeps calling `watch(watched)`, if given."""
    f.return_if(count <= 0)
    shared, job = f.address(settings.SYMBOL), f.address("job")
    grain = grain.max(1)
    threads = shared.atomic_load(settings.THREADS)
    with f.when((count <= grain) | (threads <= 1) | (shared.atomic_load(settings.POOL_BUSY) != 0)):
        f.ret(f.call(body, env, 0, count))
    with f.when(~shared.try_swap(settings.POOL_BUSY, 0, 1)):
        f.ret(f.call(body, env, 0, count))

    grains = count.divide_up(grain)
    timing = throttle.Timing(f)
    wanted = timing.width(threads).min(grains)
    with f.when(wanted == 1):
        alone = f.call(body, env, 0, count)
        shared.publish(settings.POOL_BUSY, 0)
        f.ret(alone)
    with f.when(shared[settings.WORKERS_STARTED] + 1 < wanted):
        f.call("start_workers", wanted)
    width = wanted.min(shared[settings.WORKERS_STARTED] + 1)
    chunks = grains.min(width * _CHUNKS_PER_THREAD)
    job[_BODY], job[_ENV], job[_COUNT], job[_GRAIN] = body, env, count, grain
    job[_GRAINS], job[_CHUNKS], job[_FIRST_FAILED], job[_DONE] = grains, chunks, chunks, 0
    job.publish(_WIDTH, width)
    with f.range(0, width) as index:
        seat = _seat(f, index)
        seat.publish(_SHARE, chunks * index // width | chunks * (index + 1) // width << _HALF)
        with f.when(index != 0):
            _wake(f, seat)

    began = timing.clock()
    taken = f.call("take_part", 0)
    worked, idle_since = timing.clock() - began, throttle.now(f)
    spins = f.variable(0)
    with f.loop():
        f.break_if(job.atomic_load(_DONE) == chunks)
        f.pause()
        spins.set(spins + 1)
        with f.when(spins > _SPINS_BEFORE_YIELDING):
            f.call("sched_yield")  # The straggler may be waiting for this very core.
            with f.when(watch != 0):
                f.call(watch, watched)
    # If the others took every chunk, the caller had lost its core, and learns nothing of the work.
    with f.when(taken > 0):
        timing.settle(worked * chunks // taken, idle_since, width)
    failed = job[_FIRST_FAILED]
    status = f.variable(0)
    with f.when(failed < chunks):
        status.set(job[failed * WORD + _STATUSES])
    shared.publish(settings.POOL_BUSY, 0)
    return status
