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
# A mask says which words of an item are references. Wider items give the address of several masks.
MASK_BITS = 63

# A container that stands for a Python object. All but the last of these are 0 in any other.
PROXY_KEPT = 64  # a list: how many leading items still stand for the object's at the same places
PROXY_TAKEN = 72  # a list: the length that the object had
PROXY_STATES = 80  # a list: a byte for each of the items that are kept
PROXY_UNSEEN = 88  # a table: the entries that are still to be fetched; a linked instance: 1
PROXY_REMOVED = 96  # a table: a set of the object's keys that have been removed
PROXY_CHANGES = 104  # an instance: a bit for each field that was stored; else what is below
PROXY_LOW, PROXY_HIGH = 112, 120  # a list: every item that was touched lies between them
PROXY_LOOKUPS = PROXY_LOW  # a table: how many more keys are looked up before all are fetched
PROXY_USE = 128  # the number of its layout
ABSENT, FETCHED, STORED = range(3)  # the state of an item of a list
ITEM_CHANGED, RESHAPED = 1, 2  # the changes to a deque; RESHAPED also marks a cleared table
ALL_FIELDS = -1  # the changes to an instance whose object is new
IN_ORIGIN, UNCHANGED = 1 << 32, 1 << 33  # in the first word of a table's entry

# What the chunks of a threaded loop share: the earliest chunk that failed, with the four words of
# its failure; whether Ctrl-C has stopped them; the calling thread, its record and its pace.
REGION_LOCK, REGION_FAILED, REGION_REPORT, REGION_STOPPED = 0, 8, 16, 48
REGION_OWNER, REGION_RECORD, REGION_PACE, REGION_SIZE = 56, 64, 72, 88
REPORT_WORDS = 4

BOX_WRITEABLE = 1
BOX_WHOLE = 2

OK = 0
OUT_OF_MEMORY = 1
SINGULAR = 2
OUT_OF_BOUNDS = 3

# No machine can address this much, and sums of a few such sizes cannot overflow.
MAX_BYTES = 1 << 56

# How the names of the runtime's linear algebra start. It touches only the arrays that it is given.
ALGEBRA = ("anfjit_gemm", "anfjit_contract", "anfjit_has_nan", "anfjit_gesv")
