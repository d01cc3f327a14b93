"""The words for Relax values and blocks that are not operators."""

import math

from tvmscript import ir
from tvmscript.builder import DataflowFrame
from tvmscript.parser.context import Context
from tvmscript.parser.errors import BAD_VALUE, NOT_SCRIPT
from tvmscript.parser.values import MatchCast, as_dtype, as_int, wrong_value
from tvmscript.parser.vocabulary.table import word
from tvmscript.parser.vocabulary.types import as_type, relax_sizes


@word("R.dataflow")
def _dataflow(cx: Context) -> DataflowFrame:
    return cx.builder.dataflow()


@word("R.output")
def _output(cx: Context, *values: object) -> None:
    # In its right place, the reader of the dataflow block takes it before it is called.
    raise NOT_SCRIPT.error("`R.output` must be the last statement of a dataflow block")


@word("R.match_cast")
def _match_cast(cx: Context, value: object, ty: object) -> MatchCast:
    return MatchCast(value, as_type(cx, ty))


@word("R.shape")
def _shape(cx: Context, value: object) -> ir.ShapeExpr:
    return ir.ShapeExpr(relax_sizes(cx, value), span=cx.builder.loc)


@word("R.tuple")
def _tuple(cx: Context, *fields: object) -> ir.Expr:
    return cx.builder.value(fields)


@word("R.TupleGetItem")
def _item(cx: Context, value: object, index: object) -> ir.Expr:
    return cx.builder.item(cx.builder.value(value), as_int(index))


@word("R.prim_value")
def _prim_value(cx: Context, value: object) -> ir.Expr:
    return cx.builder.value(value) if isinstance(value, (int, float)) else cx.scalar(value)


@word("R.const")
def _const(cx: Context, value: object, dtype: object = None) -> ir.Constant:
    shape, numbers = _flatten(value)
    element = _default_dtype(numbers) if dtype is None else as_dtype(dtype)
    if ir.dtypes.is_integer(element):
        low, high = ir.dtypes.limits(element)
        for number in numbers:
            if not low - 1 < number < high + 1:
                raise BAD_VALUE.error(f"{number} does not fit in {element}")
    elif any(isinstance(number, int) and number.bit_length() > 1023 for number in numbers):
        raise BAD_VALUE.error(f"this number does not fit in {element}")
    return ir.Constant(ir.dtypes.encode(numbers, element), shape, element, span=cx.builder.loc)


def _flatten(value: object) -> tuple[tuple[int, ...], list[float]]:
    """The shape of nested lists, and their numbers in row-major order."""
    shape: list[int] = []
    level = [value]
    while level and isinstance(level[0], (tuple, list)):
        rows = [row for row in level if isinstance(row, (tuple, list))]
        shape.append(len(rows[0]))
        if any(len(row) != shape[-1] for row in rows) or len(rows) != len(level):
            raise BAD_VALUE.error("the rows of a constant must have the same length")
        level = [element for row in rows for element in row]
    numbers = [element for element in level if isinstance(element, (int, float))]
    if len(numbers) != math.prod(shape):
        raise wrong_value("a number", next(e for e in level if not isinstance(e, (int, float))))
    return tuple(shape), numbers


def _default_dtype(numbers: list[float]) -> str:
    if not numbers or any(isinstance(number, float) for number in numbers):
        return "float32"
    return "bool" if all(isinstance(number, bool) for number in numbers) else "int32"
