"""Written types that no value can have."""

from collections.abc import Iterator, Sequence

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.diagnostics import Diagnostic, Fix, Label, Rule, Span
from tvmscript.relations import show

IMPOSSIBLE_ANNOTATION = Rule(
    "E0205",
    "impossible-annotation",
    "An annotation may say more or less than is inferred, but it cannot contradict it.",
)

_Sizes = tuple[ir.PrimExpr, ...] | None
_COMPARABLE = (ir.TensorType, ir.ShapeType, ir.TupleType, ir.PrimType, ir.FuncType, ir.StringType)


def impossible_annotations(nodes: Sequence[ir.Node]) -> Iterator[Diagnostic]:
    """What the builder, like TVM, lets through: return types, and clashes of symbolic sizes."""
    for node in nodes:
        found = None
        if isinstance(node, ir.Function):
            found = contradiction(node.ret_ty, ir.type_of(node.body), node.body.span, symbolic=True)
        elif isinstance(node, (ir.VarBinding, ir.MatchCast)):
            found = contradiction(
                ir.type_of(node.var), ir.type_of(node.value), node.span, symbolic=True
            )
        if found:
            yield found


def contradiction(
    written: ir.Type, inferred: ir.Type, span: Span | None, *, symbolic: bool = False
) -> Diagnostic | None:
    """The error if no value has both types. Only if `symbolic` are symbolic sizes compared."""
    if (reason := _clash(inferred, written, symbolic)) is None:
        return None
    is_spelled_out = written.span is not None and written.span.text.startswith("R.")
    return IMPOSSIBLE_ANNOTATION.diagnostic(
        f"this is {show(inferred)}, so it cannot be {show(written)}",
        span,
        labels=Label.each((written.span, reason)),
        fix=Fix(written.span, show(inferred)) if written.span and is_spelled_out else None,
    )


def _clash(a: ir.Type, b: ir.Type, symbolic: bool) -> str | None:
    """Why two types provably have no value in common."""
    if a is b or not isinstance(a, _COMPARABLE) or not isinstance(b, _COMPARABLE):
        return None
    match a, b:
        case ir.TensorType(), ir.TensorType():
            return (
                _differ("dtypes", a.dtype, b.dtype)
                or _ranks(a.ndim, b.ndim)
                or _sizes(a.shape, b.shape, symbolic)
            )
        case ir.ShapeType(), ir.ShapeType():
            return _ranks(a.ndim, b.ndim) or _sizes(a.values, b.values, symbolic)
        case ir.TupleType(), ir.TupleType():
            fields = (_clash(x, y, symbolic) for x, y in zip(a.fields, b.fields, strict=True))
            if a.fields and not b.fields:
                return "this is the empty tuple; `R.Any` is any value"
            lengths = _differ("lengths", len(a.fields), len(b.fields))
            return lengths or next(filter(None, fields), None)
        case ir.PrimType(), ir.PrimType():
            return _differ("dtypes", a.dtype, b.dtype)
        case ir.FuncType(), ir.FuncType():
            counts = (None if each.params is None else len(each.params) for each in (a, b))
            return _differ("numbers of parameters", *counts) or _clash(a.ret, b.ret, symbolic)
    return None if type(a) is type(b) else "this is another kind of value"


def _differ(what: str, a: object, b: object) -> str | None:
    return None if a is None or b is None or a == b else f"the {what} are {a} and {b}"


def _ranks(a: int, b: int) -> str | None:
    return _differ("ranks", a, b) if min(a, b) >= 0 else None


def _sizes(a: _Sizes, b: _Sizes, symbolic: bool) -> str | None:
    for axis, (m, n) in enumerate(zip(a or (), b or (), strict=False)):
        is_static = isinstance(m, ir.IntImm) and isinstance(n, ir.IntImm)
        if m is not n and (is_static or symbolic) and Analyzer().equal(m, n) is Truth.NO:
            return f"the sizes of axis {axis} are {show(m)} and {show(n)}"
    return None
