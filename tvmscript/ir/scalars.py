"""Scalar expressions: sizes in Relax types, and all arithmetic in TIR."""

from __future__ import annotations

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, NoReturn, TypeAlias

from tvmscript.ir.dtypes import INDEX
from tvmscript.ir.node import Expr, Symbol, node

if TYPE_CHECKING:
    from tvmscript.ir.relax import GlobalVar

Scalar: TypeAlias = "PrimExpr | float"
"""A scalar expression, or a Python number that stands for a constant."""


class BinaryOp(StrEnum):
    """The operations on two scalars. Each value is the node's name in TVM."""

    ADD = "Add"
    SUB = "Sub"
    MUL = "Mul"
    DIV = "Div"  # truncates integers
    MOD = "Mod"  # has the sign of the dividend
    FLOOR_DIV = "FloorDiv"
    FLOOR_MOD = "FloorMod"
    MIN = "Min"
    MAX = "Max"
    EQ = "EQ"
    NE = "NE"
    LT = "LT"
    LE = "LE"
    GT = "GT"
    GE = "GE"
    AND = "And"
    OR = "Or"
    BIT_AND = "BitwiseAnd"
    BIT_OR = "BitwiseOr"
    BIT_XOR = "BitwiseXor"
    SHIFT_LEFT = "LShift"
    SHIFT_RIGHT = "RShift"


COMPARISONS = frozenset(BinaryOp[name] for name in ("EQ", "NE", "LT", "LE", "GT", "GE"))


def _operator(op: BinaryOp, *, reflected: bool = False) -> Callable[[PrimExpr, Scalar], PrimExpr]:
    def method(self: PrimExpr, other: Scalar) -> PrimExpr:
        from tvmscript.ir.construct import binary

        return binary(op, other, self) if reflected else binary(op, self, other)

    return method


class PrimExpr(Expr):
    """A scalar. Python's arithmetic and ordering operators build expressions; `==` is identity."""

    __slots__ = ()
    if TYPE_CHECKING:

        @property
        def dtype(self) -> str: ...

    __add__, __radd__ = _operator(BinaryOp.ADD), _operator(BinaryOp.ADD, reflected=True)
    __sub__, __rsub__ = _operator(BinaryOp.SUB), _operator(BinaryOp.SUB, reflected=True)
    __mul__, __rmul__ = _operator(BinaryOp.MUL), _operator(BinaryOp.MUL, reflected=True)
    __truediv__, __rtruediv__ = _operator(BinaryOp.DIV), _operator(BinaryOp.DIV, reflected=True)
    __floordiv__ = _operator(BinaryOp.FLOOR_DIV)
    __rfloordiv__ = _operator(BinaryOp.FLOOR_DIV, reflected=True)
    __mod__, __rmod__ = _operator(BinaryOp.FLOOR_MOD), _operator(BinaryOp.FLOOR_MOD, reflected=True)
    __lt__, __le__ = _operator(BinaryOp.LT), _operator(BinaryOp.LE)
    __gt__, __ge__ = _operator(BinaryOp.GT), _operator(BinaryOp.GE)

    def __neg__(self) -> PrimExpr:
        return self * -1

    def __bool__(self) -> NoReturn:
        raise TypeError("a scalar expression has no truth value until the program runs")


@node
class PrimVar(PrimExpr, Symbol):
    """A scalar variable: a symbolic size, a loop or block variable, or a parameter."""

    name: str
    dtype: str = INDEX


@node
class IntImm(PrimExpr):
    """An integer or bool constant."""

    value: int
    dtype: str = INDEX


@node
class FloatImm(PrimExpr):
    """A float constant. `value` keeps the literal's double; it is rounded where it is used."""

    value: float
    dtype: str = "float32"


@node
class Cast(PrimExpr):
    value: PrimExpr
    dtype: str


@node
class Binary(PrimExpr):
    """An operation on two scalars of one dtype. `dtype` is the result's."""

    op: BinaryOp
    a: PrimExpr
    b: PrimExpr
    dtype: str


@node
class Not(PrimExpr):
    """Logical negation of a bool, or the bitwise complement of an integer."""

    value: PrimExpr
    dtype: str = "bool"


@node
class Select(PrimExpr):
    """A choice of values. If `lazy` (`T.if_then_else`), only the chosen one is evaluated."""

    condition: PrimExpr
    if_true: PrimExpr
    if_false: PrimExpr
    dtype: str
    lazy: bool = False


@node
class Buffer(Expr, Symbol):
    """Compact row-major memory. Indexing it builds a load."""

    name: str
    shape: tuple[PrimExpr, ...]
    dtype: str = "float32"
    scope: str = "global"

    def __getitem__(self, indices: Scalar | tuple[Scalar, ...]) -> BufferLoad:
        from tvmscript.ir.construct import load

        return load(self, indices if isinstance(indices, tuple) else (indices,))

    __iter__ = None


@node
class BufferLoad(PrimExpr):
    buffer: Buffer
    indices: tuple[PrimExpr, ...]

    @property
    def dtype(self) -> str:
        return self.buffer.dtype


@node
class PrimCall(PrimExpr):
    """A call of a registered operator such as "tirx.exp", or of a TIR function (dtype "void")."""

    op: str | GlobalVar
    args: tuple[PrimExpr | Buffer, ...]
    dtype: str
