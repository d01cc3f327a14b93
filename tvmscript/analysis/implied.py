"""The regions that a block reads and writes where the script does not declare them.

The IR keeps only what is declared, so nothing goes stale when a block is rewritten. As in TVM, each
buffer gets one box that holds all of its accesses, and a reduction does not read its own output.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tvmscript import ir
from tvmscript.arith import Analyzer, Ends, Sweep, Truth, ends
from tvmscript.ir import BinaryOp

Regions = tuple[ir.BufferRegion, ...]
_Box = list[Ends | None]

_BIT_OPERATIONS = {
    BinaryOp.BIT_AND, BinaryOp.BIT_OR, BinaryOp.BIT_XOR, BinaryOp.SHIFT_LEFT, BinaryOp.SHIFT_RIGHT,
}  # fmt: skip
_OPPOSITES = {
    BinaryOp.LT: BinaryOp.GE, BinaryOp.GE: BinaryOp.LT, BinaryOp.GT: BinaryOp.LE,
    BinaryOp.LE: BinaryOp.GT, BinaryOp.EQ: BinaryOp.NE, BinaryOp.NE: BinaryOp.EQ,
}  # fmt: skip


def infer_regions(block: ir.Block) -> ir.Block:
    """The block with both `reads` and `writes`: as declared, or else as its body implies."""
    if block.reads is not None and block.writes is not None:
        return block
    reads, writes = _Accesses(block).regions()
    return replace(
        block,
        reads=reads if block.reads is None else block.reads,
        writes=writes if block.writes is None else block.writes,
    )


def without_implied_regions(block: ir.Block) -> ir.Block:
    """The block without the declarations that say only what its body implies."""
    if block.reads is None and block.writes is None:
        return block
    reads, writes = _Accesses(block).regions()
    return replace(
        block,
        reads=None if _agree(block.reads or (), reads) else block.reads,
        writes=None if _agree(block.writes or (), writes) else block.writes,
    )


def _agree(declared: Regions, implied: Regions) -> bool:
    boxes, analyzer = {each.buffer: each.ranges for each in implied}, Analyzer()
    if len(declared) != len(boxes) or {each.buffer for each in declared} != boxes.keys():
        return False
    return all(
        ir.fingerprint(a) == ir.fingerprint(b) or analyzer.equal(a, b) is Truth.YES
        for each in declared
        for ours, theirs in zip(each.ranges, boxes[each.buffer], strict=True)
        for a, b in ((ours.start, theirs.start), (ours.extent, theirs.extent))
    )


class _Accesses:
    """Collects what one block touches, with the loops and blocks inside it swept."""

    def __init__(self, block: ir.Block) -> None:
        self._block = block
        self._reads: dict[ir.Buffer, _Box] = {}
        self._writes: dict[ir.Buffer, _Box] = {}
        self._matches = {match.buffer: match.source for match in block.matches}
        self._own = set(block.buffers)

    def regions(self) -> tuple[Regions, Regions]:
        self._value(tuple(axis.domain for axis in self._block.axes), {})
        self._body((*(self._block.init or ()), *self._block.body), {})
        if self._block.init is not None:
            self._reads = {b: box for b, box in self._reads.items() if b not in self._writes}
        reads, writes = (
            tuple(_region(buffer, box) for buffer, box in boxes.items() if buffer not in self._own)
            for boxes in (self._reads, self._writes)
        )
        return reads, writes

    def _body(self, body: ir.Body, sweep: Sweep) -> None:
        for statement in body:
            match statement:
                case ir.BufferStore(buffer, indices, value):
                    self._touch(self._writes, buffer, [_reach(each, sweep) for each in indices])
                    self._value((value, indices), sweep)
                case ir.Bind(value, var):
                    self._value(value, sweep)
                    sweep = {**sweep, var: _reach(value, sweep)}
                case ir.For(start, extent, var, inner):
                    self._value((start, extent), sweep)
                    self._body(inner, {**sweep, var: _covered(ir.Range(start, extent), sweep)})
                case ir.LaunchThread(_, extent, var, inner):
                    threads = ir.Range(ir.const(0, extent.dtype), extent)
                    self._body(inner, {**sweep, var: _covered(threads, sweep)})
                case ir.IfThenElse(condition, then_body, else_body):
                    self._value(condition, sweep)
                    self._body(then_body, _narrowed(sweep, condition, True))
                    self._body(else_body, _narrowed(sweep, condition, False))
                case ir.While(value, inner) | ir.AttrStmt(value=value, body=inner):
                    self._value(value, sweep)
                    self._body(inner, sweep)
                case ir.Block():
                    self._inner_block(infer_regions(statement), sweep)
                case ir.AllocBuffer(buffer):
                    self._own.add(buffer)
                case ir.DeclBuffer(source, _, view):
                    # Which elements of its source a view reaches is not followed.
                    owner = next(iter(ir.find(source, ir.Buffer)), None)
                    self._own.add(view)
                    if owner is not None:
                        self._matches[view] = ir.BufferRegion(owner, ())
                case _:
                    self._value(statement, sweep)

    def _inner_block(self, block: ir.Block, sweep: Sweep) -> None:
        inside = dict(sweep)
        inside.update((axis.var, ends(axis.value, sweep)) for axis in block.axes)
        for boxes, regions in ((self._reads, block.reads), (self._writes, block.writes)):
            for part in regions or ():
                self._touch(boxes, part.buffer, [_covered(each, inside) for each in part.ranges])

    def _value(self, tree: object, sweep: Sweep) -> None:
        for part in _accesses(tree):
            match part:
                case ir.BufferLoad(buffer, indices):
                    self._element(self._reads, buffer, indices, sweep)
                case ir.Select(condition, if_true, if_false):
                    self._value(condition, sweep)
                    self._value(if_true, _narrowed(sweep, condition, True))
                    self._value(if_false, _narrowed(sweep, condition, False))
                case ir.PrimCall("tirx.masked_load", (ir.Buffer() as buffer, *indices, mask)):
                    self._element(self._reads, buffer, indices, sweep)
                    self._value(mask, sweep)
                case ir.PrimCall("tirx.masked_store", (ir.Buffer() as buffer, value, *rest, mask)):
                    self._element(self._writes, buffer, rest, sweep)
                    self._value((value, mask), sweep)
                case ir.PrimCall("tirx.tvm_access_ptr", (_, ir.BufferData(buffer), *_, mask)):
                    self._whole(buffer, mask.value if isinstance(mask, ir.IntImm) else 3)
                case ir.PrimCall(_, args):
                    self._value(args, sweep)
                case ir.Buffer():
                    self._whole(part, 3)

    def _element(
        self, boxes: dict[ir.Buffer, _Box], buffer: ir.Buffer, at: Sequence[object], sweep: Sweep
    ) -> None:
        self._touch(boxes, buffer, [_reach(x, sweep) for x in at if isinstance(x, ir.PrimExpr)])
        self._value(tuple(at), sweep)

    def _whole(self, buffer: ir.Buffer, mask: int) -> None:
        for bit, boxes in ((1, self._reads), (2, self._writes)):
            if mask & bit:
                self._touch(boxes, buffer, [None] * len(buffer.shape))

    def _touch(self, boxes: dict[ir.Buffer, _Box], buffer: ir.Buffer, box: _Box) -> None:
        while source := self._matches.get(buffer):
            buffer, box = source.buffer, _in_source(box, source)
        earlier = boxes.setdefault(buffer, box)
        if earlier is not box:
            boxes[buffer] = [a and b and a.hull(b) for a, b in zip(earlier, box, strict=True)]


def _accesses(tree: object) -> Iterator[ir.Node]:
    """The outermost nodes in a tree that touch memory, or decide what is touched."""
    pending = [tree]
    while pending:
        item = pending.pop()
        is_lazy = isinstance(item, ir.Select) and item.lazy
        if isinstance(item, ir.Node):
            if is_lazy or isinstance(item, (ir.BufferLoad, ir.PrimCall, ir.Buffer)):
                yield item
            else:
                pending += [getattr(item, name) for name in reversed(item.child_fields)]
        elif isinstance(item, tuple):
            pending += reversed(item)


def _reach(index: ir.PrimExpr, sweep: Sweep) -> Ends | None:
    """As in TVM, an index that comes from a call or from bit operations may be anywhere."""
    for part in ir.walk(index):
        is_call = isinstance(part, ir.PrimCall) and part.op != "tirx.vscale"
        if is_call or (isinstance(part, ir.Binary) and part.op in _BIT_OPERATIONS):
            return None
    return ends(index, sweep)


def _covered(part: ir.Range, sweep: Sweep) -> Ends | None:
    first = ends(part.start, sweep)
    if ir.static(part.extent) == 1:
        return first
    last = ends(Analyzer().simplify(part.start + part.extent - 1), sweep)
    return Ends(first.low, last.high) if first and last else None


def _in_source(box: _Box, source: ir.BufferRegion) -> _Box:
    """A box of a matched buffer, as one of the buffer that it is a part of."""
    if not source.ranges:
        return [None] * len(source.buffer.shape)
    padded = [None] * (len(source.ranges) - len(box)) + box
    return [
        Ends(part.start + it.low, part.start + it.high) if it else _covered(part, {})
        for part, it in zip(source.ranges, padded, strict=True)
    ]


def _region(buffer: ir.Buffer, box: _Box) -> ir.BufferRegion:
    ranges = []
    for size, it in zip(buffer.shape, box, strict=True):
        if it is None:
            ranges.append(ir.Range(ir.const(0, size.dtype), size))
        else:
            ranges.append(ir.Range(it.low, Analyzer().simplify(it.high - it.low + 1)))
    return ir.BufferRegion(buffer, tuple(ranges))


def _comparisons(test: ir.PrimExpr, holds: bool) -> Iterable[tuple[BinaryOp, ir.PrimExpr]]:
    """Facts of the form `difference op 0` that follow from the outcome of a test."""
    match test:
        case ir.Not(value):
            yield from _comparisons(value, not holds)
        case ir.PrimCall("tirx.likely", (ir.PrimExpr() as value,)):
            yield from _comparisons(value, holds)
        case ir.Binary(op, a, b) if op is (BinaryOp.AND if holds else BinaryOp.OR):
            yield from (*_comparisons(a, holds), *_comparisons(b, holds))
        case ir.Binary(op, a, b) if op in _OPPOSITES and a.dtype in ("int32", "int64"):
            yield op if holds else _OPPOSITES[op], a - b


def _narrowed(sweep: Sweep, test: ir.PrimExpr, holds: bool) -> Sweep:
    """The sweep within a branch, as far as the test compares single variables with constants."""
    narrowed = dict(sweep)
    for op, difference in _comparisons(test, holds) if sweep else ():
        match ir.find(difference, ir.PrimVar):
            case [var] if (it := narrowed.get(var)) and it.low is not it.high:
                form = Analyzer().linear(difference, [var])
                slope = ir.static(form.coefficients.get(var, var)) if form else None
                if form and slope and (rest := ir.static(form.rest)) is not None:
                    narrowed[var] = _solved(it, op, slope, rest)
    return narrowed


def _solved(it: Ends, op: BinaryOp, slope: int, rest: int) -> Ends:
    """The part of an interval in which `slope * x + rest op 0` can hold."""
    at_most_zero = {
        BinaryOp.LE: [(slope, rest)],
        BinaryOp.LT: [(slope, rest + 1)],
        BinaryOp.GE: [(-slope, -rest)],
        BinaryOp.GT: [(-slope, 1 - rest)],
        BinaryOp.EQ: [(slope, rest), (-slope, -rest)],
    }
    low, high = it
    for a, b in at_most_zero.get(op, ()):
        if a > 0:
            high = ir.minimum(high, -b // a)
        else:
            low = ir.maximum(low, -(b // a))
    return Ends(low, high)
