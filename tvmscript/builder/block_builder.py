"""Turning nested Relax expressions into well-formed sequences of bindings."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from tvmscript import ir
from tvmscript.builder.annotations import check_annotation
from tvmscript.builder.expressions import is_impure, relax_value
from tvmscript.builder.module import enclosing_module
from tvmscript.builder.sizes import bound_by, scalar_variables, unbound_size
from tvmscript.diagnostics import Rule, Span

if TYPE_CHECKING:
    from tvmscript.builder.relax import FunctionFrame

IMPURE_CALL = Rule(
    "E0209", "impure-call", "A dataflow block and a pure function call only what is pure."
)
DATAFLOW_ESCAPE = Rule(
    "E0210", "dataflow-escape", "Only the outputs of a dataflow block are visible outside it."
)

_NEEDS_BINDING = (ir.Call, ir.TupleGetItem, ir.If, ir.Function)
_DATAFLOW_VARS = (ir.DataflowVar, ir.DataflowScalar)


class BlockBuilder:
    """The bindings of one function body or branch. `sizes` holds the symbolic sizes in scope."""

    def __init__(self, function: FunctionFrame, sizes: Iterable[ir.PrimVar] = ()) -> None:
        self.function = function
        self.sizes = set(sizes)
        self.in_dataflow = False
        self._bindings: list[tuple[ir.VarBinding | ir.MatchCast, bool]] = []
        self._dataflow_vars: set[ir.Variable] = set()

    @property
    def blocks(self) -> list[ir.BindingBlock]:
        """The bindings so far. As in TVM, neighbouring blocks of one kind are one block."""
        blocks = []
        for is_dataflow, run in groupby(self._bindings, key=lambda entry: entry[1]):
            bindings = tuple(binding for binding, _ in run)
            blocks.append(ir.BindingBlock(bindings, is_dataflow, span=bindings[0].span))
        return blocks

    def emit(
        self,
        value: object,
        name: str | None = None,
        ty: ir.Type | None = None,
        *,
        output: bool = False,
    ) -> ir.Variable:
        """Bind `value` to a new variable, which leaves its dataflow block if it is an `output`.

        `ty` is an annotation, which must fit. As in TVM, it becomes the type of the variable only
        for a call with no call inside it.
        """
        span = self.function.builder.loc
        given, count = relax_value(value, span), len(self._bindings)
        normal = self._bind_operands(given)
        var_ty = ir.type_of(normal)
        if ty is not None and isinstance(normal, ir.Call) and len(self._bindings) > count:
            self.function.dropped_annotations.append((ty, var_ty, span))
        elif ty is not None:
            self.require_sizes(ty, span)
            self.require_fit(ty, var_ty)
            var_ty = ty if isinstance(normal, ir.Call) else var_ty
        return self.bind(self.new_var(name, var_ty, span, output=output), normal)

    def match_cast(
        self, value: object, ty: ir.Type, name: str | None = None, *, output: bool = False
    ) -> ir.Variable:
        """Bind `value` as a `ty`, to be checked at run time. New sizes in `ty` come into scope."""
        span = self.function.builder.loc
        normal = self._bind_operands(relax_value(value, span))
        self.sizes |= bound_by(ty)
        self.require_sizes(ty, span)
        self.require_fit(ty, ir.type_of(normal))
        var = self.new_var(name, ty, span, output=output)
        self._bindings.append((ir.MatchCast(normal, ty, var, span=span), self.in_dataflow))
        return var

    def normalize(self, value: object) -> ir.Expr:
        """`value` as an operand: every call in it is bound, and its variable takes its place."""
        return self._as_operand(self._bind_operands(relax_value(value, self.function.builder.loc)))

    def new_var(
        self, name: str | None, ty: ir.Type, span: Span | None, *, output: bool = False
    ) -> ir.Variable:
        """A variable of the kind that this place needs, for `bind`."""
        is_local = self.in_dataflow and not output
        name = name or f"{'lv' if is_local else 'gv'}{len(self._bindings)}"
        var: ir.Variable
        if isinstance(ty, ir.PrimType):
            var = (ir.DataflowScalar if is_local else ir.PrimVar)(name, ty.dtype, span=span)
            self.sizes.add(var)
            self.function.builder.scalar_params.add(var)
        else:
            var = (ir.DataflowVar if is_local else ir.Var)(name, ty, span=span)
        if is_local:
            self._dataflow_vars.add(var)
        return var

    def bind(self, var: ir.Variable, value: ir.Expr) -> ir.Variable:
        """Add a binding whose value is in normal form already."""
        self._bindings.append((ir.VarBinding(value, var, span=var.span), self.in_dataflow))
        return var

    def end_dataflow(self) -> None:
        """Close the dataflow block, which takes its own variables out of scope."""
        self.in_dataflow = False
        self._dataflow_vars.clear()

    def resolve_alias(self, var: ir.Variable) -> ir.Expr:
        """If the last binding only gives an operand the name `var`, drop it and return that."""
        last = self._bindings[-1][0] if self._bindings else None
        if (
            isinstance(last, ir.VarBinding)
            and last.var is var
            and not isinstance(last.value, (*_NEEDS_BINDING, *_DATAFLOW_VARS))
        ):
            self._bindings.pop()
            return last.value
        return var

    def require_sizes(self, tree: object, span: Span | None) -> None:
        """Raise if `tree` uses a size that is not in scope."""
        if self.function.check_well_formed:
            for size, _ in scalar_variables(tree):
                if size not in self.sizes:
                    raise unbound_size(size, span, "a type given to `R.match_cast`")

    def require_fit(self, written: ir.Type, inferred: ir.Type) -> None:
        """Raise if an annotation contradicts the inferred type."""
        if self.function.check_well_formed:
            check_annotation(written, inferred, self.function.builder.loc)

    def _as_operand(self, value: ir.Expr) -> ir.Expr:
        if isinstance(value, _NEEDS_BINDING):
            value = self.bind(self.new_var(None, ir.type_of(value), value.span), value)
        return _without_unit(value)

    def _bind_operands(self, root: ir.Expr) -> ir.Expr:
        """Bind the calls below `root`, left to right. A loop, since `a + b + ...` may be long."""
        done: dict[ir.Expr, ir.Expr] = {}
        pending = [root]
        while True:
            value = pending[-1]
            if value in done:
                pending.pop()
                continue
            parts = _parts(value)
            waiting = [p for p in parts if isinstance(p, _COMPOUND) and p not in done]
            if waiting:
                pending += reversed(waiting)
                continue
            self._check(value, parts)
            normal = _with_parts(value, parts, tuple(_without_unit(done.get(p, p)) for p in parts))
            if value is root:
                return _without_unit(normal)
            done[pending.pop()] = self._as_operand(normal)

    def _check(self, value: ir.Expr, parts: tuple[ir.Expr, ...]) -> None:
        if not self.function.check_well_formed:
            return
        span = self.function.builder.loc
        for leaf in parts or (value,):
            if isinstance(leaf, _DATAFLOW_VARS) and leaf not in self._dataflow_vars:
                raise DATAFLOW_ESCAPE.error(
                    f"`{leaf.name}` is not visible outside its dataflow block",
                    span,
                    help=f"add it to the block's outputs: `R.output({leaf.name})`",
                )
            if isinstance(leaf, (ir.ShapeExpr, ir.PrimExpr)):
                self.require_sizes(leaf, span)
        if isinstance(value, ir.Call):
            if value.ty_args:
                self.require_sizes(value.ty_args, span)
            if is_impure(value, enclosing_module(self.function.builder)):
                self._allow_effects(value.span)

    def _allow_effects(self, span: Span | None) -> None:
        if self.in_dataflow:
            raise IMPURE_CALL.error("a call with side effects cannot be in a dataflow block", span)
        if self.function.is_pure and not self.function.attrs.get("relax.force_pure"):
            raise IMPURE_CALL.error(
                f"this call has side effects, but `{self.function.name}` is pure",
                span,
                help="write `@R.function(pure=False)`",
            )


_COMPOUND = (*_NEEDS_BINDING, ir.Tuple)


def _without_unit(value: ir.Expr) -> ir.Expr:
    """As in TVM, a variable that can only be `()` is written as that."""
    if isinstance(value, ir.Var) and isinstance(value.ty, ir.TupleType) and not value.ty.fields:
        return ir.Tuple((), span=value.span)
    return value


def _parts(value: ir.Expr) -> tuple[ir.Expr, ...]:
    if isinstance(value, ir.Call):
        return value.args if isinstance(value.op, str) else (value.op, *value.args)
    if isinstance(value, ir.Tuple):
        return value.fields
    return (value.value,) if isinstance(value, ir.TupleGetItem) else ()


def _with_parts(value: ir.Expr, old: tuple[ir.Expr, ...], new: tuple[ir.Expr, ...]) -> ir.Expr:
    if old == new:
        return value
    if isinstance(value, ir.Call):
        if isinstance(value.op, str):
            return replace(value, args=new)
        return replace(value, op=new[0], args=new[1:])
    if isinstance(value, ir.TupleGetItem):
        return replace(value, value=new[0])
    return ir.Tuple(new, span=value.span)
