"""Native GPU TIRx: layouts, scope ids and tile primitives. Instructions are plain `PrimCall`s."""

from __future__ import annotations

from dataclasses import field

from tvmscript.ir.node import Attrs, Node, node
from tvmscript.ir.scalars import PrimExpr, PrimVar
from tvmscript.ir.statements import Stmt


@node
class LayoutDigit(Node):
    """One digit of an element's row-major number, and the step that it takes along an axis.

    The axis "m" is plain memory. The others are hardware's, such as "laneid".
    """

    extent: PrimExpr
    stride: PrimExpr
    axis: str = "m"


@node
class TileLayout(Node):
    """Where each element lies: `shard` places it, `replica` copies it, `offset` moves it by axis.

    A layout with no digits at all stands for `layout=None`.
    """

    shard: tuple[LayoutDigit, ...] = ()
    replica: tuple[LayoutDigit, ...] = ()
    offset: Attrs = field(default_factory=dict)


@node
class ComposeLayout(Node):
    """`tile`, and then a swizzle: `swizzle_len` bits of an address are XORed with others.

    The lowest `per_element` bits stay, and the two groups of bits are `atom_len` apart.
    """

    per_element: int
    swizzle_len: int
    atom_len: int
    tile: TileLayout
    swizzle_inner: bool = True


@node
class ScopeIds(Stmt):
    """`bx, by = T.cta_id([4, 2])`: how many of an execution scope there are, and which one this is.

    `kind` is the function's name. `extents` is None if the other declarations imply it.
    """

    kind: str
    extents: tuple[PrimExpr, ...] | None
    preferred: tuple[PrimExpr, ...] | None
    vars: tuple[PrimVar, ...]
    binding_fields = ("vars",)


@node
class TileCall(Stmt):
    """A primitive such as "tirx.tile.copy", which the threads of `scope` run together.

    `args` has all of the operator's arguments by name, in order. The first `outputs` of them are
    the regions that it writes. `options` has `workspace`, `dispatch` and any others that are given.
    """

    op: str
    scope: str
    args: Attrs
    outputs: int = 1
    options: Attrs = field(default_factory=dict)
