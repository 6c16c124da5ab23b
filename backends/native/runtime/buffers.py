"""Array memory: small blocks come straight from `malloc`, and large ones through a pool."""

from anfjit.backends.native.runtime import systems
from anfjit.backends.native.runtime.builder import I32, Function, Module, Word
from anfjit.backends.native.runtime.refs import begin_life, end_life
from anfjit.ir.abi.layout import BUFFER_BYTES, BUFFER_DATA, BUFFER_TEXT_END, MAX_BYTES, WORD

# The rest of a buffer's header.
_BLOCK = 32  # what `malloc` returned
_CAPACITY = 40  # of a large buffer, rounded up to its size class
_COUNTED = 48

_LINE = 64
# From about here `free` hands pages back to the system, and the next use faults them in again.
_LARGE = 64 << 10
# Loads wait on earlier stores whose addresses agree modulo this, so blocks start at spread offsets.
_ALIAS_PERIOD = 4096
_COLOUR_STEP = 17 * _LINE

POOL_MAX_BYTES = 256 << 20
_POOL_MAX_BLOCKS = 2048  # the tape of a gradient frees many at once
_SEARCHED = 64  # of the newest
# The pool's fields. Its blocks are listed oldest first.
_LOCK, _LENGTH, _TOTAL, _COLOUR, _BLOCKS = 0, 8, 16, 24, 32
_LOCK_TRIES = 256


def define(module: Module) -> None:
    module.zeros("pool", _BLOCKS + _POOL_MAX_BLOCKS * WORD)
    for body in (lock_pool, remove_block, reuse_block, recycle_block, fresh_block, large_block):
        module.define(body)
    module.define(anfjit_destroy_buffer)
    module.define(anfjit_buffer)


def lock_pool(f: Function) -> int:
    """Return whether the lock was had.

    Callers can do without the pool, so a holder that was descheduled or lost in a fork stalls none.
    """
    with f.range(0, _LOCK_TRIES):
        f.return_if(f.address("pool").try_swap(_LOCK, 0, 1), 1)
        f.pause()
    return 0


def remove_block(f: Function, index: Word) -> Word:
    pool = f.address("pool")
    entry = pool + _BLOCKS + index * WORD
    ref = entry[0]
    pool[_LENGTH] = length = pool[_LENGTH] - 1
    pool[_TOTAL] -= ref[_CAPACITY]
    f.call("memmove", entry, entry + WORD, (length - index) * WORD)
    return ref


def reuse_block(f: Function, capacity: Word) -> Word:
    """Take the newest block of this size class, which is the likeliest to be in cache."""
    f.return_if(f.call("lock_pool") == 0)
    pool = f.address("pool")
    length = pool[_LENGTH]
    found = f.variable(0)
    with f.range(0, length.min(_SEARCHED)) as age:
        index = length - 1 - age
        with f.when(pool[index * WORD + _BLOCKS][_CAPACITY] == capacity):
            found.set(f.call("remove_block", index))
        f.break_if(found != 0)
    pool.publish(_LOCK, 0)
    return found


def recycle_block(f: Function, ref: Word) -> int:
    """Return whether the pool took the block, at the expense of its oldest ones."""
    capacity = ref[_CAPACITY]
    f.return_if(capacity > POOL_MAX_BYTES)
    f.return_if(f.call("lock_pool") == 0)
    pool = f.address("pool")
    with f.loop():
        f.break_if((pool[_LENGTH] < _POOL_MAX_BLOCKS) & (pool[_TOTAL] + capacity <= POOL_MAX_BYTES))
        f.call("free", f.call("remove_block", 0)[_BLOCK])
    pool[pool[_LENGTH] * WORD + _BLOCKS] = ref
    pool[_LENGTH] += 1
    pool[_TOTAL] += capacity
    pool.publish(_LOCK, 0)
    return 1


def fresh_block(f: Function, capacity: Word, zeroed: Word) -> Word:
    size = capacity + (BUFFER_DATA + 2 * _ALIAS_PERIOD)
    block = f.variable(0)
    with f.when(zeroed != 0):
        block.set(f.call("calloc", size, 1))  # It leaves fresh pages untouched.
    with f.when(zeroed == 0):
        block.set(f.call("malloc", size))
    f.return_if(block == 0)
    systems.of(f.module.target).advise_huge_pages(f, block, size)
    colour = f.address("pool").atomic("add", _COLOUR, _COLOUR_STEP) & (_ALIAS_PERIOD - 1)
    ref = block.round_up(_ALIAS_PERIOD) + colour
    ref[_BLOCK] = block
    ref[_CAPACITY] = capacity
    return ref


def large_block(f: Function, size: Word, zeroed: Word) -> Word:
    # Eight size classes per doubling let near sizes share blocks, and waste an eighth at most.
    step = f.word(1 << 60) >> size.leading_zeros()
    capacity = (size + step - 1) & ~(step - 1)
    ref = f.call("reuse_block", capacity)
    with f.when(ref == 0):
        f.ret(f.call("fresh_block", capacity, zeroed))
    with f.when(zeroed != 0):
        f.call("memset", ref + BUFFER_DATA, I32(0), size)
    return ref


def anfjit_destroy_buffer(f: Function, ref: Word) -> None:
    end_life(f, ref, _COUNTED)
    with f.when(ref[BUFFER_BYTES] >= _LARGE):
        f.return_if(f.call("recycle_block", ref) != 0)
    f.call("free", ref[_BLOCK])


def anfjit_buffer(f: Function, size: Word, zeroed: Word) -> Word:
    f.return_if((size < 0) | (size > MAX_BYTES))
    ref = f.variable(0)
    with f.when(size < _LARGE):
        block = f.call("malloc", size + (BUFFER_DATA + _LINE))
        f.return_if(block == 0)
        ref.set(block.round_up(_LINE))
        ref[_BLOCK] = block
        with f.when(zeroed != 0):
            f.call("memset", ref + BUFFER_DATA, I32(0), size)
    with f.when(size >= _LARGE):
        ref.set(f.call("large_block", size, zeroed))
        f.return_if(ref == 0)
    ref[BUFFER_BYTES], ref[BUFFER_TEXT_END] = size, 0
    begin_life(f, ref, "anfjit_destroy_buffer", _COUNTED)
    return ref
