"""The layout of the running CPython's and NumPy's objects. `probing.py` checks it on samples."""

_HEAD = object.__basicsize__

OBJECT_COUNT, OBJECT_TYPE = _HEAD - 16, _HEAD - 8
NUMBER_VALUE = _HEAD  # of a float, a complex or a NumPy scalar
TIME_UNIT = _HEAD + 8  # of a datetime64 or a timedelta64, with its multiplier
SEQUENCE_SIZE = _HEAD
TUPLE_ITEMS = tuple.__basicsize__  # the items themselves
LIST_ITEMS = _HEAD + 8  # a pointer to them
BYTES_DATA = bytes.__basicsize__ - 1  # the size counts a closing null
CELL_CONTENTS = _HEAD
FUNCTION_CODE, FUNCTION_DEFAULTS, FUNCTION_KEYWORD_DEFAULTS = range(_HEAD + 32, _HEAD + 56, 8)
# The flag of a class whose instances have their `__dict__` ahead of them, and where. It is null,
# or odd, until something asks for the dict.
HAS_MANAGED_DICT, MANAGED_DICT = 1 << 4, -24
COMPARE_EQUAL = 2
# What compiled code calls of CPython beyond its public interface.
PRIVATE_FUNCTIONS = "_PyType_Lookup", "_PyObject_GenericGetAttrWithDict"

ARRAY_DATA, ARRAY_NDIM, ARRAY_SHAPE, ARRAY_STRIDES = range(_HEAD, _HEAD + 32, 8)
ARRAY_DTYPE, ARRAY_FLAGS, ARRAY_HANDLER = _HEAD + 40, _HEAD + 48, _HEAD + 72
C_CONTIGUOUS, F_CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x2, 0x4, 0x100, 0x400
DTYPE_CLASS, DTYPE_BYTE_ORDER, DTYPE_NUMBER = _HEAD, _HEAD + 10, _HEAD + 12
DTYPE_FLAGS, DTYPE_ITEMSIZE = _HEAD + 16, _HEAD + 24
NEEDS_THE_GIL = 0x10  # a flag of a dtype
