"""The frames of Relax: functions, dataflow blocks and `if`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tvmscript import ir, relations
from tvmscript.builder.block_builder import BlockBuilder
from tvmscript.builder.frame import INCOMPLETE, MISPLACED, REPEATED, Frame, built
from tvmscript.builder.module import enclosing_module, function_attrs, publish
from tvmscript.builder.sizes import bound_by, type_outside
from tvmscript.diagnostics import Rule, Span

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder

BAD_CONDITION = Rule(
    "E0211", "if-condition", "A Relax `if` tests a bool scalar, or a tensor of one element."
)


class SeqExprFrame(Frame):
    """A sequence of bindings and its result, `output`, which must be set by exit."""

    description = "a Relax function"
    block_builder: BlockBuilder

    def __init__(self, builder: IRBuilder) -> None:
        super().__init__(builder)
        self.output: object = None
        self._output_loc = self.loc

    @property
    def binding_blocks(self) -> list[ir.BindingBlock]:
        """The blocks of bindings so far."""
        return self.block_builder.blocks

    def _sequence(self) -> ir.SeqExpr:
        if self.output is None:
            raise INCOMPLETE.error("this has no result", self.loc, help="end it with a `return`")
        self.output = output = self.block_builder.normalize(self.output)
        return ir.SeqExpr(tuple(self.binding_blocks), output, span=self._output_loc)


class FunctionFrame(SeqExprFrame):
    """A Relax function, or with `declaration` only its signature.

    A `local` function is bound to `local_var` in the function around it. To make it recursive,
    declare it first, and give the declaration's `local_var` to the frame that defines it.
    """

    def __init__(self, builder: IRBuilder, name: str | None = None) -> None:
        super().__init__(builder)
        self.name = name
        self.params: list[ir.Var | ir.PrimVar] = []
        self.ret_ty: ir.Type | None = None
        self.is_pure = True
        self.is_private = False
        self.attrs: dict[str, Any] = {}
        self.declaration = False
        self.local = False
        self.local_var: ir.Variable | None = None
        self.check_well_formed = True
        self.dropped_annotations: list[tuple[ir.Type, ir.Type, Span | None]] = []
        """Each annotation that the IR does not keep, with the inferred type and the place."""
        self.block_builder = BlockBuilder(self)
        self._outer_sizes: set[ir.PrimVar] = set()
        self._function: ir.Function | None = None
        self._global_var: ir.GlobalVar | None = None

    @property
    def function(self) -> ir.Function:
        """The function, after exit. A declaration has none."""
        return built(self._function, "the function")

    @property
    def global_var(self) -> ir.GlobalVar:
        """What calls the function, after exit. A local function has `local_var` instead."""
        return built(self._global_var, "the function's global variable")

    def param(self, name: str, ty: ir.Type) -> ir.Var:
        """Add a parameter. The sizes in its type come into scope."""
        var = ir.Var(name, ty, span=self.builder.loc)
        self.params.append(var)
        self.block_builder.sizes |= bound_by(ty)
        return var

    def scalar_param(self, var: ir.PrimVar) -> ir.PrimVar:
        """Add a scalar parameter, which may also be a size in types."""
        self.params.append(var)
        self.block_builder.sizes.add(var)
        self.builder.scalar_params.add(var)
        return var

    def ret(self, value: object) -> None:
        """Set `output`. The body takes its span from here."""
        self.output, self._output_loc = self.block_builder.normalize(value), self.builder.loc

    def _start(self) -> None:
        if self.local:
            self._outer_sizes = set(self.builder.block_builder.sizes)
            self.block_builder.sizes |= self._outer_sizes

    def _finish(self) -> None:
        if self.name is None:
            raise INCOMPLETE.error("a function needs a name", self.loc)
        if self.declaration:
            self._declare(self.name)
            return
        body = self._sequence()
        self._function = function = ir.Function(
            self.name,
            tuple(self.params),
            body,
            self._result_type(body),
            function_attrs(self.attrs, self.name, self.is_private, self.loc),
            self.is_private,
            self.is_pure,
            self.check_well_formed,
            span=self.loc,
        )
        if self.local:
            self.builder.block_builder.bind(self._local(ir.type_of(function)), function)
        else:
            self._global_var = publish(self.builder, function)

    def _declare(self, name: str) -> None:
        params = tuple(map(ir.type_of, self.params))
        ty = ir.FuncType(params, self.ret_ty or ir.AnyType(), self.is_pure, span=self.loc)
        if self.local:
            self._local(ty)
        elif module := enclosing_module(self.builder):
            self._global_var = module.declare(name, ty, self.loc)
        else:
            self._global_var = ir.GlobalVar(name, ty, span=self.loc)

    def _local(self, ty: ir.Type) -> ir.Variable:
        if self.local_var is None:
            self.local_var = self.builder.block_builder.new_var(self.name, ty, self.loc)
        return self.local_var

    def _result_type(self, body: ir.SeqExpr) -> ir.Type:
        """The return type, in terms of the sizes that a caller knows."""
        signature = BlockBuilder(self, self._outer_sizes)
        for param in self.params:
            signature.sizes |= {param} if isinstance(param, ir.PrimVar) else bound_by(param.ty)
        for param in self.params:
            signature.require_sizes(ir.type_of(param), param.span)
        if self.ret_ty is None or relations.is_base_of(self.ret_ty, ir.type_of(body)):
            return type_outside(body, signature.sizes)
        signature.require_sizes(self.ret_ty, self.ret_ty.span or self.loc)
        return self.ret_ty


class DataflowFrame(Frame):
    """A block without side effects. Only what is emitted with `output=True` outlives it."""

    description = "a dataflow block"

    def _start(self) -> None:
        self.block_builder = self.builder.block_builder
        if self.block_builder.in_dataflow:
            raise MISPLACED.error("a dataflow block cannot be nested in another", self.loc)
        self.block_builder.in_dataflow = True

    def _leave(self) -> None:
        super()._leave()
        self.block_builder.end_dataflow()


class IfExprFrame(Frame):
    """A Relax `if`. It needs `then()` and `else_()`, and binds the chosen output to `var`."""

    description = "a Relax `if`"

    def __init__(self, builder: IRBuilder, condition: object, name: str | None = None) -> None:
        super().__init__(builder)
        self.name = name
        self._outer = builder.block_builder
        if self._outer.in_dataflow and self._outer.function.check_well_formed:
            raise MISPLACED.error("an `if` cannot be in a dataflow block", self.loc)
        self.condition = self._outer.normalize(condition)
        if not _can_be_tested(ty := ir.type_of(self.condition)):
            raise BAD_CONDITION.error(
                f"a condition is one bool, not {relations.show(ty)}", self.loc
            )
        self._branches: dict[bool, ir.SeqExpr] = {}
        self._var: ir.Variable | None = None

    @property
    def var(self) -> ir.Variable:
        """The variable that holds the result, after exit."""
        return built(self._var, "the `if`")

    def then(self) -> SeqExprFrame:
        """The branch for a true condition."""
        return self._branch(True)

    def else_(self) -> SeqExprFrame:
        """The branch for a false condition."""
        return self._branch(False)

    def _branch(self, taken: bool) -> SeqExprFrame:
        if taken in self._branches:
            raise REPEATED.error("the `if` already has this branch", self.builder.loc)
        branch = SeqExprFrame(self.builder)
        branch.block_builder = BlockBuilder(self._outer.function, self._outer.sizes)
        branch.add_callback(lambda: self._branches.setdefault(taken, branch._sequence()))
        return branch

    def _finish(self) -> None:
        if len(self._branches) < 2:
            raise INCOMPLETE.error("a Relax `if` needs both branches", self.loc)
        branches = self._branches[True], self._branches[False]
        a, b = (type_outside(each, self._outer.sizes) for each in branches)
        ty = relations.join(a, b)
        choice = ir.If(self.condition, *branches, ty, span=self.loc)
        self._var = self._outer.bind(self._outer.new_var(self.name, ty, self.loc), choice)


def _can_be_tested(ty: ir.Type) -> bool:
    if isinstance(ty, ir.TensorType):
        return all(ir.static(size) in (1, None) for size in ty.shape or ())
    if isinstance(ty, ir.PrimType):
        return ty.dtype == "bool"
    return isinstance(ty, (ir.AnyType, ir.IncompleteType))
