"""Byte offsets, flags and statuses that the runtime shares with compiled code."""

WORD = 8

# Every counted object, or "ref", begins with these.
REF_COUNT = 0
REF_DESTROY = 8
REF_OBJECT = 16

BUFFER_BYTES = 24
BUFFER_TEXT_END = 56  # the address where the strings in it end; null if it holds an array
BUFFER_DATA = 64

POINT = 4  # the size of a code point
NOT_A_FLOAT = -0x4010000000000000  # the bits of -1.0

LIST_LENGTH = 24
LIST_CAPACITY = 32
LIST_ITEMS = 40
LIST_EXTRA = 48
LIST_SPARE = 56

# What the pieces of a threaded loop share: the earliest piece that failed, with the four words of
# its failure; whether Ctrl-C has stopped them; the calling thread, its record and its pace.
TEAM_LOCK, TEAM_FAILED, TEAM_REPORT, TEAM_STOPPED = 0, 8, 16, 48
TEAM_OWNER, TEAM_RECORD, TEAM_PACE, TEAM_SIZE = 56, 64, 72, 88
REPORT_WORDS = 4

BOX_WRITEABLE = 1
BOX_WHOLE = 2

OK = 0
OUT_OF_MEMORY = 1
SINGULAR = 2

# No machine can address this much, and sums of a few such sizes cannot overflow.
MAX_BYTES = 1 << 56

# How the names of the runtime's linear algebra start. It touches only the arrays that it is given.
ALGEBRA = ("anfjit_gemm", "anfjit_contract", "anfjit_has_nan", "anfjit_gesv")
