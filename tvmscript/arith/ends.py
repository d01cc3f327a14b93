"""The least and the greatest value of an index, as expressions over the variables that stay."""

from collections.abc import Mapping
from typing import NamedTuple

from tvmscript import ir
from tvmscript.arith.analyzer import Analyzer
from tvmscript.arith.truth import Truth
from tvmscript.ir import BinaryOp, dtypes


class Ends(NamedTuple):
    """The values from `low` to `high`, both included. For one value they are the same object."""

    low: ir.PrimExpr
    high: ir.PrimExpr

    def hull(self, other: "Ends") -> "Ends":
        """The least interval that holds both."""
        return Ends(
            _extreme(BinaryOp.MIN, self.low, other.low),
            _extreme(BinaryOp.MAX, self.high, other.high),
        )


Sweep = Mapping[ir.PrimExpr, Ends | None]
"""The variables that range over an interval, or with None over anything."""


def _extreme(op: BinaryOp, a: ir.PrimExpr, b: ir.PrimExpr) -> ir.PrimExpr:
    analyzer = Analyzer()
    if analyzer.prove(a <= b) is Truth.YES:
        return a if op is BinaryOp.MIN else b
    if analyzer.prove(b <= a) is Truth.YES:
        return b if op is BinaryOp.MIN else a
    return ir.binary(op, a, b)


def ends(index: ir.PrimExpr, sweep: Sweep) -> Ends | None:
    """An interval that holds every value and every lane of an index, or None if none is found."""
    if index in sweep:
        return sweep[index]
    if dtypes.lanes(index.dtype) == 1 and not ir.uses(index, sweep):
        return Ends(index, index)
    match index:
        case ir.Binary(op, a, b):
            left, right = ends(a, sweep), ends(b, sweep)
            if op is BinaryOp.FLOOR_MOD and right and right.low is right.high:
                return _remainder(left, right.low)
            return _combine(op, left, right) if left and right else None
        case ir.Cast(value, dtype) if (inner := ends(value, sweep)) and _widens(value.dtype, dtype):
            return Ends(*(ir.cast(end, dtypes.element(dtype)) for end in inner))
        case ir.Select(_, a, b):
            left, right = ends(a, sweep), ends(b, sweep)
            return left.hull(right) if left and right else None
        case ir.Broadcast(value):
            return ends(value, sweep)
        case ir.Ramp(base, stride, dtype) if not dtypes.is_scalable(dtype):
            first, last = ends(base, sweep), ends(base + stride * (dtypes.lanes(dtype) - 1), sweep)
            return first.hull(last) if first and last else None
    return _as_one_value(index, sweep)


def _widens(source: str, target: str) -> bool:
    """Whether a cast keeps the order of indices, which are taken to fit in 32 bits."""
    return dtypes.is_integer(source) and dtypes.is_integer(target) and dtypes.bits(target) >= 32


def _as_one_value(index: ir.PrimExpr, sweep: Sweep) -> Ends | None:
    """An index that is not understood has ends only if none of its variables really varies."""
    used = {var: sweep[var] for var in ir.find(index, ir.PrimVar) if var in sweep}
    points = {var: it.low for var, it in used.items() if it and it.low is it.high}
    if len(points) < len(used) or dtypes.lanes(index.dtype) > 1:
        return None
    value = ir.substitute(index, points)
    return Ends(value, value)


def _remainder(dividend: Ends | None, divisor: ir.PrimExpr) -> Ends | None:
    if dividend and dividend.low is dividend.high:
        value = dividend.low % divisor
        return Ends(value, value)
    if Analyzer().prove(divisor < 0) is Truth.YES:
        return None
    if (
        dividend
        and Analyzer().equal(dividend.low // divisor, dividend.high // divisor) is Truth.YES
    ):
        return Ends(dividend.low % divisor, dividend.high % divisor)
    return Ends(ir.const(0, divisor.dtype), divisor - 1)


def _combine(op: BinaryOp, a: Ends, b: Ends) -> Ends | None:
    if a.low is a.high and b.low is b.high:
        value = ir.binary(op, a.low, b.low)
        return Ends(value, value)
    if op in (BinaryOp.ADD, BinaryOp.MIN, BinaryOp.MAX):
        return Ends(ir.binary(op, a.low, b.low), ir.binary(op, a.high, b.high))
    if op is BinaryOp.SUB:
        return Ends(a.low - b.high, a.high - b.low)
    if op is BinaryOp.MUL and a.low is a.high:
        a, b = b, a
    if op in (BinaryOp.MUL, BinaryOp.FLOOR_DIV, BinaryOp.DIV) and b.low is b.high:
        # A symbolic factor is a size, and so is not negative.
        low, high = (ir.binary(op, end, b.low) for end in a)
        return Ends(high, low) if (ir.static(b.low) or 0) < 0 else Ends(low, high)
    return None
