"""Running type relations until nothing changes."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from tvmscript import ir
from tvmscript.diagnostics import Diagnostic, Label, Rule, ScriptError, Span
from tvmscript.registry import Op
from tvmscript.relations.binding import check_operand_count, lookup
from tvmscript.relations.lattice import leaves
from tvmscript.relations.reporter import Condition, Facts, Reporter
from tvmscript.relations.wording import op_spelling, show

BROKEN_RELATION = Rule(
    "E0307",
    "broken-relation",
    "An operator's type relation is missing, or raised an exception. The fault is the operator's.",
)


@dataclass(slots=True, eq=False)
class _Call:
    op: Op
    types: list[ir.Type]
    attrs: ir.Attrs
    ty_args: tuple[ir.Type, ...]
    span: Span | None
    operand_spans: Sequence[Span | None]
    operands: Sequence[ir.Expr]
    last_seen: object = None
    is_done: bool = False


class Solver:
    """Finds the types in any number of calls. Facts flow both ways, from results to operands too.

    Each object of an incomplete or partly known type stands for one unknown, so values whose
    types may differ must not share one. A proved mismatch raises a `ScriptError`.
    """

    def __init__(self, *, exact: bool = False, signed: Container[object] = ()) -> None:
        self._exact = exact
        self._facts = Facts(signed)
        self._pending: list[_Call] = []

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """What must hold of the sizes, but could not be proved."""
        return tuple(self._facts.conditions.values())

    def add_call(
        self,
        op_name: str,
        operand_types: Iterable[ir.Type],
        attrs: ir.Attrs,
        ty_args: tuple[ir.Type, ...] = (),
        *,
        span: Span | None = None,
        operand_spans: Sequence[Span | None] = (),
        operands: Sequence[ir.Expr] = (),
    ) -> ir.Type:
        """Add a call of an operator, and return the unknown that stands for its result's type."""
        op, types = lookup(op_name, span), list(operand_types)
        check_operand_count(op, len(types), span)
        if not op.relations:
            message = f"{op_spelling(op.name)} has no type relation"
            raise BROKEN_RELATION.error(message, span, help="give it one with `add_type_rel`")
        if any(isinstance(ty, ir.ErrorType) for ty in leaves([*types, *ty_args])):
            return ir.ErrorType()
        result = ir.IncompleteType()
        call = _Call(op, [*types, result], attrs, ty_args, span, operand_spans, operands)
        self._pending.append(call)
        return result

    def unify(self, a: ir.Type, b: ir.Type) -> None:
        """Demand that two types are the same, such as a result and its annotation."""
        Reporter(self._facts, (a, b)).assign(a, b)

    def resolve(self, ty: ir.Type) -> ir.Type:
        """A type with all that is known of it filled in."""
        return self._facts.resolve(ty)

    def solve(self) -> bool:
        """Run the relations to a fixed point. The result is whether all of them are satisfied."""
        order = self._pending
        while any([self._step(call) for call in order]):  # noqa: C419 (every call must step)
            # Sweeping to and fro carries a fact along a whole chain, in either direction.
            order = [call for call in reversed(order) if not call.is_done]
        self._pending = [call for call in self._pending if not call.is_done]
        return not self._pending

    def _step(self, call: _Call) -> bool:
        """Run a call's relations if its types have changed, and say whether they ran."""
        types = [self.resolve(ty) for ty in call.types]
        if call.last_seen is not None and call.last_seen == ir.fingerprint(tuple(types)):
            return False
        reporter = Reporter(
            self._facts, types, call.ty_args, exact=self._exact, operands=call.operands
        )
        try:
            attrs = call.op.make_attrs(call.attrs)
            verdicts = [
                relation([self.resolve(ty) for ty in types], len(types) - 1, attrs, reporter)
                for relation in call.op.relations.values()
            ]
        except ScriptError as error:
            placed = ScriptError(_placed(each, call, types) for each in error.diagnostics)
            raise placed.about(*error.culprits) from None
        except Exception as error:
            broken = BROKEN_RELATION.diagnostic(
                f"its type relation raised {type(error).__name__}: {error}"
            )
            raise ScriptError([_placed(broken, call, types)]) from error
        call.is_done = all(verdicts)
        if not call.is_done:
            call.last_seen = ir.fingerprint(tuple(types))
        return True


def _placed(diagnostic: Diagnostic, call: _Call, types: list[ir.Type]) -> Diagnostic:
    """A relation's finding at its call, with the operator named and the operands labelled."""
    operands = zip(call.operand_spans, types[:-1], strict=False)
    labels = tuple(Label(span, show(ty)) for span, ty in operands if span is not None)
    message = f"{op_spelling(call.op.name)}: {diagnostic.message}"
    return diagnostic._replace(message=message, labels=diagnostic.labels + labels).at(call.span)
