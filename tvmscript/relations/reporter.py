"""What a relation reports to: it unifies types and judges conditions on sizes."""

from collections.abc import Container, Sequence
from functools import cached_property
from typing import NamedTuple

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.diagnostics import Rule, ScriptError
from tvmscript.relations.lattice import Shaped, is_known, leaves, sizes_of
from tvmscript.relations.wording import show

TYPE_MISMATCH = Rule(
    "E0305", "type-mismatch", "Two types that must be the same differ in kind, rank, size or dtype."
)
SIZE_MISMATCH = Rule(
    "E0306",
    "size-mismatch",
    "The sizes in a call are proved not to fit. What cannot be decided is checked at run time.",
)


class Condition(NamedTuple):
    """What could not be proved of some sizes, and is checked at run time."""

    test: ir.PrimExpr
    message: str


class Facts:
    """What is known so far. Each object of an incomplete or partly known type is one unknown."""

    def __init__(self, signed: Container[object] = ()) -> None:
        self.signed = signed
        """The scalar variables that are not sizes, and so may be negative."""
        self.links: dict[ir.Type, ir.Type] = {}
        self.conditions: dict[object, Condition] = {}

    def resolve(self, ty: ir.Type) -> ir.Type:
        """A type with all that is known of it filled in."""
        while ty in self.links:
            ty = self.links[ty]
        if isinstance(ty, ir.TupleType):
            fields = tuple(map(self.resolve, ty.fields))
            return ty if fields == ty.fields else ir.TupleType(fields)
        return ty


class Reporter:
    """A relation's view of the solver. A fact that is proved false raises a `ScriptError`.

    `ty_args` are the call's type arguments. `exact` is set when the call is being compiled: all
    operand types are then known, and the result must be too, at the price of more conditions.
    `operands` are the operands themselves, for a size that is a scalar's value, if they are known.
    """

    def __init__(
        self,
        facts: Facts,
        types: Sequence[ir.Type],
        ty_args: tuple[ir.Type, ...] = (),
        *,
        exact: bool = False,
        operands: Sequence[ir.Expr] = (),
    ) -> None:
        self.operands = operands
        self.ty_args = ty_args
        self.exact = exact
        self._facts = facts
        self._types = types

    @cached_property
    def analyzer(self) -> Analyzer:
        """Arithmetic that knows that the sizes of this call's tensors are not negative."""
        types = leaves(map(self._facts.resolve, self._types))
        # Tensors only, since a shape may be made of any scalars.
        sizes = [size for ty in types if isinstance(ty, ir.TensorType) for size in ty.shape or ()]
        analyzer = Analyzer()
        analyzer.assume_size(*(size for size in sizes if isinstance(size, ir.PrimVar)))
        if not self.exact:  # compiled code takes no risk that the `k` of `5 - k` is negative
            parts = (part for x in self.operands for part in getattr(x, "fields", (x,)))
            scalars = [part for part in parts if isinstance(part, ir.PrimExpr)]
            variables = ir.find((sizes, scalars), ir.PrimVar)
            analyzer.assume_size(*(var for var in variables if var not in self._facts.signed))
        return analyzer

    def require(self, condition: ir.PrimExpr, message: str) -> None:
        """Demand a condition on sizes. `message` says what is wrong if it is false."""
        if isinstance(condition, ir.IntImm):
            truth = Truth.YES if condition.value else Truth.NO
        else:
            truth = self.analyzer.prove(condition)
        if truth is Truth.NO:
            raise SIZE_MISMATCH.error(message)
        if truth is Truth.UNKNOWN:
            self._defer(condition, message)

    def assert_eq(self, a: ir.Scalar, b: ir.Scalar, what: str = "the sizes") -> bool:
        """Demand that two sizes are equal. It is True, so that a relation can return it."""
        a, b = ir.scalar(a), ir.scalar(b)
        truth = self.compare(a, b)
        if truth is Truth.NO:
            raise SIZE_MISMATCH.error(f"{what} are {show(a)} and {show(b)}, but must be equal")
        if truth is Truth.UNKNOWN:
            self._defer(ir.equal(a, b), f"{what}, {show(a)} and {show(b)}, must be equal")
        return True

    def compare(self, a: ir.PrimExpr, b: ir.PrimExpr) -> Truth:
        """Whether two sizes are equal. This demands nothing."""
        if isinstance(a, ir.IntImm) and isinstance(b, ir.IntImm):
            return Truth.YES if a.value == b.value else Truth.NO
        return Truth.YES if a is b else self.analyzer.equal(a, b)

    def _defer(self, test: ir.PrimExpr, message: str) -> None:
        self._facts.conditions.setdefault(ir.fingerprint(test), Condition(test, message))

    def assign(self, a: ir.Type, b: ir.Type) -> None:
        """Demand that two types are the same, so that each learns what the other knows."""
        if not isinstance(a, ir.Type) or not isinstance(b, ir.Type):
            raise TypeError(f"assign takes two types, not {show(a)} and {show(b)}")
        a, b = self._facts.resolve(a), self._facts.resolve(b)
        if a is b:
            return
        match a, b:
            case ir.IncompleteType(), _:
                self._solve(a, b)
            case _, ir.IncompleteType():
                self._solve(b, a)
            case (ir.AnyType() | ir.ErrorType(), _) | (_, ir.AnyType() | ir.ErrorType()):
                pass
            case ir.TensorType(), ir.TensorType():
                self._merge(a, b)
            case ir.ShapeType(), ir.ShapeType():
                self._merge(a, b)
            case ir.TupleType(), ir.TupleType() if len(a.fields) == len(b.fields):
                for fields in zip(a.fields, b.fields, strict=True):
                    self.assign(*fields)
            case ir.PrimType(), ir.PrimType() if a.dtype == b.dtype:
                pass
            case ir.StringType(), ir.StringType():
                pass
            case ir.FuncType(), ir.FuncType() if _arities_agree(a, b):
                pass  # each signature has sizes of its own, which a call compares
            case _:
                raise _mismatch("types", show(a), show(b))

    def _solve(self, unknown: ir.IncompleteType, ty: ir.Type) -> None:
        if isinstance(ty, ir.TupleType) and unknown in leaves(ty.fields):
            raise TYPE_MISMATCH.error("a tuple would have to contain itself")
        self._facts.links[unknown] = ty

    def _merge(self, a: Shaped, b: Shaped) -> None:
        if a.ndim != b.ndim and -1 not in (a.ndim, b.ndim):
            raise _mismatch("ranks", a.ndim, b.ndim)
        left, right = sizes_of(a), sizes_of(b)
        dtypes = [ty.dtype for ty in (a, b) if isinstance(ty, ir.TensorType) and ty.dtype]
        if len(set(dtypes)) > 1:
            raise _mismatch("dtypes", *dtypes)
        for axis, pair in enumerate(zip(left or (), right or (), strict=False)):
            self.assert_eq(*pair, f"the sizes of axis {axis}")
        if open_types := [ty for ty in (a, b) if not is_known(ty)]:
            sizes, ndim = right if left is None else left, max(a.ndim, b.ndim)
            merged: Shaped = ir.ShapeType(sizes, ndim)
            if isinstance(a, ir.TensorType):
                merged = ir.TensorType(sizes, next(iter(dtypes), None), ndim)
            self._facts.links.update(dict.fromkeys(open_types, merged))


def _arities_agree(a: ir.FuncType, b: ir.FuncType) -> bool:
    return a.params is None or b.params is None or len(a.params) == len(b.params)


def _mismatch(what: str, a: object, b: object) -> ScriptError:
    return TYPE_MISMATCH.error(f"the {what} are {a} and {b}, but must be the same")
