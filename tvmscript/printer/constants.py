"""Tensor constants, as nested lists of the shortest numbers that give the same bits."""

import math

from tvmscript import ir
from tvmscript.ir import dtypes
from tvmscript.printer.document import Doc, call, list_of, number, string
from tvmscript.printer.types import annotation


def constant(value: ir.Constant) -> Doc:
    dtype = string(value.dtype)
    if 0 in value.shape[:-1]:
        # Nested lists cannot say what follows an empty dimension.
        return call("R.zeros", call("R.shape", list_of(map(str, value.shape))), dtype=dtype)
    items: list[Doc] = [_element(x, value.dtype) for x in dtypes.decode(value.data, value.dtype)]
    for axis, size in reversed(list(enumerate(value.shape))):
        rows = range(math.prod(value.shape[:axis]))
        items = [list_of(items[row * size : (row + 1) * size]) for row in rows]
    if value.sharding:
        return call("R.dist.const", items[0], annotation(ir.type_of(value), _size))
    return call("R.const", items[0], dtype)


def _size(size: ir.PrimExpr) -> Doc:
    return str(ir.static(size))


def _element(value: float, dtype: str) -> str:
    if math.isnan(value) and math.copysign(1, value) < 0:
        return 'float("-nan")'
    if dtypes.is_float(dtype) and dtype != "float64":
        # Nine digits tell any two float32 values apart.
        for digits in (3, 6, 7, 8, 9):
            short = float(f"{value:.{digits}g}")
            if dtypes.round_float(short, dtype) == value:
                return number(short)
    return number(value)
