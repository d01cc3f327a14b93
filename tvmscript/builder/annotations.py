"""Checking a written type against the inferred one."""

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.diagnostics import Label, Rule, Span
from tvmscript.relations import show

IMPOSSIBLE_ANNOTATION = Rule(
    "E0205",
    "impossible-annotation",
    "An annotation may say more or less than is inferred, but it cannot contradict it.",
)


def check_annotation(written: ir.Type, inferred: ir.Type, span: Span | None) -> None:
    """Raise if no value has both types."""
    if _contradict(written, inferred):
        raise IMPOSSIBLE_ANNOTATION.error(
            f"this is {show(inferred)}, so it cannot be {show(written)}",
            span,
            labels=[Label(written.span, "the type is written here")] if written.span else [],
        )


def _contradict(a: ir.Type, b: ir.Type) -> bool:
    """Whether two types provably have no value in common."""
    if isinstance(a, ir.TensorType) and isinstance(b, ir.TensorType):
        if a.dtype and b.dtype and a.dtype != b.dtype:
            return True
        return _ranks_differ(a.ndim, b.ndim) or _sizes_differ(a.shape, b.shape)
    if isinstance(a, ir.ShapeType) and isinstance(b, ir.ShapeType):
        return _ranks_differ(a.ndim, b.ndim) or _sizes_differ(a.values, b.values)
    if isinstance(a, ir.TupleType) and isinstance(b, ir.TupleType):
        return len(a.fields) != len(b.fields) or any(map(_contradict, a.fields, b.fields))
    if isinstance(a, ir.PrimType) and isinstance(b, ir.PrimType):
        return a.dtype != b.dtype
    if isinstance(a, ir.FuncType) and isinstance(b, ir.FuncType):
        if a.params is not None and b.params is not None and len(a.params) != len(b.params):
            return True
        return _contradict(a.ret, b.ret)
    open_ended = (ir.AnyType, ir.ErrorType, ir.IncompleteType)
    return not isinstance(a, open_ended) and not isinstance(b, open_ended)


def _ranks_differ(a: int, b: int) -> bool:
    return a != b and a >= 0 and b >= 0


def _sizes_differ(a: tuple[ir.PrimExpr, ...] | None, b: tuple[ir.PrimExpr, ...] | None) -> bool:
    for m, n in zip(a or (), b or (), strict=False):
        if isinstance(m, ir.IntImm) and isinstance(n, ir.IntImm):
            if m.value != n.value:
                return True
        elif m is not n and Analyzer().equal(m, n) is Truth.NO:
            return True
    return False
