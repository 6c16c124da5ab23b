"""Runs one kernel on the mirrors of its operands."""

from __future__ import annotations

import contextlib
import ctypes
import struct
from typing import Any

from anfjit.backends.gpu.driver import Matrices, Matrix
from anfjit.backends.gpu.mirrors import Mirror, Mirrors
from anfjit.backends.gpu.owners import Extent, extent_of, words_at
from anfjit.backends.gpu.pool import Block
from anfjit.ir.abi.devices import PRODUCT_WORDS, Content, Signature


class Launch:
    """`words` is the address of a request's words, from the second on."""

    def __init__(self, mirrors: Mirrors, signature: Signature, words: int) -> None:
        self.mirrors, self.driver, self.signature = mirrors, mirrors.driver, signature
        count = 2 + 3 * len(signature.operands)
        self.is_wanted, self.groups, *given = words_at(words, count)
        self.addresses, self.own_words = given[::3], words + 8 * count
        owners = zip(given[1::3], given[2::3], strict=True)
        found = (extent_of(owner, size) for owner, size in owners if owner)
        self.extents: list[Extent] = [extent for extent in found if extent is not None]

    @property
    def is_possible(self) -> bool:
        pairs = zip(self.addresses, self.signature.operands, strict=True)
        is_aligned = not any(address % own.alignment for address, own in pairs)
        return is_aligned and len(self.extents) == len(self.addresses)

    @property
    def has_newer_operand(self) -> bool:
        return any(x.newer for own in self.extents for x in self.mirrors.within(own.low, own.high))

    def run(self, kernel: Any) -> bool:
        """False if a check has failed in it. It has then left no trace."""
        signature, used = self.signature, self._mirrors()
        written = [
            (mirror, extent)
            for mirror, extent, operand in zip(used, self.extents, signature.operands, strict=True)
            if operand.writes and mirror is not None
        ]
        buffers = [(mirror.block if mirror else self.mirrors.spare).buffer for mirror in used]
        offsets = [mirror.offset(x) if mirror else 0 for mirror, x in zip(used, self.addresses)]
        words = struct.pack(f"{len(offsets)}q", *offsets)
        words += ctypes.string_at(self.own_words, 8 * signature.words)
        has_run = True
        if signature.may_fail:
            with contextlib.ExitStack() as scratch:
                claims = self._claims(used, scratch)
                has_run = claims is not None and self._run_checked(
                    kernel, [*buffers, *claims], words, {mirror for mirror, _ in written}, scratch
                )
        elif not (signature.is_product and self.driver.multiply(self._matrices(buffers, offsets))):
            self.driver.launch(kernel, self.groups, signature.group_size, buffers, words)
        self.mirrors.counts.update(launches=1, failures=not has_run)
        for mirror, extent in written if has_run else ():
            mirror.note_write(extent)
        if signature.outlives_stack:
            self.mirrors.evict({mirror for mirror in used if mirror and mirror.is_on_stack})
        return has_run

    def _mirrors(self) -> list[Mirror | None]:
        """One for each operand that is not empty, with its present bytes."""
        for _ in range(2):  # a later operand may replace the mirror of an earlier one
            used = [self.mirrors.cover(x) if x.low < x.high else None for x in self.extents]
        for mirror, operand in zip(used, self.signature.operands, strict=True):
            if mirror is not None and operand.content == Content.KEPT:
                self.mirrors.to_device(mirror)
            elif mirror is not None:
                if operand.content == Content.ZEROS:
                    self.driver.clear(*mirror.block)
                mirror.is_valid, mirror.newer = True, None
        return used

    def _matrices(self, buffers: list[Any], offsets: list[int]) -> Matrices:
        words = words_at(self.own_words + 8 * self.signature.words, PRODUCT_WORDS)
        own = (words[at : at + 5] for at in (5, 10, 15))
        found = (Matrix(buffers[n], offsets[n] + offset, *steps) for n, offset, *steps in own)
        return Matrices(words[0], words[1:5], *found)

    def _scratch(self, size: int, scratch: contextlib.ExitStack) -> Block:
        scratch.callback(self.mirrors.pool.give_back, block := self.mirrors.take(size))
        return block

    def _claims(self, used: list[Mirror | None], scratch: contextlib.ExitStack) -> list[Any] | None:
        """None if a claimed array could be reached unclaimed, through another operand."""
        blocks = []
        for mirror, operand in zip(used, self.signature.operands, strict=True):
            if operand.is_claimed:
                if mirror is None or used.count(mirror) > 1:
                    return None
                blocks.append(
                    self._scratch(mirror.block.capacity // operand.alignment * 4, scratch)
                )
                self.driver.clear(*blocks[-1])
        return [block.buffer for block in blocks]

    def _run_checked(
        self,
        kernel: Any,
        buffers: list[Any],
        words: bytes,
        written: set[Mirror],
        scratch: contextlib.ExitStack,
    ) -> bool:
        driver, flag, has_failed = self.driver, self.mirrors.spare.buffer, ctypes.c_int32(1)
        saved = {x: self._scratch(x.block.capacity, scratch).buffer for x in written if x.newer}
        for mirror, copy in saved.items():
            driver.copy(copy, *mirror.block)
        driver.clear(flag, 4)
        try:
            driver.launch(kernel, self.groups, self.signature.group_size, [*buffers, flag], words)
            driver.download(flag, 0, ctypes.addressof(has_failed), 4)
        finally:
            for mirror in written if has_failed else ():
                mirror.is_valid = mirror in saved
                if mirror in saved:
                    driver.copy(mirror.block.buffer, saved[mirror], mirror.block.capacity)
        return not has_failed
