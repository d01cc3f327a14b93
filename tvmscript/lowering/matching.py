"""Giving values to a function's symbolic sizes, and guarding what cannot be proved of them."""

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.diagnostics import Span
from tvmscript.lowering.errors import MISMATCH, UNKNOWN_TYPE
from tvmscript.lowering.graph import Guard

Values = dict[ir.Node, ir.Expr]
"""What each variable and size of a function stands for in the graph."""


def placeholder(name: str, ty: ir.Type, span: Span | None) -> ir.Expr:
    """A pattern for any argument of a type, with fresh sizes where the type has only a rank."""

    def sizes(known: tuple[ir.PrimExpr, ...] | None, rank: int) -> tuple[ir.PrimExpr, ...]:
        return tuple(ir.PrimVar(f"{name}_{d}") for d in range(rank)) if known is None else known

    match ty:
        case ir.TensorType(shape, str(dtype), rank) if rank >= 0:
            return ir.Buffer(name, sizes(shape, rank), dtype, span=span)
        case ir.ShapeType(values, rank) if rank >= 0:
            return ir.ShapeExpr(sizes(values, rank))
        case ir.PrimType(dtype):
            return ir.PrimVar(name, dtype)
        case ir.TupleType(fields):
            parts = (placeholder(f"{name}[{n}]", part, span) for n, part in enumerate(fields))
            return ir.Tuple(tuple(parts))
    raise UNKNOWN_TYPE.error(
        f"`{name}` has the type {ty.script()}, which is too vague to compile",
        span,
        help='give it a rank and a dtype, as in R.Tensor(("n", 4), "float32")',
    )


def require_bound(tree: object, bound: set[ir.PrimVar], span: Span | None) -> None:
    """Refuse a size that occurs in parameters only inside formulas, such as `n * 2`."""
    for size in ir.find(tree, ir.PrimVar):
        if size not in bound:
            raise UNKNOWN_TYPE.error(
                f"the size `{size.name}` cannot be read off any argument",
                span,
                help="make it a whole dimension of a parameter, or a parameter itself",
            )


class Matcher:
    """Matches values with types. A size that has no value yet takes the one it meets."""

    def __init__(self, values: Values, span: Span | None) -> None:
        self._values = values
        self._span = span
        self._pairs: list[tuple[str, ir.PrimExpr, ir.PrimExpr]] = []

    def parameter(self, param: ir.Var | ir.PrimVar | ir.Buffer, value: ir.Expr) -> None:
        self.match(f"`{param.name}`", ir.type_of(param), value)
        if isinstance(param, ir.PrimVar) and isinstance(value, ir.PrimExpr):
            self._size(f"`{param.name}`", param, value)
        else:
            self._values[param] = value

    def match(self, subject: str, ty: ir.Type, value: ir.Expr) -> None:
        match ty, value:
            case (ir.AnyType(), _) | (ir.FuncType(), ir.GlobalVar() | ir.Function()):
                pass
            case ir.PrimType(), ir.PrimExpr():
                pass
            case ir.TensorType(shape, dtype, rank), ir.Buffer() if dtype in (
                None,
                value.dtype,
            ) and rank in (-1, len(value.shape)):
                self._sizes(subject, shape, value.shape)
            case ir.ShapeType(sizes, rank), ir.ShapeExpr(given) if rank in (-1, len(given)):
                self._sizes(subject, sizes, given)
            case ir.TupleType(types), ir.Tuple(fields) if len(types) == len(fields):
                for place, (part, field) in enumerate(zip(types, fields, strict=True)):
                    self.match(f"field {place} of {subject}", part, field)
            case _:
                raise MISMATCH.error(
                    f"{subject} should be {ty.script()}, but is {ir.type_of(value).script()}",
                    self._span,
                )

    def _sizes(
        self, subject: str, wanted: tuple[ir.PrimExpr, ...] | None, given: tuple[ir.PrimExpr, ...]
    ) -> None:
        for place, pair in enumerate(zip(wanted or (), given, strict=False)):
            self._size(f"dimension {place} of {subject}", *pair)

    def _size(self, subject: str, wanted: ir.PrimExpr, given: ir.PrimExpr) -> None:
        if isinstance(wanted, ir.PrimVar) and wanted not in self._values:
            self._values[wanted] = ir.cast(given, wanted.dtype)
        else:
            self._pairs.append((subject, wanted, given))

    def guards(self) -> list[Guard]:
        """What is left to check at run time, once everything has been matched."""
        guards, analyzer = [], Analyzer()
        bound = {size for size in self._values if isinstance(size, ir.PrimVar)}
        for subject, wanted, given in self._pairs:
            require_bound(wanted, bound, self._span)
            size = analyzer.simplify(ir.substitute(wanted, self._values))
            truth = analyzer.equal(given, size)
            if truth is Truth.NO:
                problem = f"{subject} should be {size.script()}, but is {given.script()}"
                raise MISMATCH.error(problem, self._span)
            if truth is Truth.UNKNOWN:
                problem = f"{subject} should be {wanted.script()}"
                guards.append(Guard(ir.equal(given, size), problem, self._span))
        return guards
