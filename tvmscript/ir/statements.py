"""TIR statements and functions. A name is in scope from its statement to the end of the body."""

from __future__ import annotations

from dataclasses import field
from enum import StrEnum

from tvmscript.ir.node import Attrs, Node, node
from tvmscript.ir.scalars import Buffer, PrimExpr, PrimVar


@node
class Stmt(Node):
    """A TIR statement."""


Body = tuple[Stmt, ...]


@node
class BufferStore(Stmt):
    buffer: Buffer
    indices: tuple[PrimExpr, ...]
    value: PrimExpr


@node
class Bind(Stmt):
    """An immutable name for a value: `x: T.let = value`."""

    value: PrimExpr
    var: PrimVar
    binding_fields = ("var",)


@node
class AllocBuffer(Stmt):
    """Fresh memory with undefined contents."""

    buffer: Buffer
    binding_fields = ("buffer",)


@node
class DeclBuffer(Stmt):
    """A view of `source`'s memory, starting `elem_offset` of the view's own elements in."""

    source: Buffer
    elem_offset: PrimExpr
    buffer: Buffer
    binding_fields = ("buffer",)


@node
class Evaluate(Stmt):
    """An expression run for its effect, such as a call of another TIR function."""

    value: PrimExpr


@node
class Assert(Stmt):
    """Raise the Python exception named `kind` unless the condition holds."""

    condition: PrimExpr
    message: str
    kind: str = "RuntimeError"


@node
class IfThenElse(Stmt):
    condition: PrimExpr
    then_body: Body
    else_body: Body = ()


@node
class While(Stmt):
    condition: PrimExpr
    body: Body


class LoopKind(StrEnum):
    """How a loop runs. Each value is its name in a script."""

    SERIAL = "serial"
    PARALLEL = "parallel"
    VECTORIZED = "vectorized"
    UNROLLED = "unroll"
    THREAD_BINDING = "thread_binding"


@node
class For(Stmt):
    """A loop over `range(start, start + extent, step)`. No `step` means 1."""

    start: PrimExpr
    extent: PrimExpr
    var: PrimVar
    body: Body
    kind: LoopKind = LoopKind.SERIAL
    step: PrimExpr | None = None
    thread: str | None = None
    attrs: Attrs = field(default_factory=dict)
    binding_fields = ("var",)


class AxisKind(StrEnum):
    """The role of a block's axis. Each value is its name under `T.axis`."""

    SPATIAL = "spatial"
    REDUCE = "reduce"
    SCAN = "scan"
    OPAQUE = "opaque"


@node
class Range(Node):
    start: PrimExpr
    extent: PrimExpr


@node
class BlockAxis(Node):
    """A block's variable, which takes `value` and stays within `domain`."""

    kind: AxisKind
    domain: Range
    value: PrimExpr
    var: PrimVar
    binding_fields = ("var",)


@node
class BufferRegion(Node):
    buffer: Buffer
    ranges: tuple[Range, ...]


@node
class Block(Stmt):
    """An S-TIR block. It runs where `predicate` holds, with `init` first at a reduction's start.

    `reads` and `writes` are None where the script does not declare them.
    """

    name: str
    axes: tuple[BlockAxis, ...] = ()
    predicate: PrimExpr | None = None
    buffers: tuple[Buffer, ...] = ()
    reads: tuple[BufferRegion, ...] | None = None
    writes: tuple[BufferRegion, ...] | None = None
    init: Body | None = None
    body: Body = ()
    attrs: Attrs = field(default_factory=dict)
    binding_fields = ("buffers",)


@node
class PrimFunc(Node):
    """A TIR function. It writes into its buffers; their shapes may bind symbolic sizes."""

    name: str
    params: tuple[Buffer | PrimVar, ...]
    body: Body
    attrs: Attrs = field(default_factory=dict)
    is_private: bool = False
    s_tir: bool = True
    binding_fields = ("params",)
