"""Describes NumPy's arrays to the C library. NumPy has no bfloat16, so float32 stands for it."""

from typing import Any, TypeAlias

import numpy
import numpy.typing

from tilework import _C, _tensors

Array: TypeAlias = numpy.typing.NDArray[Any]


def readable(given: object, wanted: _tensors.Type, role: str) -> Array:
    """`given`, or a copy if the C library cannot read it where it lies."""
    if not isinstance(given, numpy.ndarray | numpy.generic):
        raise TypeError(
            f"{role} must be a torch.Tensor or a NumPy array, not {type(given).__name__}"
        )
    array = given if isinstance(given, numpy.ndarray) else numpy.asarray(given)
    found = array.dtype.name, array.shape
    is_stand_in = wanted[0] == "bfloat16" and found == ("float32", wanted[1])
    if found != wanted and not is_stand_in:
        raise ValueError(
            f"{role}: got {_tensors.describe(found)}, but expected {_tensors.describe(wanted)}"
        )
    is_plain = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    if not (is_plain and array.dtype.isnative and array.flags.aligned):
        array = numpy.array(array, dtype=array.dtype.newbyteorder("="), order="C")
    return _converted(array, "float32", "bfloat16") if is_stand_in else array


def array_of(array: Array, dtype: str) -> _tensors.Array:
    """Valid for as long as the caller keeps the array alive."""
    strides = [stride // array.itemsize for stride in array.strides]
    return array.__array_interface__["data"][0], dtype, array.shape, strides


def empty(tensor_type: _tensors.Type) -> Array:
    """bfloat16 is held as its bits, until `values` widens it."""
    dtype, shape = tensor_type
    return numpy.empty(shape, "uint16" if dtype == "bfloat16" else dtype)


def values(array: Array, dtype: str) -> Array:
    return _converted(array, dtype, "float32") if dtype == "bfloat16" else array


def _converted(array: Array, dtype: str, wanted: str) -> Array:
    result = empty((wanted, array.shape))
    _C.copy_array(array_of(array, dtype), array_of(result, wanted))
    return result
