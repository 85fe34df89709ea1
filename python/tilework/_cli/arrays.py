""".npy files, by the same rules as twrun."""

from pathlib import Path
from typing import Any

import numpy

from tilework import _tensors
from tilework._files import replacing
from tilework._ndarrays import Array as Array


def read(path: str) -> Array:
    with open(path, "rb") as file:
        if file.read(6) != numpy.lib.format.MAGIC_PREFIX:
            raise ValueError(f'Cannot read "{path}": it is not a .npy file')
    try:
        # Mapping checks the file's size before any memory is spent on what its header claims.
        array = numpy.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        cause = str(error).replace("mmap length is greater than file size", "it is cut short")
        cause = "it holds pickled Python objects" if "Python objects" in cause else cause
        raise ValueError(f'Cannot read "{path}": {cause}') from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f'Cannot read "{path}": it holds {array.dtype}, not real numbers')
    return numpy.array(array, dtype=array.dtype.newbyteorder("="), order="C")


def as_dtype(array: Array, dtype: str, cast: bool, path: str) -> Array:
    """NumPy has no bfloat16, so float32 stands for it."""
    wanted = numpy.dtype("float32" if dtype == "bfloat16" else dtype)
    if array.dtype == wanted:
        return array
    can_cast = array.dtype.kind != "f" or wanted.kind == "f"
    if not (cast and can_cast):
        cure = " (--cast converts it)" if can_cast else ""
        raise ValueError(f'"{path}" holds {array.dtype}, but the model takes {dtype}{cure}')
    with numpy.errstate(over="ignore"):
        converted = array.astype(wanted)
    if wanted.kind != "f":
        lost = array[(converted != array) | ((converted < 0) != (array < 0))]
        if lost.size:
            raise ValueError(f'the value {lost[0]} in "{path}" does not fit {dtype}')
    return converted


def made_up(tensor_type: _tensors.Type) -> Array:
    """Floats from 0 to 1. Integers and bools are 1, which suits masks and nearly every index."""
    dtype, shape = tensor_type
    if "float" not in dtype:
        return numpy.ones(shape, dtype)
    values = numpy.random.default_rng(0).random(shape)
    return numpy.asarray(values, "float32" if dtype == "bfloat16" else dtype)


def of(tensor: Any) -> Array:
    """A torch tensor or an array as an array."""
    if isinstance(tensor, numpy.ndarray):
        return tensor
    widened = tensor.float() if _tensors.dtype_name(tensor.dtype) == "bfloat16" else tensor
    return numpy.asarray(widened.detach().resolve_neg().numpy())


def write(path: Path, array: Array) -> None:
    with replacing(path) as new, open(new, "wb") as file:
        numpy.save(file, array)
