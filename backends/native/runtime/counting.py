"""A stable counting sort of one long row of bytes, over the thread pool."""

from anfjit.backends.native.runtime.builder import I8, I32, I64, Function, Module, Word
from anfjit.ir.abi.layout import BUFFER_DATA, OK, OUT_OF_MEMORY, WORD

_VALUES, _MAX_CHUNKS = 256, 32
# A job. Each chunk has a count for each value, which then becomes its cursor in the result.
_SOURCE, _TARGET, _LENGTH, _CHUNKS, _COUNTS, _JOB_BYTES = range(0, 6 * WORD, WORD)


def _counts(job: Word, chunk: Word) -> Word:
    return job[_COUNTS] + chunk * (_VALUES * WORD)


def _define_pass(module: Module, name: str, stores: bool) -> None:
    def over_chunks(f: Function, job: Word, first: Word, end: Word) -> None:
        source, target, length = job[_SOURCE], job[_TARGET], job[_LENGTH]
        each = length.divide_up(job[_CHUNKS])
        with f.range(first, end) as chunk:
            own = _counts(job, chunk)
            with f.range(chunk * each, (chunk * each + each).min(length)) as index:
                cursor = own + source.load(index, I8).convert("zext", I64) * WORD
                place = cursor[0]
                cursor[0] = place + 1
                if stores:  # another thread may have changed the row since it was counted
                    target[place.min(length - 1) * WORD] = index

    module.define(over_chunks, name)


def define(module: Module, is_signed: bool, gives_places: bool) -> None:
    def count_sort(f: Function, source: Word, target: Word, length: Word, threads: Word) -> int:
        job, chunks = f.stack(_JOB_BYTES // WORD), (threads * 2).min(_MAX_CHUNKS)
        buffer = f.call("anfjit_buffer", chunks * (_VALUES * WORD), 1)
        f.return_if(buffer == 0, OUT_OF_MEMORY)
        job[_SOURCE], job[_TARGET], job[_LENGTH] = source, target, length
        job[_CHUNKS], job[_COUNTS] = chunks, buffer + BUFFER_DATA
        f.call("anfjit_parallel_for", f.address("count_chunks"), job, chunks, 1)
        total = f.variable(0)
        with f.range(0, _VALUES) as rank, f.range(0, chunks) as chunk:
            value = rank ^ (_VALUES // 2 if is_signed else 0)
            cursor = _counts(job, chunk) + value * WORD
            count = cursor[0]
            cursor[0] = total
            if not gives_places:
                f.call("memset", target + total, value.convert("trunc", I32), count)
            total.set(total + count)
        if gives_places:
            f.call("anfjit_parallel_for", f.address("deal_chunks"), job, chunks, 1)
        f.call("anfjit_release", buffer)
        return OK

    _define_pass(module, "count_chunks", stores=False)
    if gives_places:
        _define_pass(module, "deal_chunks", stores=True)
    module.define(count_sort)
