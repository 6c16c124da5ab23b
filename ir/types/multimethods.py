"""The functions of `scipy.fft`, which are objects of a class that we may not import."""

from abc import ABC


class Multimethod(ABC):  # noqa: B024
    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return other.__name__ == "_Function" and other.__module__ == "uarray"
