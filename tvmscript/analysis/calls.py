"""Calls of TIR functions whose scalar arguments disagree with the sizes of their tensors.

The operator's relation sees only the callee's type, which does not say that a scalar parameter is
also a size.
"""

from collections.abc import Iterator, Mapping, Sequence

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.diagnostics import Diagnostic, Label, Rule
from tvmscript.relations import show

SIZE_ARGUMENT = Rule(
    "E0604",
    "size-argument",
    "A scalar parameter of a TIR function that is also a size must agree with the tensors' shapes.",
)


def size_arguments(
    nodes: Sequence[ir.Node], functions: Mapping[str, ir.Function | ir.PrimFunc]
) -> Iterator[Diagnostic]:
    """The faults among a function's nodes. `functions` are those that it may call."""
    scalars = {
        node.var: node.value
        for node in nodes
        if isinstance(node, ir.VarBinding) and isinstance(node.value, ir.PrimExpr)
    }
    for call in nodes:
        match call:
            case ir.Call("relax.call_tir", (ir.GlobalVar(name), ir.Tuple(fields))):
                callee = functions.get(name)
                if isinstance(callee, ir.PrimFunc):
                    args = [scalars.get(each, each) for each in fields]  # type: ignore[call-overload]
                    yield from filter(None, [_check(call, args, callee)])


def _check(call: ir.Call, args: Sequence[ir.Expr], callee: ir.PrimFunc) -> Diagnostic | None:
    pairs = zip(callee.params, args, strict=False)
    given = {p: a for p, a in pairs if isinstance(p, ir.PrimVar) and isinstance(a, ir.PrimExpr)}
    if not given:
        return None
    results = call.ty.fields if isinstance(call.ty, ir.TupleType) else (call.ty,)
    sizes = [
        (param, size, actual)
        for param, ty in zip(callee.params, (*map(ir.type_of, args), *results), strict=False)
        if isinstance(param, ir.Buffer) and isinstance(ty, ir.TensorType)
        for size, actual in zip(param.shape, ty.shape or (), strict=False)
    ]
    values = {size: actual for _, size, actual in sizes if isinstance(size, ir.PrimVar)} | given
    analyzer = Analyzer()
    for param, size, actual in sizes:
        involved = [var for var in ir.find(size, ir.PrimVar) if var in given]
        if involved and analyzer.equal(ir.substitute(size, values), actual) is Truth.NO:
            passed = " and ".join(f"{var.name} = {show(given[var])}" for var in involved)
            return SIZE_ARGUMENT.diagnostic(
                f"`{callee.name}` is given {passed}, but the size `{show(size)}` of its "
                f"`{param.name}` is {show(actual)} here",
                call.span,
                labels=Label.each((param.span, f"this has the size `{show(size)}`")),
            )
    return None
