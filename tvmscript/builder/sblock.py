"""The frame of an S-TIR block, with its axes, regions and `init`."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import TYPE_CHECKING, Any

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.builder.frame import REPEATED
from tvmscript.builder.tir import BodyFrame, ForFrame, between, condition, integer
from tvmscript.diagnostics import Rule, Span

if TYPE_CHECKING:
    from tvmscript.builder.builder import IRBuilder

BAD_REMAP = Rule(
    "E0414", "axis-remap", "`T.axis.remap` takes one letter, S or R, for each loop variable."
)
BAD_REGION = Rule("E0415", "region", "A region has one index or slice for each dimension.")
BAD_MATCH = Rule(
    "E0421", "match-region", "A buffer that matches a region has the region's dtype and extents."
)
CLAUSE_SCOPE = Rule(
    "E0418",
    "block-clause-scope",
    "A block's axes and `T.where` are evaluated outside it, and its other clauses before its body.",
)

_LETTERS = {"S": ir.AxisKind.SPATIAL, "R": ir.AxisKind.REDUCE}


def region(
    buffer: ir.Buffer, indices: Sequence[ir.Scalar | slice], span: Span | None = None
) -> ir.BufferRegion:
    """A part of a buffer, given by an index or a slice for each dimension."""
    if len(indices) != len(buffer.shape):
        raise BAD_REGION.error(
            f"`{buffer.name}` has rank {len(buffer.shape)}, but is indexed with {len(indices)}",
            span,
        )
    ranges = []
    for index, size in zip(indices, buffer.shape, strict=True):
        if not isinstance(index, slice):
            start = integer(index, "an index", span)
            ranges.append(ir.Range(start, ir.IntImm(1, start.dtype, span=span), span=span))
        elif index.step is None:
            ranges.append(between(index.start, size if index.stop is None else index.stop, span))
        else:
            raise BAD_REGION.error("a region's slice has no step", span)
    return ir.BufferRegion(buffer, tuple(ranges), span=span)


class BlockFrame(BodyFrame):
    """An S-TIR block. `buffers` holds those that it owns."""

    description = "a block"

    def __init__(self, builder: IRBuilder, name: str, *, checked: bool = True) -> None:
        super().__init__(builder)
        self._checked = checked
        self.name = name
        self.axes: list[ir.BlockAxis] = []
        self.buffers: list[ir.Buffer] = []
        self.attrs: dict[str, Any] = {}
        self.matches: list[ir.MatchBuffer] = []
        self._predicate: ir.PrimExpr | None = None
        self._regions: dict[str, tuple[ir.BufferRegion, ...]] = {}
        self._init: BodyFrame | None = None

    def axis(
        self,
        kind: ir.AxisKind,
        domain: ir.Scalar | ir.Range | tuple[ir.Scalar, ir.Scalar],
        value: ir.Scalar,
        name: str = "v",
        dtype: str = "int32",
    ) -> ir.PrimVar:
        """Add an axis that takes `value`. Its domain is an extent, or a start and a stop.

        The variable has the widest of `dtype` and the dtypes of the value and the domain.
        """
        span = self.builder.loc
        if isinstance(domain, tuple):
            domain = between(*domain, span)
        elif not isinstance(domain, ir.Range):
            domain = between(None, domain, span)
        value = integer(value, "an axis", span)
        dtype = max(value.dtype, domain.start.dtype, domain.extent.dtype, dtype, key=ir.dtypes.bits)
        var = ir.PrimVar(name, dtype, span=span)
        self.axes.append(ir.BlockAxis(kind, domain, value, var, span=span))
        return var

    def remap(
        self, kinds: str, loop_vars: Sequence[ir.PrimExpr], names: Sequence[str] | None = None
    ) -> tuple[ir.PrimVar, ...]:
        """Add an axis for each loop variable, over its loop's range: S is spatial, R reduces."""
        span = self.builder.loc
        if len(kinds) != len(loop_vars) or not set(kinds) <= set(_LETTERS):
            raise BAD_REMAP.error(f"expected {len(loop_vars)} of the letters S and R", span)
        domains: dict[ir.PrimExpr, ir.Range] = {
            var: domain
            for frame in self.builder.frames
            if isinstance(frame, ForFrame)
            for var, domain in frame.domains.items()
        }
        if not all(var in domains for var in loop_vars):
            raise BAD_REMAP.error("only the variable of an enclosing loop can be remapped", span)
        names = names or [f"v{index}" for index in range(len(kinds))]
        return tuple(
            self.axis(_LETTERS[letter], domains[var], var, name)
            for letter, var, name in zip(kinds, loop_vars, names, strict=True)
        )

    def where(self, predicate: ir.Scalar) -> None:
        """Run the block only where `predicate` holds."""
        if self._predicate is not None:
            raise REPEATED.error("the block already has a `T.where`", self.builder.loc)
        self._predicate = condition(predicate, self.builder.loc)

    def reads(self, *regions: ir.BufferRegion | ir.BufferLoad) -> None:
        """Declare all that the block reads."""
        self._declare("reads", regions)

    def writes(self, *regions: ir.BufferRegion | ir.BufferLoad) -> None:
        """Declare all that the block writes."""
        self._declare("writes", regions)

    def match(self, buffer: ir.Buffer, source: ir.BufferRegion) -> ir.Buffer:
        """Make `buffer` another name for a region, less any leading dimensions of extent 1."""
        span, name = self.builder.loc, source.buffer.name
        dropped = len(source.ranges) - len(buffer.shape)
        if buffer.dtype != source.buffer.dtype:
            raise BAD_MATCH.error(f"`{name}` holds {source.buffer.dtype}, not {buffer.dtype}", span)
        if dropped < 0:
            raise BAD_MATCH.error(f"`{name}` has only {len(source.ranges)} dimensions", span)
        sizes = (*[ir.scalar(1)] * dropped, *buffer.shape)
        for size, part in zip(sizes, source.ranges, strict=True):
            if Analyzer().equal(size, part.extent) is Truth.NO:
                message = f"the region has an extent {part.extent.script()}, not {size.script()}"
                raise BAD_MATCH.error(message, span)
        self.matches.append(ir.MatchBuffer(source, buffer, span=span))
        return buffer

    def init(self) -> BodyFrame:
        """The frame of the statements that start a reduction."""
        if self._init is not None:
            raise REPEATED.error("the block already has a `T.init`", self.builder.loc)
        self._init = BodyFrame(self.builder)
        return self._init

    def _declare(self, access: str, regions: Sequence[ir.BufferRegion | ir.BufferLoad]) -> None:
        if access in self._regions:
            raise REPEATED.error(f"the block already has a `T.{access}`", self.builder.loc)
        self._regions[access] = tuple(
            region(each.buffer, each.indices, each.span)
            if isinstance(each, ir.BufferLoad)
            else each
            for each in regions
        )

    def _finish(self) -> None:
        always = self._predicate is not None and ir.static(self._predicate) == 1
        block = ir.Block(
            self.name,
            tuple(self.axes),
            None if always else self._predicate,
            tuple(self.buffers),
            self._regions.get("reads"),
            self._regions.get("writes"),
            None if self._init is None else tuple(self._init.statements),
            tuple(self.statements),
            dict(self.attrs),
            tuple(self.matches),
            span=self.loc,
        )
        if self._checked:
            _check_scopes(block)
        self.builder.add(block)


def _check_scopes(block: ir.Block) -> None:
    """Raise if a clause uses a name that is bound only later, wherever the clause is written."""
    later: set[ir.Node] = {each.var for each in block.body if isinstance(each, ir.Bind)}
    later |= {s.buffer for s in block.body if isinstance(s, (ir.AllocBuffer, ir.DeclBuffer))}
    if later:
        _refuse_uses([*(block.reads or ()), *(block.writes or ()), *(block.init or ())], later)
        _refuse_uses([size for buffer in block.buffers for size in buffer.shape], later)
    later.update(block.buffers, [axis.var for axis in block.axes])
    for axis in block.axes:
        if not isinstance(axis.value, ir.PrimVar) or axis.value in later:
            _refuse_uses([axis.value], later, axis.span)
    if block.predicate is not None:
        _refuse_uses([block.predicate], later)


def _refuse_uses(clauses: Sequence[ir.Node], later: Set[ir.Node], span: Span | None = None) -> None:
    for clause in clauses:
        for symbol in ir.find(clause, ir.Symbol):
            if symbol in later:
                message = f"`{symbol.name}` has no value yet where the block evaluates this"
                raise CLAUSE_SCOPE.error(message, span or clause.span)
