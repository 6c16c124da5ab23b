"""What compiled code asks of a device, and how it describes the kernels that it launches.

A request comes with the address of some words. An array's memory is named by an *owner*: two words,
either a reference and `COUNTED`, or an address on the stack and a size.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

COUNTED = -1
PRODUCT_WORDS = 20
ALIGNMENT = 16  # modulo this, a byte has the same address on the device as on the host


class Request(IntEnum):
    BEGIN = 0  # the list of copies by which the call may be undone, or null: see `undo.py`
    FINISH = 1  # whether the call has failed. It ends, and the host gets what it can still reach
    # A kernel's number, whether it is worth launching even if its arrays are on the host, and the
    # number of work-groups. Then an address and its owner for each operand, and the kernel's words.
    LAUNCH = 2
    SYNC = 3  # a count, then that many owners, each with whether the host will write. Null is all
    FETCH = 4  # the address and size of one element, ahead of a load
    SEND = 5  # the same, after a store


class Answer(IntEnum):
    """A call keeps the last that it got to BEGIN or LAUNCH. An exception gives -1."""

    UNUSED = 0  # the call has not taken the device
    AT_HOME = 1  # it has, but the host has every array, and need ask for none
    DECLINED = 2  # the host is to run the loops
    DONE = 3


class Content(IntEnum):
    """Of an operand, when a kernel starts."""

    KEPT = 0
    UNDEFINED = 1  # it has just been allocated, and so needs no transfer
    ZEROS = 2


@dataclass(frozen=True)
class Operand:
    writes: bool
    alignment: int
    content: int
    is_claimed: bool  # see `passes/schedule/device/claims.py`


@dataclass(frozen=True)
class Signature:
    """A kernel takes a buffer for each operand; zeros, 4 bytes to an element, for each that is
    claimed; a flag if it `may_fail`; and a structure of words: each operand's offset in its buffer,
    and then `words` more."""

    name: str
    group_size: int
    operands: tuple[Operand, ...]
    words: int
    may_fail: bool
    outlives_stack: bool  # the frame that launches it may end before the call does
    # A plain product's request goes on with the size of a number; the extents of the batch, rows,
    # terms and columns; and for each matrix its operand's number, its offset and three strides.
    is_product: bool


@dataclass(frozen=True, eq=False)
class Program:
    driver: str
    device: str | None
    source: str
    kernels: tuple[Signature, ...]
