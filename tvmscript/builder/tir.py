"""The frames of TIR's control flow: bodies, loops and `if`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tvmscript import ir
from tvmscript.arith import Analyzer
from tvmscript.builder.frame import INCOMPLETE, REPEATED, Frame
from tvmscript.diagnostics import Rule, Span

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder

NOT_AN_INTEGER = Rule("E0410", "not-an-integer", "Sizes, bounds, steps and axes are integers.")
BAD_CONDITION = Rule(
    "E0411", "tir-condition", "A condition is a bool, or an integer that is not 0."
)
BAD_LOOP = Rule(
    "E0412", "loop", "A loop's step is not zero, and only a thread-bound loop has a thread."
)
BAD_LITERAL = Rule("E0413", "literal-range", "An integer constant must fit its dtype.")


def literal(value: ir.Scalar, span: Span | None = None) -> ir.PrimExpr:
    """An expression as it is, or a number typed as in a script: bool, int32, int64 or float32."""
    if isinstance(value, ir.PrimExpr):
        return value
    if isinstance(value, float):
        return ir.FloatImm(value, "float32", span=span)
    if isinstance(value, bool):
        return ir.IntImm(int(value), "bool", span=span)
    if not -(2**63) <= value < 2**63:
        raise BAD_LITERAL.error("this number does not fit in int64", span)
    return ir.IntImm(value, "int32" if -(2**31) <= value < 2**31 else "int64", span=span)


def _is_whole(dtype: str) -> bool:
    return ir.dtypes.is_integer(dtype) and ir.dtypes.lanes(dtype) == 1


def integer(value: ir.Scalar, what: str, span: Span | None) -> ir.PrimExpr:
    """`value`, which must be an integer."""
    value = literal(value, span)
    if not _is_whole(value.dtype):
        raise NOT_AN_INTEGER.error(f"{what} is an integer, not {value.dtype}", span)
    return value


def condition(value: ir.Scalar, span: Span | None) -> ir.PrimExpr:
    """`value` as a bool."""
    value = literal(value, span)
    if _is_whole(value.dtype):
        value = ir.Binary(ir.BinaryOp.NE, value, ir.cast(0, value.dtype), "bool", span=span)
    if value.dtype != "bool":
        raise BAD_CONDITION.error(f"a condition is a bool, not {value.dtype}", span)
    return value


def between(start: ir.Scalar | None, stop: ir.Scalar, span: Span | None) -> ir.Range:
    """The range from `start` up to `stop`. No `start` means a zero of the dtype of `stop`."""
    stop = integer(stop, "a bound", span)
    if start is None:
        return ir.Range(ir.IntImm(0, stop.dtype, span=span), stop, span=span)
    start = integer(start, "a bound", span)
    # `start + extent` is how a range is printed, and reading it back must not respell the extent.
    match stop:
        case ir.Binary(ir.BinaryOp.ADD, a, b) if ir.fingerprint(a) == ir.fingerprint(start):
            # An extent `x - start` would be printed as the stop `x`, so that one is kept whole.
            subtracted = b.b if isinstance(b, ir.Binary) and b.op is ir.BinaryOp.SUB else None
            if ir.fingerprint(subtracted) != ir.fingerprint(start):
                return ir.Range(start, b, span=span)
    extent = ir.binary(ir.BinaryOp.SUB, stop, start, span)
    if ir.static(start) != 0 and not isinstance(extent, ir.IntImm):
        # Any longer form would keep `stop` from being printed as it was written.
        simpler = Analyzer().simplify(extent)
        if isinstance(simpler, (ir.IntImm, ir.PrimVar)):
            extent = ir.cast(simpler, extent.dtype)
    return ir.Range(start, extent, span=span)


class BodyFrame(Frame):
    """A sequence of TIR statements."""

    description = "a TIR function"
    is_trailing = False

    def __init__(self, builder: IRBuilder) -> None:
        super().__init__(builder)
        self.statements: list[ir.Stmt] = []

    def enter_for_rest(self) -> None:
        """Enter the frame, which is then left together with the body around it."""
        self.builder.innermost(BodyFrame, "a TIR statement")
        self.is_trailing = True
        self.enter_with_scope()

    def _leave(self) -> None:
        frames = self.builder.frames
        while frames and frames[-1] is not self and getattr(frames[-1], "is_trailing", False):
            frames[-1].exit_with_scope()
        super()._leave()


class AttrFrame(BodyFrame):
    """The statements that some attributes of one subject hold for."""

    description = "a `T.attr`"

    def __init__(self, builder: IRBuilder, subject: object, attrs: Mapping[str, ir.Scalar]) -> None:
        super().__init__(builder)
        self.subject = subject
        self.attrs = {key: literal(value, self.loc) for key, value in attrs.items()}

    def _finish(self) -> None:
        body = tuple(self.statements)
        for key, value in reversed(self.attrs.items()):
            body = (self._statement(key, value, body),)
        for statement in body:
            self.builder.add(statement)

    def _statement(self, key: str, value: ir.PrimExpr, body: ir.Body) -> ir.Stmt:
        match self.subject:
            case ir.IterVar(var, _, "ThreadIndex", thread) if key == _launch_key(thread):
                return ir.LaunchThread(thread, value, var, body, span=self.loc)
        return ir.AttrStmt(self.subject, key, value, body, span=self.loc)


def _launch_key(thread: str) -> str:
    """The attribute that is TVM's own form of a launch."""
    return "virtual_thread" if thread == "vthread" else "thread_extent"


class LaunchFrame(BodyFrame):
    """The statements that each of some threads runs. `var` numbers them."""

    description = "a `T.launch_thread`"

    def __init__(self, builder: IRBuilder, thread: str, extent: ir.PrimExpr, var: ir.PrimVar):
        super().__init__(builder)
        self.thread, self.extent, self.var = thread, extent, var

    def _finish(self) -> None:
        body = tuple(self.statements)
        self.builder.add(ir.LaunchThread(self.thread, self.extent, self.var, body, span=self.loc))


class ForFrame(BodyFrame):
    """A perfect nest of loops of one kind, outermost first. `vars` holds their variables."""

    description = "a loop"

    def __init__(
        self,
        builder: IRBuilder,
        ranges: Sequence[ir.Range],
        names: Sequence[str],
        kind: ir.LoopKind = ir.LoopKind.SERIAL,
        step: ir.Scalar | None = None,
        thread: str | None = None,
        attrs: ir.Attrs | None = None,
    ) -> None:
        super().__init__(builder)
        if len(names) != len(ranges):
            raise BAD_LOOP.error(f"{len(ranges)} loops have {len(names)} variables", self.loc)
        if (thread is not None) != (kind is ir.LoopKind.THREAD_BINDING):
            raise BAD_LOOP.error("a `thread` goes with `T.thread_binding`, and only so", self.loc)
        self.kind, self.thread, self.attrs = kind, thread, dict(attrs or {})
        self.step = None if step is None else integer(step, "a step", self.loc)
        if self.step is not None and ir.static(self.step) == 0:
            raise BAD_LOOP.error("a loop's step cannot be zero", self.loc)
        self.domains: dict[ir.PrimVar, ir.Range] = {}
        for name, bounds in zip(names, ranges, strict=True):
            start, extent = ir.promote(bounds.start, bounds.extent)
            var = ir.PrimVar(name, extent.dtype, span=self.loc)
            self.domains[var] = ir.Range(start, extent, span=self.loc)

    @property
    def vars(self) -> tuple[ir.PrimVar, ...]:
        return tuple(self.domains)

    @property
    def var(self) -> ir.PrimVar:
        """The variable of the outermost loop."""
        return self.vars[0]

    def _finish(self) -> None:
        body = tuple(self.statements)
        for var, domain in reversed(self.domains.items()):
            step = self.step
            step = None if step is None or ir.static(step) == 1 else ir.cast(step, var.dtype)
            details = self.kind, step, self.thread, self.attrs
            body = (ir.For(domain.start, domain.extent, var, body, *details, span=self.loc),)
        for statement in body:
            self.builder.add(statement)


class WhileFrame(BodyFrame):
    """A loop that runs while its condition holds."""

    description = "a `while` loop"

    def __init__(self, builder: IRBuilder, test: ir.Scalar) -> None:
        super().__init__(builder)
        self.condition = condition(test, self.loc)
        self._tests_integer = literal(test).dtype != "bool"

    def _finish(self) -> None:
        body = tuple(self.statements)
        self.builder.add(ir.While(self.condition, body, self._tests_integer, span=self.loc))


class IfStmtFrame(Frame):
    """A TIR `if`. It needs `then()`, and may have `else_()`."""

    description = "a TIR `if`"

    def __init__(self, builder: IRBuilder, test: ir.Scalar) -> None:
        super().__init__(builder)
        self.condition = condition(test, self.loc)
        self._tests_integer = literal(test).dtype != "bool"
        self._branches: dict[bool, BodyFrame] = {}

    def then(self) -> BodyFrame:
        """The branch for a true condition."""
        return self._branch(True)

    def else_(self) -> BodyFrame:
        """The branch for a false condition."""
        return self._branch(False)

    def _branch(self, taken: bool) -> BodyFrame:
        if taken in self._branches:
            raise REPEATED.error("the `if` already has this branch", self.builder.loc)
        return self._branches.setdefault(taken, BodyFrame(self.builder))

    def _finish(self) -> None:
        if True not in self._branches:
            raise INCOMPLETE.error("an `if` needs its first branch", self.loc)
        bodies = {taken: tuple(frame.statements) for taken, frame in self._branches.items()}
        # As in TVM, an empty `else` is not the same as none.
        otherwise = (bodies[False] or (ir.Evaluate(literal(0)),)) if False in bodies else ()
        self.builder.add(
            ir.IfThenElse(
                self.condition, bodies[True], otherwise, self._tests_integer, span=self.loc
            )
        )
