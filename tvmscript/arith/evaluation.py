"""The value of a size, given the values of its variables."""

from collections.abc import Mapping

from tvmscript import ir
from tvmscript.arith.polynomial import EXACT_DTYPES
from tvmscript.ir import BinaryOp, dtypes


def evaluate(expr: ir.PrimExpr | int, values: Mapping[ir.PrimVar, int]) -> int:
    """The value of an integer or bool expression. Arithmetic on int32 and int64 does not wrap.

    Raises KeyError for a variable with no value, ValueError for a load, a call or a float,
    and ZeroDivisionError.
    """
    match expr:
        case int():
            return expr
        case ir.IntImm():
            return expr.value
        case ir.PrimVar():
            return values[expr]
        case ir.Binary():
            return _evaluate_binary(expr, values)
        case ir.Cast() if not dtypes.is_float(expr.dtype):
            value = evaluate(expr.value, values)
            widens = expr.value.dtype == "int32" and expr.dtype == "int64"
            return value if widens else _convert(value, expr.dtype)
        case ir.Not():
            value = evaluate(expr.value, values)
            return int(not value) if expr.dtype == "bool" else _convert(~value, expr.dtype)
        case ir.Select():
            holds = evaluate(expr.condition, values)
            return evaluate(expr.if_true if holds else expr.if_false, values)
    raise ValueError(f"a size is integer arithmetic, and cannot hold a {type(expr).__name__}")


def _evaluate_binary(expr: ir.Binary, values: Mapping[ir.PrimVar, int]) -> int:
    a = evaluate(expr.a, values)
    # The left operand may guard a division in the right one.
    if (expr.op is BinaryOp.AND and not a) or (expr.op is BinaryOp.OR and a):
        return a
    value = int(ir.MEANING[expr.op](a, evaluate(expr.b, values)))
    exact = expr.dtype in EXACT_DTYPES and expr.op is not BinaryOp.SHIFT_LEFT
    return value if exact else _convert(value, expr.dtype)


def _convert(value: int, dtype: str) -> int:
    return int(value != 0) if dtype == "bool" else dtypes.wrap(value, dtype)
