"""The stack of frames, and the statements and expressions that are built inside them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from tvmscript import ir
from tvmscript.builder import expressions, tir
from tvmscript.builder.block_builder import BlockBuilder
from tvmscript.builder.frame import MISPLACED, Frame
from tvmscript.builder.module import ModuleFrame
from tvmscript.builder.relax import DataflowFrame, FunctionFrame, IfExprFrame, SeqExprFrame
from tvmscript.builder.sblock import BlockFrame
from tvmscript.builder.tir import BodyFrame, ForFrame, IfStmtFrame, WhileFrame
from tvmscript.builder.tir_function import PrimFuncFrame
from tvmscript.diagnostics import Rule, Span

BAD_ARGUMENTS = Rule(
    "E0416", "tir-call", "A TIR function is called with a buffer or a scalar for each parameter."
)
NO_VALUE = Rule("E0417", "no-value", "A call of a TIR function is a statement, and has no value.")

_F = TypeVar("_F", bound=Frame)


class IRBuilder:
    """Builds IR in the innermost of its `frames`. New nodes and frames get the span `loc`."""

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self.loc: Span | None = None
        self.uses: Sequence[tuple[ir.Var, Span]] = ()
        """Where the call at `loc` names its variables, so that an error can point at them."""

    def innermost(self, kind: type[_F], what: str) -> _F:
        """The innermost frame, which must be of this kind for `what` to stand here."""
        if self.frames and isinstance(frame := self.frames[-1], kind):
            return frame
        raise MISPLACED.error(f"{what} belongs directly in {kind.description}", self.loc)

    def nearest(self, kind: type[_F], what: str) -> _F:
        """The closest frame of a kind, which must exist for `what` to stand here."""
        for frame in reversed(self.frames):
            if isinstance(frame, kind):
                return frame
        raise MISPLACED.error(f"{what} belongs in {kind.description}", self.loc)

    def module(self) -> ModuleFrame:
        return ModuleFrame(self)

    # Relax

    def function(
        self,
        name: str | None = None,
        *,
        ret_ty: ir.Type | None = None,
        is_pure: bool = True,
        is_private: bool = False,
        declaration: bool = False,
        local: bool = False,
    ) -> FunctionFrame:
        """The frame of a Relax function. The options are fields, and can be set later too."""
        frame = FunctionFrame(self, name)
        frame.ret_ty, frame.is_pure, frame.is_private = ret_ty, is_pure, is_private
        frame.declaration, frame.local = declaration, local
        return frame

    def dataflow(self) -> DataflowFrame:
        return DataflowFrame(self)

    def if_expr(self, condition: object, name: str | None = None) -> IfExprFrame:
        """The frame of a Relax `if`, whose result is called `name`."""
        return IfExprFrame(self, condition, name)

    @property
    def block_builder(self) -> BlockBuilder:
        """Where bindings go: the block builder of the innermost Relax function or branch."""
        if self.frames and isinstance(frame := self.frames[-1], DataflowFrame):
            return frame.block_builder
        return self.innermost(SeqExprFrame, "a Relax binding").block_builder

    def call(self, callee: str | ir.Expr, /, *args: object, **kwargs: object) -> ir.Call:
        """A typed call of a function, or of an operator such as "relax.add". Calls may nest."""
        if isinstance(callee, str):
            return expressions.call_operator(callee, args, kwargs, self.loc, self.uses)
        return expressions.call_function(callee, args, kwargs, self.loc)

    def value(self, value: object) -> ir.Expr:
        """A Relax expression for a Python number or tuple."""
        return expressions.relax_value(value, self.loc)

    def item(self, value: ir.Expr, index: int) -> ir.TupleGetItem:
        """One field of a tuple."""
        return expressions.tuple_item(value, index, self.loc)

    def emit(
        self,
        value: object,
        name: str | None = None,
        ty: ir.Type | None = None,
        *,
        output: bool = False,
    ) -> ir.Var:
        """Bind a value: see `BlockBuilder.emit`."""
        return self.block_builder.emit(value, name, ty, output=output)

    def match_cast(
        self, value: object, ty: ir.Type, name: str | None = None, *, output: bool = False
    ) -> ir.Var:
        """Bind a value as a `ty`: see `BlockBuilder.match_cast`."""
        return self.block_builder.match_cast(value, ty, name, output=output)

    # TIR

    def prim_func(
        self, name: str, *, is_private: bool = False, s_tir: bool = True
    ) -> PrimFuncFrame:
        frame = PrimFuncFrame(self, name)
        frame.is_private, frame.s_tir = is_private, s_tir
        return frame

    def loop(
        self,
        start: ir.Scalar,
        stop: ir.Scalar | None = None,
        step: ir.Scalar | None = None,
        *,
        name: str = "i",
        kind: ir.LoopKind = ir.LoopKind.SERIAL,
        thread: str | None = None,
        attrs: ir.Attrs | None = None,
    ) -> ForFrame:
        """The frame of one loop, with the bounds of Python's `range`."""
        bounds = tir.between(
            None if stop is None else start, start if stop is None else stop, self.loc
        )
        return ForFrame(self, [bounds], [name], kind, step, thread, attrs)

    def grid(self, *extents: ir.Scalar, names: Sequence[str] | None = None) -> ForFrame:
        """The frame of a nest of serial loops from zero."""
        ranges = [tir.between(None, extent, self.loc) for extent in extents]
        return ForFrame(self, ranges, names or [f"i{index}" for index in range(len(ranges))])

    def while_loop(self, condition: ir.Scalar) -> WhileFrame:
        return WhileFrame(self, condition)

    def if_stmt(self, condition: ir.Scalar) -> IfStmtFrame:
        return IfStmtFrame(self, condition)

    def block(self, name: str = "") -> BlockFrame:
        function = self.nearest(PrimFuncFrame, "a block")
        if function.check_well_formed and not function.s_tir:
            advice = "write `@T.prim_func(s_tir=True)`"
            raise MISPLACED.error("only an S-TIR function has blocks", self.loc, help=advice)
        function.has_blocks = True
        return BlockFrame(self, name, checked=function.check_well_formed)

    def scalar(self, value: ir.Scalar) -> ir.PrimExpr:
        """A Python number with the dtype that it has in a script."""
        return tir.literal(value, self.loc)

    def buffer(
        self, name: str, shape: Sequence[ir.Scalar], dtype: str = "float32", scope: str = "global"
    ) -> ir.Buffer:
        """A buffer that nothing holds yet."""
        sizes = tuple(tir.integer(size, "a size", self.loc) for size in shape)
        return ir.Buffer(name, sizes, ir.dtypes.validate(dtype), scope, span=self.loc)

    def add(self, statement: ir.Stmt) -> None:
        """Append a finished statement to the innermost body."""
        self.innermost(BodyFrame, "a TIR statement").statements.append(statement)

    def alloc(self, buffer: ir.Buffer) -> ir.Buffer:
        """Allocate a buffer here, for the rest of the body."""
        self.add(ir.AllocBuffer(buffer, span=self.loc))
        return buffer

    def block_alloc(self, buffer: ir.Buffer) -> ir.Buffer:
        """Give a buffer to the closest block, or to the function's root block."""
        owners = (f for f in reversed(self.frames) if isinstance(f, (BlockFrame, PrimFuncFrame)))
        (next(owners, None) or self.nearest(BlockFrame, "a block's buffer")).buffers.append(buffer)
        return buffer

    def view(self, buffer: ir.Buffer, source: ir.Buffer, elem_offset: ir.Scalar = 0) -> ir.Buffer:
        """Declare `buffer` over the memory of `source`."""
        offset = tir.integer(elem_offset, "an offset", self.loc)
        self.add(ir.DeclBuffer(source, offset, buffer, span=self.loc))
        return buffer

    def load(self, buffer: ir.Buffer, indices: Sequence[ir.Scalar]) -> ir.BufferLoad:
        """One element of a buffer."""
        loc = self.loc
        return ir.load(buffer, [tir.literal(index, loc) for index in indices], loc)

    def store(self, buffer: ir.Buffer, indices: Sequence[ir.Scalar], value: ir.Scalar) -> None:
        """Write one element. As in TVM, the value is cast to the buffer's dtype."""
        stored = ir.cast(self._number(value), buffer.dtype, self.loc)
        self.add(ir.BufferStore(buffer, self.load(buffer, indices).indices, stored, span=self.loc))

    def let(self, name: str, value: ir.Scalar, dtype: str | None = None) -> ir.PrimVar:
        """Give a value an immutable name."""
        value = self._number(value)
        var = ir.PrimVar(name, dtype or value.dtype, span=self.loc)
        self.add(ir.Bind(ir.cast(value, var.dtype, self.loc), var, span=self.loc))
        return var

    def evaluate(self, value: ir.Scalar) -> None:
        """Run an expression for its effect."""
        self.add(ir.Evaluate(self.scalar(value), span=self.loc))

    def assert_(self, condition: ir.Scalar, message: str, kind: str = "RuntimeError") -> None:
        """Raise the exception named `kind` at run time unless the condition holds."""
        self.add(ir.Assert(tir.condition(condition, self.loc), message, kind, span=self.loc))

    def prim_call(self, callee: ir.GlobalVar, *args: ir.Scalar | ir.Buffer) -> ir.PrimCall:
        """A call of a TIR function from TIR, for `evaluate`."""
        operands = tuple(arg if isinstance(arg, ir.Buffer) else self._number(arg) for arg in args)
        params = callee.ty.params if isinstance(callee.ty, ir.FuncType) else None
        if params is not None and len(params) != len(operands):
            raise BAD_ARGUMENTS.error(
                f"`{callee.name}` takes {len(params)} arguments, not {len(operands)}", self.loc
            )
        for position, (param, operand) in enumerate(zip(params or (), operands, strict=False), 1):
            if isinstance(param, ir.TensorType):
                fits = isinstance(operand, ir.Buffer) and operand.dtype == param.dtype
                wanted = f"a {param.dtype} buffer"
            else:
                fits, wanted = isinstance(operand, ir.PrimExpr), "a scalar"
            if not fits:
                raise BAD_ARGUMENTS.error(
                    f"argument {position} of `{callee.name}` must be {wanted}", self.loc
                )
        return ir.PrimCall(callee, operands, "void", span=self.loc)

    def _number(self, value: ir.Scalar) -> ir.PrimExpr:
        value = tir.literal(value, self.loc)
        if value.dtype == "void":
            raise NO_VALUE.error("this call has no value", value.span)
        return value
