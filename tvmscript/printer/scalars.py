"""Scalar expressions, spelled so that parsing neither folds nor promotes them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tvmscript import ir
from tvmscript.ir import BinaryOp, dtypes
from tvmscript.printer.document import (
    Doc,
    Phrase,
    Precedence,
    call,
    list_of,
    operand,
    phrase,
    string,
    subscript,
)
from tvmscript.printer.dtypes import is_named
from tvmscript.printer.intrinsics import intrinsic_call
from tvmscript.printer.names import Names
from tvmscript.registry import NATIVE_PREFIXES

_INFIX = {
    BinaryOp.OR: ("or", Precedence.OR),
    BinaryOp.AND: ("and", Precedence.AND),
    BinaryOp.EQ: ("==", Precedence.COMPARISON),
    BinaryOp.NE: ("!=", Precedence.COMPARISON),
    BinaryOp.LT: ("<", Precedence.COMPARISON),
    BinaryOp.LE: ("<=", Precedence.COMPARISON),
    BinaryOp.GT: (">", Precedence.COMPARISON),
    BinaryOp.GE: (">=", Precedence.COMPARISON),
    BinaryOp.BIT_OR: ("|", Precedence.BIT_OR),
    BinaryOp.BIT_XOR: ("^", Precedence.BIT_XOR),
    BinaryOp.BIT_AND: ("&", Precedence.BIT_AND),
    BinaryOp.SHIFT_LEFT: ("<<", Precedence.SHIFT),
    BinaryOp.SHIFT_RIGHT: (">>", Precedence.SHIFT),
    BinaryOp.ADD: ("+", Precedence.SUM),
    BinaryOp.SUB: ("-", Precedence.SUM),
    BinaryOp.MUL: ("*", Precedence.PRODUCT),
    BinaryOp.DIV: ("/", Precedence.PRODUCT),
    BinaryOp.FLOOR_DIV: ("//", Precedence.PRODUCT),
    BinaryOp.FLOOR_MOD: ("%", Precedence.PRODUCT),
}
_FUNCTIONS = {BinaryOp.MIN: "T.min", BinaryOp.MAX: "T.max", BinaryOp.MOD: "T.truncmod"}
_PRODUCTS = (BinaryOp.MUL, BinaryOp.DIV, BinaryOp.MOD, BinaryOp.FLOOR_DIV, BinaryOp.FLOOR_MOD)
_CONSTANTS = (ir.IntImm, ir.FloatImm)


@dataclass(frozen=True)
class Scalars:
    """Prints scalars, and holds the names and the style that the other printers share."""

    names: Names = field(default_factory=Names)
    functions: Mapping[str, str] = field(default_factory=dict)
    """The printed name of each function of the module."""
    in_relax: bool = False
    """Whether int64 is the usual dtype, so that `n * 2` is written for `n * T.int64(2)`."""
    bare_dtypes: tuple[str, ...] = ("int32",)
    """The dtypes whose constants are plain literals everywhere."""
    mutables: set[ir.Buffer] = field(default_factory=set)
    """The buffers whose name stands for their one element."""

    def function(self, var: ir.GlobalVar) -> str:
        """A reference to a function of the module."""
        if var.name not in self.functions:
            return var.name
        return f"{'cls' if self.in_relax else 'Module'}.{self.functions[var.name]}"

    def expr(self, expr: ir.PrimExpr | ir.Buffer) -> Doc:
        match expr:
            case ir.Buffer() if expr in self.mutables:
                return f"{self.names.of(expr)}.source"
            case ir.Symbol():
                return self.names.of(expr)
            case ir.IntImm() | ir.FloatImm():
                return str(expr.value) if expr.dtype in self.bare_dtypes else typed_constant(expr)
            case ir.Binary():
                return self._binary(expr)
            case ir.BufferLoad():
                return self.element(expr.buffer, expr.indices)
            case ir.Cast():
                return call("T.Cast", string(expr.dtype), self.expr(expr.value))
            case ir.Not():
                return self._not(expr)
            case ir.Select():
                parts = map(self.expr, (expr.condition, expr.if_true, expr.if_false))
                return call("T.if_then_else" if expr.lazy else "T.Select", *parts)
            case ir.PrimCall():
                return self._call(expr)
        return self._uncommon(expr)

    def _uncommon(self, expr: ir.PrimExpr) -> Doc:
        match expr:
            case ir.StringImm():
                return string(expr.value)
            case ir.BufferData():
                return phrase(self.expr(expr.buffer), ".data")
            case ir.Ramp():
                return call("T.Ramp", self.expr(expr.base), self.expr(expr.stride), _lanes(expr))
            case ir.Broadcast():
                return call("T.Broadcast", self.expr(expr.value), _lanes(expr))
            case ir.Shuffle():
                lists = (list_of(map(self.expr, each)) for each in (expr.vectors, expr.indices))
                return call("T.Shuffle", *lists)
            case ir.Let():
                where = phrase("{", self.expr(expr.var), ": ", self.expr(expr.value), "}")
                return call("T.Let", self.expr(expr.body), where=where)
        raise TypeError(f"a {type(expr).__name__} cannot be printed")

    def element(self, buffer: ir.Buffer, indices: Sequence[ir.PrimExpr]) -> Doc:
        """What is loaded from or stored to."""
        if buffer in self.mutables and (ir.static(indices[0]), indices[0].dtype) == (0, "int32"):
            return self.names.of(buffer)
        return subscript(self.expr(buffer), map(self.expr, indices))

    def region(self, region: ir.BufferRegion) -> Doc:
        return subscript(self.expr(region.buffer), map(self.slice, region.ranges))

    def slice(self, part: ir.Range) -> Doc:
        if ir.static(part.extent) == 1:
            return self.expr(part.start)
        return phrase(self.expr(part.start), ":", self.stop(part.start, part.extent))

    def stop(self, start: ir.PrimExpr, extent: ir.PrimExpr) -> Doc:
        """The end of a range."""
        match extent:
            case ir.Binary(ir.BinaryOp.SUB, stop, b) if ir.fingerprint(b) == ir.fingerprint(start):
                return self.expr(stop)
        return self.expr(start + extent)

    def size(self, expr: ir.PrimExpr) -> Doc:
        """A dimension of a buffer, or any scalar in Relax, where a plain literal is an int64."""
        if self.in_relax and isinstance(expr, ir.IntImm) and "int64" not in self.bare_dtypes:
            return str(expr.value) if expr.dtype == "int64" else typed_constant(expr)
        return self.expr(expr)

    def _binary(self, expr: ir.Binary) -> Doc:
        if _needs_constructor(expr):
            return call(f"T.{expr.op}", self.expr(expr.a), self.expr(expr.b))
        if expr.op in _FUNCTIONS:
            return call(_FUNCTIONS[expr.op], self._operand(expr.a), self._operand(expr.b))
        precedence = _INFIX[expr.op][1]
        # Python reads `a < b < c` as two comparisons, and groups the rest from the left.
        groups = precedence is not Precedence.COMPARISON
        chain = [expr]
        while groups and isinstance(left := chain[-1].a, ir.Binary) and _is_infix(left, precedence):
            chain.append(left)
        parts = [operand(self._operand(chain[-1].a), precedence + 1)]
        for link in reversed(chain):
            parts += [f" {_INFIX[link.op][0]} ", operand(self._operand(link.b), precedence + 1)]
        return Phrase(parts, precedence)

    def _operand(self, expr: ir.PrimExpr) -> Doc:
        """An operand whose partner is no constant, and so lends its dtype to a plain literal."""
        if self.in_relax and isinstance(expr, ir.IntImm) and expr.dtype == "int64":
            return str(expr.value)
        return self.expr(expr)

    def _not(self, expr: ir.Not) -> Doc:
        value, logical = self.expr(expr.value), expr.dtype.startswith("bool")
        if isinstance(expr.value, ir.IntImm):
            return call("T.Not" if logical else "T.BitwiseNot", value)
        sign, precedence = ("not ", Precedence.NOT) if logical else ("~", Precedence.UNARY)
        return Phrase([sign, operand(value, precedence)], precedence)

    def _call(self, expr: ir.PrimCall) -> Doc:
        if isinstance(expr.op, str) and expr.op.startswith(NATIVE_PREFIXES):
            from tvmscript.printer import native

            return native.device_call(expr, self)
        args = [self.expr(arg) for arg in expr.args]
        if isinstance(expr.op, ir.GlobalVar):
            return call(self.function(expr.op), *args)
        return intrinsic_call(expr, expr.op, args)


def typed_constant(constant: ir.IntImm | ir.FloatImm) -> Doc:
    """A constant with its dtype, such as `T.float32(0.5)`. `repr` keeps every bit of a double."""
    value = bool(constant.value) if constant.dtype == "bool" else constant.value
    written = repr(value) if math.isfinite(value) else f'"{value}"'
    if is_named(constant.dtype):
        return call(f"T.{constant.dtype}", written)
    return call(f"T.{type(constant).__name__}", string(constant.dtype), written)


def _lanes(vector: ir.PrimExpr) -> str:
    scale = "T.vscale() * " if dtypes.is_scalable(vector.dtype) else ""
    return f"{scale}{dtypes.lanes(vector.dtype)}"


def _is_infix(expr: ir.Binary, precedence: Precedence) -> bool:
    return expr.op in _INFIX and _INFIX[expr.op][1] is precedence and not _needs_constructor(expr)


def _needs_constructor(expr: ir.Binary) -> bool:
    """Whether only `T.Mul(a, b)` and the like give this node, as the usual form would fold."""
    constants = [each for each in (expr.a, expr.b) if isinstance(each, _CONSTANTS)]
    if len(constants) == 2 or _tvm_would_change(expr):
        return True
    if not constants:
        return False
    rebuilt = ir.binary(expr.op, expr.a, expr.b)
    return not (isinstance(rebuilt, ir.Binary) and rebuilt.a is expr.a and rebuilt.b is expr.b)


def _tvm_would_change(expr: ir.Binary) -> bool:
    """Whether TVM folds or refuses the usual form, beyond what `ir.binary` folds."""
    op, a, b = expr.op, expr.a, expr.b
    if op in (BinaryOp.MIN, BinaryOp.MAX):
        return a is b and isinstance(a, ir.PrimVar)
    if op in (BinaryOp.SHIFT_LEFT, BinaryOp.SHIFT_RIGHT):
        return isinstance(b, ir.IntImm) and not 0 <= b.value < dtypes.bits(a.dtype)
    if op in (BinaryOp.AND, BinaryOp.OR):
        return expr.dtype != "bool"
    if op is BinaryOp.DIV and not dtypes.is_float(expr.dtype):
        return True
    return op in _PRODUCTS and any(isinstance(x, _CONSTANTS) and x.value == 0 for x in (a, b))
