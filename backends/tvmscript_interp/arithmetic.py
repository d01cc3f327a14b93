"""Arithmetic on NumPy scalars and arrays alike. NumPy wraps integers and rounds each result."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tvmscript.ir import BinaryOp, dtypes
from tvmscript.runtime import numpy_dtype

Number = Any
"""A NumPy scalar, or an array with the lanes of a vector or the points of a loop nest."""

Operation = Callable[[Number, Number], Number]


def lane_type(dtype: str) -> np.dtype[Any]:
    """How NumPy holds one lane."""
    return np.dtype("uint64") if dtypes.is_pointer(dtype) else numpy_dtype(dtypes.element(dtype))


def constant(value: float, dtype: str) -> Number:
    element = dtypes.element(dtype)
    if dtypes.is_float(element):
        return lane_type(element).type(dtypes.round_float(float(value), element))
    return lane_type(element).type(dtypes.wrap(int(value), element))


def where(condition: Number, a: Number, b: Number) -> Number:
    if isinstance(condition, np.ndarray):
        return np.where(condition, a, b)
    return a if condition else b


def cast(value: Number, to: np.dtype[Any]) -> Number:
    if value.dtype == to:
        return value
    if to.kind in "iu":
        if to.itemsize < 4 and value.dtype.kind not in "iub":
            value = value.astype(np.int32)
    elif to.itemsize == 2 and value.dtype != np.float32:
        value = _odd_float32(value.astype(np.float64))
    return value.astype(to)


def _odd_float32(wide: Number) -> Number:
    """A float32 that rounds to 16 bits as `wide` would, since its last bit marks lost digits."""
    near = wide.astype(np.float32)
    towards_zero = near.view(np.uint32) - (abs(near) > abs(wide)).astype(np.uint32)
    return (towards_zero | (near != wide).astype(np.uint32)).view(np.float32)


def _floor_remainder(a: Number, b: Number) -> Number:
    return a - np.floor(a / b) * b


_ANY_DTYPE: dict[BinaryOp, Operation] = {
    BinaryOp.ADD: operator.add,
    BinaryOp.SUB: operator.sub,
    BinaryOp.MUL: operator.mul,
    BinaryOp.DIV: lambda a, b: (a - np.fmod(a, b)) // b,
    BinaryOp.MOD: np.fmod,
    BinaryOp.FLOOR_DIV: operator.floordiv,
    BinaryOp.FLOOR_MOD: operator.mod,
    BinaryOp.MIN: lambda a, b: where(a < b, a, b),
    BinaryOp.MAX: lambda a, b: where(a > b, a, b),
    BinaryOp.EQ: operator.eq,
    BinaryOp.NE: operator.ne,
    BinaryOp.LT: operator.lt,
    BinaryOp.LE: operator.le,
    BinaryOp.GT: operator.gt,
    BinaryOp.GE: operator.ge,
    BinaryOp.AND: operator.and_,
    BinaryOp.OR: operator.or_,
    BinaryOp.BIT_AND: operator.and_,
    BinaryOp.BIT_OR: operator.or_,
    BinaryOp.BIT_XOR: operator.xor,
    BinaryOp.SHIFT_LEFT: operator.lshift,
    BinaryOp.SHIFT_RIGHT: operator.rshift,
}
_FLOATS: dict[BinaryOp, Operation] = {
    BinaryOp.DIV: operator.truediv,
    BinaryOp.FLOOR_DIV: lambda a, b: np.floor(a / b),
    BinaryOp.FLOOR_MOD: _floor_remainder,
}


def _one_bit(on_bytes: Operation, a: Number, b: Number) -> Number:
    return (on_bytes(a.astype(np.uint8), b.astype(np.uint8)) & 1).astype(np.bool_)


def operation(op: BinaryOp, dtype: str) -> Operation:
    """What `op` does with two operands of `dtype`. A bool is an integer of one bit."""
    if dtypes.is_float(dtype):
        return _FLOATS.get(op, _ANY_DTYPE[op])
    if dtypes.element(dtype) == "bool":
        return partial(_one_bit, _ANY_DTYPE[op])
    return _ANY_DTYPE[op]
