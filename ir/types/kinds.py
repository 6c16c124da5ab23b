"""The kinds of value that the library tells apart. Their names are part of the `.anf` format."""

from enum import StrEnum, auto


class Kind(StrEnum):
    ARRAY = auto()
    NUMBER = auto()
    NONE = auto()
    OBJECT = auto()  # opaque to compiled code
    CONSTANT = auto()  # any other known value

    # Containers, whose items have one type.
    LIST = auto()
    DICT = auto()
    SET = auto()
    DEQUE = auto()
    SEQUENCE = auto()  # a tuple of unknown length
    INSTANCE = auto()
    CELL = auto()  # a variable that functions share

    # Records that Python has an object for.
    TUPLE = auto()
    SLICE = auto()
    RANGE = auto()
    STR = auto()
    TEXT = auto()  # a template and its values, not yet formatted
    EXCEPTION = auto()
    UNSIGNED = auto()  # an `int` from 0 up to 2**64
    BUFFER = auto()  # bytes, a bytearray, an array.array or a memoryview
    EXPORTER = auto()  # another library's array
    WRAPPED = auto()  # dates, structured data or a memmap, around an array of numbers
    RANDOM_GENERATOR = auto()  # its label is its class, or None for `np.random.Generator`

    # Records that exist only in compiled code: functions, and the parts of a call.
    CLOSURE = auto()
    PARTIAL = auto()
    SWITCH = auto()
    STARRED = auto()
    KEYWORD = auto()
    KEYWORDS = auto()
    OPTIONS = auto()  # a dict with constant keys, such as `**kwargs`

    # Iterators and views.
    GENERATOR = auto()
    ITERATOR = auto()
    ENUMERATE = auto()
    REVERSED = auto()
    ZIP = auto()
    TABLE = auto()  # a loop's place in a dict, set or deque
    DICT_KEYS = auto()
    DICT_VALUES = auto()
    DICT_ITEMS = auto()
    FLAT = auto()
    FLAGS = auto()
    ATTRIBUTES = auto()  # an instance's `__dict__`
    SUPER = auto()
    ERRSTATE = auto()
    LOW_BITS = auto()  # of an `int` of any size
    LOCAL_RANDOM_GENERATOR = auto()  # one that compiled code made
