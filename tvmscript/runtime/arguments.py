"""Checking one call's arguments against a function's parameters, and reading its sizes off them."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tvmscript import ir
from tvmscript.arith import evaluate
from tvmscript.ir import dtypes
from tvmscript.lowering import Graph, Guard
from tvmscript.runtime.arrays import Array, as_array, compact_copy, is_compact, numpy_dtype


class Arguments:
    """The arrays and scalars of one call. A mismatch is a TypeError or a ValueError."""

    def __init__(self, graph: Graph, args: Sequence[object]) -> None:
        self.arrays: dict[ir.Buffer, Array] = {}
        self.scalars: dict[ir.PrimVar, Any] = {}
        self._written = graph.outputs if graph.result is None else ()
        self._origins: dict[ir.PrimVar, str] = {}
        self._formulas: list[tuple[str, ir.PrimExpr, int]] = []
        if len(args) != len(graph.parameters):
            names = ", ".join(parameter.name for parameter in graph.parameters)
            raise TypeError(
                f"`{graph.name}({names})` takes {len(graph.parameters)} arguments, "
                f"but was given {len(args)}"
            )
        for (name, pattern), value in zip(graph.parameters, args, strict=True):
            self._bind(name, pattern, value)
        for subject, formula, given in self._formulas:
            if given != (wanted := self.size(formula)):
                raise ValueError(
                    f"{subject} should be {formula.script()} = {wanted}, but is {given}"
                )
        for guard in graph.guards:
            self._check(guard)
        self._separate()

    def size(self, size: ir.PrimExpr) -> int:
        return evaluate(size, self.scalars)

    def _bind(self, name: str, pattern: ir.Expr, value: object) -> None:
        match pattern:
            case ir.Buffer():
                self._bind_tensor(name, pattern, as_array(value, name))
            case ir.PrimExpr():
                self._bind_size(f"`{name}`", pattern, _as_scalar(name, value, pattern.dtype))
            case ir.ShapeExpr(parts) | ir.Tuple(parts):
                if not isinstance(value, (tuple, list)) or len(value) != len(parts):
                    raise TypeError(f"`{name}` should be a tuple of {len(parts)}, but is {value!r}")
                for place, (part, item) in enumerate(zip(parts, value, strict=True)):
                    self._bind(f"{name}[{place}]", part, item)
                if isinstance(pattern, ir.ShapeExpr) and min(value, default=0) < 0:
                    raise ValueError(f"the shape `{name}` has a negative size: {value!r}")

    def _bind_tensor(self, name: str, buffer: ir.Buffer, array: Array) -> None:
        dtype = numpy_dtype(buffer.dtype)
        if array.dtype != dtype and array.dtype.newbyteorder("=") != dtype:
            raise TypeError(f"`{name}` should have dtype {buffer.dtype}, but has {array.dtype}")
        if array.ndim != len(buffer.shape):
            raise ValueError(
                f"`{name}` should have rank {len(buffer.shape)}, "
                f"but has rank {array.ndim}: its shape is {array.shape}"
            )
        for place, size in enumerate(buffer.shape):
            if ir.static(size) != array.shape[place]:
                self._bind_size(f"dimension {place} of `{name}`", size, array.shape[place])
        if buffer in self._written:
            if not array.flags.writeable:
                raise ValueError(f"`{name}` is written, but the array is read-only")
            if not is_compact(array):
                raise ValueError(
                    f"`{name}` is written, so it should be C-contiguous, aligned and in native "
                    f"byte order, but it has strides {array.strides} and dtype {array.dtype.str}"
                )
        self.arrays[buffer] = array if is_compact(array) else compact_copy(array)

    def _bind_size(self, subject: str, size: ir.PrimExpr, given: Any) -> None:
        if isinstance(size, ir.IntImm):
            if size.value != given:
                raise ValueError(f"{subject} should be {size.value}, but is {given}")
        elif not isinstance(size, ir.PrimVar):
            self._formulas.append((subject, size, given))
        elif size not in self.scalars:
            self.scalars[size] = _as_scalar(size.name, given, size.dtype)
            self._origins[size] = subject
        elif self.scalars[size] != given:
            raise ValueError(
                f"{subject} is {given}, but {self._origins[size]} is {self.scalars[size]}; "
                f"both should be `{size.name}`"
            )

    def _check(self, guard: Guard) -> None:
        try:
            if self.size(guard.test):
                return
            problem = guard.message
        except ZeroDivisionError:
            problem = "a size is divided by zero"
        sizes = ", ".join(
            f"{var.name} = {self.scalars[var]} ({self._origins[var]})"
            for var in ir.find(guard.test, ir.PrimVar)
        )
        place = "" if guard.span is None else f"{guard.span}: "
        raise ValueError(f"{place}{problem}, with {sizes}")

    def _separate(self) -> None:
        """Kernels take it that what they write overlaps nothing else, so make that so."""
        for written in self._written:
            for other, array in self.arrays.items():
                if other is written or not np.may_share_memory(array, self.arrays[written]):
                    continue
                if other in self._written:
                    raise ValueError(
                        f"`{written.name}` and `{other.name}` are both written, but share memory"
                    )
                self.arrays[other] = compact_copy(array)


def _as_scalar(name: str, value: object, dtype: str) -> float:
    if dtypes.is_float(dtype) and isinstance(value, numbers.Real):
        return dtypes.round_float(float(value), dtype)
    if not isinstance(value, (numbers.Integral, np.bool_)):
        raise TypeError(f"`{name}` should be a number of dtype {dtype}, but is {value!r}")
    low, high = dtypes.limits(dtype)
    if not low <= int(value) <= high:
        raise ValueError(f"`{name}` should fit in {dtype}, but is {value}")
    return int(value)
