"""The type of a single call of an operator."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from tvmscript import ir
from tvmscript.diagnostics import Rule, ScriptError, Span
from tvmscript.relations.binding import BAD_ARGUMENT, bind_call, lookup
from tvmscript.relations.lattice import detached, is_known, leaves
from tvmscript.relations.placement import place_result
from tvmscript.relations.reporter import Condition
from tvmscript.relations.shape_variables import ShapeVariables
from tvmscript.relations.solver import Solver
from tvmscript.relations.wording import op_spelling, show

UNSOLVED = Rule(
    "E0308",
    "unsolved-type",
    "An operator's relation must find the result's type from its operands.",
)


class Inference(NamedTuple):
    """The type of a call's result, which holds if the conditions do."""

    ty: ir.Type
    conditions: tuple[Condition, ...]


def infer_call(
    op_name: str,
    operands: Sequence[ir.Expr],
    attrs: ir.Attrs,
    ty_args: tuple[ir.Type, ...] = (),
    *,
    span: Span | None = None,
    exact: bool = False,
    operand_spans: Sequence[Span | None] = (),
    signed: Container[object] = (),
) -> Inference:
    """Type a call in canonical form. If `exact`, only sizes that depend on data may stay open."""
    shapes = ShapeVariables()
    types = [shapes.opened(operand, detached(ir.type_of(operand))) for operand in operands]
    solver = Solver(exact=exact, signed=signed)
    unknown = solver.add_call(
        op_name, types, attrs, ty_args, span=span, operand_spans=operand_spans, operands=operands
    )
    is_satisfied = solver.solve()
    ty = solver.resolve(unknown)
    if not (is_satisfied and is_known(ty)) and not isinstance(ty, ir.ErrorType):
        open_parts = [part for part in leaves([ty]) if isinstance(part, ir.IncompleteType)]
        if (open_parts or not is_satisfied) and (exact or all(map(is_known, types))):
            given = ", ".join(map(show, types)) or "no operands"
            message = f"{op_spelling(op_name)}: the type of the result cannot be found from {given}"
            raise UNSOLVED.error(message, span)
        ty = ir.substitute(ty, dict.fromkeys(open_parts, ir.AnyType()))
    conditions = tuple(each for each in solver.conditions if not shapes.occur_in(each.test))
    return Inference(shapes.closed(place_result(lookup(op_name), attrs, types, ty)), conditions)


def scalar_call(
    op_name: str,
    args: Sequence[ir.PrimExpr | ir.Buffer | float],
    span: Span | None = None,
    dtype: str | None = None,
    options: ir.Attrs | None = None,
) -> ir.PrimExpr:
    """`T.op(*args)`. A Python number adapts to the first expression among the arguments.

    If the operator has a "fold" attribute, `fold(*operands)` may give a simpler expression.
    `dtype` is the result's where the caller chooses it, and `options` are the call's attributes.
    """
    op = lookup(op_name, span)
    like = next((arg.dtype for arg in args if isinstance(arg, ir.PrimExpr)), "int32")
    scalars = [ir.scalar(arg, like) if isinstance(arg, (int, float)) else arg for arg in args]
    for arg in scalars:
        if not isinstance(arg, (ir.PrimExpr, ir.Buffer)):
            raise BAD_ARGUMENT.error(f"{op_spelling(op_name)} takes scalars, not {show(arg)}", span)
    try:
        operands, attrs, _ = bind_call(op, scalars, options or {})
    except ScriptError as error:
        raise error.at(span) from None
    ty = infer_call(op_name, operands, attrs, (ir.PrimType(dtype),) if dtype else (), span=span).ty
    if not isinstance(ty, ir.PrimType):
        raise UNSOLVED.error(f"{op_spelling(op_name)} gives {show(ty)}, not a scalar", span)
    fold = op.get_attr("fold")
    folded: ir.PrimExpr | None = fold(*operands) if fold else None
    if folded is not None:
        return folded
    return ir.PrimCall(op_name, operands, ty.dtype, attrs, span=span)  # type: ignore[arg-type]
