"""Symbolic sizes: which ones a type binds, and which ones a piece of IR needs."""

from collections.abc import Iterator, Set
from dataclasses import replace

from tvmscript import ir
from tvmscript.diagnostics import Rule, ScriptError, Span

UNBOUND_SIZE = Rule(
    "E0204",
    "unbound-size",
    "A symbolic size gets its value from a parameter, or from a type given to `R.match_cast`.",
)


def _dimensions(ty: ir.Type) -> tuple[ir.PrimExpr, ...]:
    if isinstance(ty, ir.TensorType):
        return ty.shape or ()
    if isinstance(ty, ir.ShapeType):
        return ty.values or ()
    if isinstance(ty, ir.TupleType):
        return tuple(size for field in ty.fields for size in _dimensions(field))
    return ()


def bound_by(ty: ir.Type) -> set[ir.PrimVar]:
    """The sizes that matching a value against `ty` binds: those that are a whole dimension."""
    return {size for size in _dimensions(ty) if isinstance(size, ir.PrimVar)}


def scalar_variables(tree: object) -> Iterator[tuple[ir.PrimVar, Span | None]]:
    """Each use of a scalar variable, with the span of the node around it.

    Relax functions and their types are left out, since they bind sizes of their own.
    """
    pending: list[tuple[object, Span | None]] = [(tree, None)]
    seen: set[ir.Node] = set()
    while pending:
        item, span = pending.pop()
        if isinstance(item, ir.PrimVar):
            yield item, span
        elif isinstance(item, (ir.IntImm, ir.Var, ir.Function, ir.FuncType, ir.If, ir.IndexMap)):
            continue
        elif isinstance(item, ir.Node) and item not in seen:
            seen.add(item)
            names = ("shape",) if isinstance(item, ir.Buffer) else item.child_fields
            pending += [(getattr(item, name), item.span or span) for name in reversed(names)]
        elif isinstance(item, (tuple, list, dict)):
            parts = item.values() if isinstance(item, dict) else item
            pending += [(part, span) for part in reversed(parts)]


def unbound_size(size: ir.PrimVar, span: Span | None, binder: str) -> ScriptError:
    """The error for a size that has no value where it is used."""
    return UNBOUND_SIZE.error(
        f"nothing gives the size `{size.name}` a value",
        span,
        help=f"make it a dimension of a parameter, or of {binder}",
    )


def type_outside(body: ir.SeqExpr, bound: Set[ir.PrimVar]) -> ir.Type:
    """The type of a body as seen from a scope that has only the `bound` sizes. Ranks are kept."""

    def forget(ty: ir.Type) -> ir.Type:
        if isinstance(ty, ir.TupleType):
            return ir.TupleType(tuple(map(forget, ty.fields)), span=ty.span)
        if isinstance(ty, ir.TensorType) and ty.shape_var:
            bindings = (binding for block in body.blocks for binding in block.bindings)
            if any(binding.var is ty.shape_var for binding in bindings):
                ty = replace(ty, shape_var=None)
        if all(size in bound for size, _ in scalar_variables(_dimensions(ty))):
            return ty
        if isinstance(ty, ir.TensorType):
            return replace(ty, shape=None)
        return ir.ShapeType(None, len(_dimensions(ty)), span=ty.span)

    return forget(ir.type_of(body))
