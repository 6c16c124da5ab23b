"""`Parameter`: an array that a cell owns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from anfjit.ir.errors import describe_array
from anfjit.ir.types.models import Weight

_OF_THE_TYPE = "dtype", "itemsize", "nbytes", "ndim", "shape", "size"


class Parameter(Weight, NDArrayOperatorsMixin):
    """A weight, or other state of a cell. It acts as its `value`, which is the array given.

    trainable: whether `Cell.parameters` lists it; by default, if it holds floats
    """

    def __init__(self, value: Any, trainable: bool | None = None) -> None:
        self.value = value
        self.name = ""
        self.trainable = self.value.dtype.kind in "fc" if trainable is None else bool(trainable)

    @property
    def requires_grad(self) -> bool:
        """PyTorch's name for `trainable`."""
        return self.trainable

    @requires_grad.setter
    def requires_grad(self, is_wanted: bool) -> None:
        if is_wanted and self.value.dtype.kind not in "fc":
            raise TypeError(f"a Parameter of {self.value.dtype} can have no gradient")
        self.trainable = bool(is_wanted)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "value":
            value = np.asarray(value)
            if value.dtype.kind not in "biufc":
                raise TypeError(f"a Parameter holds numbers, not values of dtype {value.dtype}")
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """joblib hands a large array back as a `memmap`."""
        for name, value in state.items():
            setattr(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        self.at_home()
        return vars(self)

    def __getattr__(self, name: str) -> Any:
        if name == "value" and (array := self.at_home()) is not None:
            return array
        if name.startswith("_") or name == "value" or not hasattr(np.ndarray, name):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return getattr(self.for_type() if name in _OF_THE_TYPE else self.value, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.value, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.get("out", ())
        result = getattr(ufunc, method)(*_arrays(inputs), **_arrays(options))
        return out[0] if len(out) == 1 else result

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return function(*_arrays(args), **_arrays(kwargs))

    def __getitem__(self, key: Any) -> Any:
        return self.value[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.value[key] = value

    def __len__(self) -> int:
        return len(self.for_type())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __complex__(self) -> complex:
        return complex(self.value)

    __hash__ = object.__hash__

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    def __repr__(self) -> str:
        name = f" {self.name}" if self.name else ""
        return f"<Parameter{name}: {describe_array(self.for_type())}>"


def _arrays(nest: Any) -> Any:
    if isinstance(nest, Parameter):
        return nest.value
    if isinstance(nest, dict):
        return {key: _arrays(item) for key, item in nest.items()}
    if isinstance(nest, list | tuple):
        return (list if isinstance(nest, list) else tuple)(map(_arrays, nest))
    return nest
