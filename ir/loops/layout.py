"""Byte offsets, flags and statuses that the runtime shares with compiled code."""

WORD = 8

# Every counted object, or "ref", begins with these.
REF_COUNT = 0
REF_DESTROY = 8
REF_OBJECT = 16

BUFFER_BYTES = 24
BUFFER_DATA = 64

LIST_LENGTH = 24
LIST_CAPACITY = 32
LIST_ITEMS = 40
LIST_EXTRA = 48
LIST_SPARE = 56

BOX_WRITEABLE = 1
BOX_WHOLE = 2

OK = 0
OUT_OF_MEMORY = 1
SINGULAR = 2

# No machine can address this much, and sums of a few such sizes cannot overflow.
MAX_BYTES = 1 << 56
