"""Operators that call other functions. The lowering knows them by name."""

from typing import Any

from tvmscript import ir
from tvmscript.ir import AnyType, FuncType, TensorType, TupleType
from tvmscript.operators.checker import OPERAND_TYPE, Checker
from tvmscript.operators.define import Canonical, Operands, operator
from tvmscript.relations import match_arguments, show


@operator(
    "relax.call_tir",
    "The result of a TIR function, which writes it into fresh tensors of the types `out_ty`.",
    gvar="A TIR function of the module. It takes the arguments, and then the results.",
    args="The tensors and scalars to pass.",
)
class CallTir:
    type_arguments = ("out_ty",)

    @staticmethod
    def normalize(operands: Operands, attrs: dict[str, Any]) -> Canonical:
        callee, ty = operands[0], ir.type_of(operands[0])
        is_relax = isinstance(ty, FuncType) and ty.is_pure and ty.params is not None
        if not isinstance(ty, ir.ErrorType) and (is_relax or not isinstance(callee, ir.GlobalVar)):
            raise OPERAND_TYPE.error("R.call_tir: `gvar` must be a TIR function of the module")
        return operands, attrs

    @staticmethod
    def relation(cx: Checker, attrs: None, gvar: FuncType | AnyType, args: TupleType) -> ir.Type:
        (out,) = cx.reporter.ty_args
        results = out.fields if isinstance(out, TupleType) else (out,)
        for result in results:
            if not isinstance(result, TensorType) or result.shape is None:
                raise OPERAND_TYPE.error(
                    f"`out_ty` must be tensors of known shape, not {show(result)}"
                )
            cx.new_shape(result.shape)
        if isinstance(gvar, FuncType) and gvar.params is not None:
            match_arguments(cx.reporter, gvar.params, args.fields + results)
        return out
