"""The layout of CPython's and NumPy's objects, on 64-bit builds that have a GIL."""

OBJECT_COUNT, OBJECT_TYPE = 0, 8
NUMBER_VALUE = 16  # of a float, a complex or a NumPy scalar
TIME_UNIT = 24  # of a datetime64 or a timedelta64, with its multiplier
SEQUENCE_SIZE = 16
TUPLE_ITEMS = 24  # the items themselves
LIST_ITEMS = 24  # a pointer to them
BYTES_DATA = 32
CELL_CONTENTS = 16
FUNCTION_CODE, FUNCTION_DEFAULTS, FUNCTION_KEYWORD_DEFAULTS = 48, 56, 64
# The flag of a class whose instances have their `__dict__` ahead of them, and where. It is null,
# or odd, until something asks for the dict.
HAS_MANAGED_DICT, MANAGED_DICT = 1 << 4, -24

ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES, ARRAY_DTYPE, ARRAY_FLAGS = (
    16,
    24,
    32,
    40,
    56,
    64,
)
DTYPE_CLASS, DTYPE_BYTE_ORDER, DTYPE_NUMBER = 16, 26, 28
C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x2, 0x100, 0x400
COMPARE_EQUAL = 2
