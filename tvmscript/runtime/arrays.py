"""Tensors as callers have them, and as compiled code needs them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tvmscript.lowering import ALIGNMENT

Array = NDArray[Any]


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    if dtype == "bfloat16":
        from ml_dtypes import bfloat16

        registered: np.dtype[Any] = np.dtype(bfloat16)
        return registered
    return np.dtype(dtype)


def as_array(value: object, subject: str) -> Array:
    """A NumPy view of an array, a NumPy scalar or a DLPack tensor."""
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    if not hasattr(value, "__dlpack__"):
        kind = type(value).__name__
        raise TypeError(f"{subject} should be a tensor, but is a {kind}")
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{subject} cannot be read through DLPack: {error}") from error


def is_compact(array: Array) -> bool:
    """Whether compiled code can use an array's memory as it is."""
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


def compact_copy(array: Array) -> Array:
    copy = allocate(array.shape, array.dtype.newbyteorder("="))
    copy[...] = array
    return copy


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An uninitialised array that starts on a cache line."""
    if min(shape, default=0) < 0:
        raise ValueError(f"a tensor cannot have the negative size {min(shape)}")
    size = dtype.itemsize
    for extent in shape:
        size *= extent
    try:
        memory = np.empty(size + ALIGNMENT, np.uint8)
    except ValueError as error:
        raise MemoryError(f"cannot allocate {size} bytes") from error
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)
