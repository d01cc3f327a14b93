"""Calls of `tirx.*` operators, in the spellings of TVM 0.27 and of its successor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tvmscript import ir
from tvmscript.parser.context import Context
from tvmscript.parser.errors import BAD_VALUE
from tvmscript.parser.tir_values import operand, tir_dtype
from tvmscript.registry import get_op


def call_intrinsic(
    cx: Context, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> ir.PrimExpr:
    """`T.name(*args, **kwargs)`.

    The result's dtype may be given as `ty=`. Some operators also take it as an argument or as
    `dtype=`, which the others accept and ignore, as in TVM.
    """
    op, rest, options = get_op(name), list(args), dict(kwargs)
    chosen, hinted = options.pop("ty", options.pop("ret_ty", None)), options.pop("dtype", None)
    position = op.get_attr("dtype_at")
    if position is not None and chosen is None:
        if hinted is None and not rest:
            raise BAD_VALUE.error("this call must give the dtype of its result")
        chosen = rest.pop(position) if hinted is None else hinted
    elif hinted is not None:
        tir_dtype(hinted)
    for argument in op.arguments[len(rest) :]:
        if argument.name not in options:
            break
        rest.append(options.pop(argument.name))
    dtype = None if chosen is None else tir_dtype(chosen)
    operands = [each if isinstance(each, ir.Buffer) else operand(cx, each) for each in rest]
    call = cx.builder.intrinsic(name, *operands, dtype=dtype, **options)
    if dtype is None or call.dtype == dtype:
        return call
    return replace(call, dtype=dtype) if isinstance(call, ir.PrimCall) else ir.cast(call, dtype)
