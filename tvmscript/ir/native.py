"""Native GPU TIRx: layouts, scope ids and tile primitives. Instructions are plain `PrimCall`s."""

from __future__ import annotations

from dataclasses import field

from tvmscript.ir.node import Attrs, Node, node
from tvmscript.ir.scalars import IntImm, PrimExpr, PrimVar
from tvmscript.ir.statements import Stmt

SCOPES = ("kernel", "cluster", "pair", "CTA", "warpgroup", "warp", "thread")
"""The execution scopes, outermost first."""
SCOPE_IDS = {
    "cluster_id": ("kernel", "cluster"),
    "cta_id": ("kernel", "CTA"),
    "cta_id_in_cluster": ("cluster", "CTA"),
    "cta_id_in_pair": ("pair", "CTA"),
    "warpgroup_id": ("CTA", "warpgroup"),
    "warp_id": ("CTA", "warp"),
    "warp_id_in_wg": ("warpgroup", "warp"),
    "thread_id": ("CTA", "thread"),
    "thread_id_in_wg": ("warpgroup", "thread"),
    "lane_id": ("warp", "thread"),
}
"""For each kind of id, the scope within which it counts and the scope that it numbers."""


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

    @property
    def is_row_major(self) -> bool:
        """Whether it plainly leaves the elements in order, with no gaps."""
        size = 1
        for digit in reversed(self.shard):
            extent, stride = digit.extent, digit.stride
            if not (isinstance(extent, IntImm) and isinstance(stride, IntImm)):
                return False
            if (stride.value, digit.axis) != (size, "m"):
                return False
            size *= extent.value
        return not self.replica and not self.offset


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

    @property
    def levels(self) -> set[str]:
        """The scopes that it tells apart. Ids that share none vary independently."""
        outer, inner = map(SCOPES.index, SCOPE_IDS[self.kind])
        return set(SCOPES[outer + 1 : inner + 1])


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
