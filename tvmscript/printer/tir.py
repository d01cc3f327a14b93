"""TIR functions and statements."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from tvmscript import ir
from tvmscript.printer.document import (
    Doc,
    Line,
    Suite,
    assign,
    call,
    call_or_name,
    list_of,
    phrase,
    string,
    subscript,
    tuple_of,
)
from tvmscript.printer.scalars import Scalars
from tvmscript.printer.signature import Signature, attribute, attributes, declarations
from tvmscript.printer.types import buffer_call

_REMAP_LETTERS = {ir.AxisKind.SPATIAL: "S", ir.AxisKind.REDUCE: "R"}


class TirPrinter:
    """Prints one TIR function, or statements on their own."""

    def __init__(self, scalars: Scalars) -> None:
        self._scalars = scalars
        self._names = scalars.names
        self._expr = scalars.expr
        self._loops: dict[ir.PrimExpr, ir.For] = {}

    def function(self, function: ir.PrimFunc, name: str) -> list[Line]:
        signature = Signature(function, self._scalars)
        header = signature.header(name)
        body = attributes("T.func_attr", function.attrs, self._scalars)
        if root := _implicit_root(function.body):
            body += ['# with T.sblock("root"):', *self._block_contents(root)]
        else:
            body += self.body(function.body)
        sizes = declarations([*signature.new_sizes, *self._names.free], self._scalars)
        decorator = call_or_name(
            "@T.prim_func",
            private="True" if function.is_private else None,
            s_tir="True" if function.s_tir else None,
        )
        return [decorator, Suite(header, sizes + body)]

    def body(self, statements: Iterable[ir.Stmt]) -> list[Line]:
        with self._names.scope():
            return [line for statement in statements for line in self._statement(statement)]

    def _statement(self, statement: ir.Stmt) -> list[Line]:
        match statement:
            case ir.For():
                return [self._loop(statement)]
            case ir.Block():
                header = phrase("with ", call("T.sblock", string(statement.name)))
                return [Suite(header, self._block_contents(statement))]
            case ir.IfThenElse():
                return self._branches(statement)
            case ir.While():
                header = phrase("while ", self._expr(statement.condition))
                return [Suite(header, self.body(statement.body))]
        return [self._simple_statement(statement)]

    def _simple_statement(self, statement: ir.Stmt) -> Doc:
        match statement:
            case ir.BufferStore():
                target = subscript(self._expr(statement.buffer), map(self._expr, statement.indices))
                return assign(target, self._expr(statement.value))
            case ir.Bind(var=var):
                value = self._expr(statement.value)
                return assign(self._names.define(var), value, f"T.let[T.{var.dtype}]")
            case ir.AllocBuffer():
                return self._define_buffer("T.alloc_buffer", statement.buffer)
            case ir.DeclBuffer():
                data = phrase(self._expr(statement.source), ".data")
                offset = self._expr(statement.elem_offset)
                view = statement.buffer
                return self._define_buffer("T.decl_buffer", view, data=data, elem_offset=offset)
            case ir.Evaluate(value=ir.PrimCall(op=ir.GlobalVar())):
                return self._expr(statement.value)
            case ir.Evaluate():
                return call("T.evaluate", self._expr(statement.value))
            case ir.Assert():
                error = tuple_of([string(statement.kind), list_of([string(statement.message)])])
                return phrase("assert ", self._expr(statement.condition), ", ", error)
        raise TypeError(f"a {type(statement).__name__} cannot be printed")

    def _define_buffer(self, callee: str, buffer: ir.Buffer, **keywords: Doc) -> Doc:
        value = buffer_call(callee, buffer, self._expr, **keywords)
        return assign(self._names.define(buffer), value)

    def _branches(self, first: ir.IfThenElse) -> list[Line]:
        lines: list[Line] = []
        rest: ir.Body = (first,)
        while len(rest) == 1 and isinstance(branch := rest[0], ir.IfThenElse):
            header = phrase("elif " if lines else "if ", self._expr(branch.condition))
            lines.append(Suite(header, self.body(branch.then_body)))
            rest = branch.else_body
        return [*lines, Suite("else", self.body(rest))] if rest else lines

    def _loop(self, outer: ir.For) -> Line:
        nest = _grid(outer)
        if len(nest) > 1:
            values = call("T.grid", *(self._expr(loop.extent) for loop in nest))
        else:
            values = self._loop_range(outer)
        enclosing = self._loops
        self._loops = enclosing | {loop.var: loop for loop in nest}
        with self._names.scope():
            targets = ", ".join(self._names.define(loop.var) for loop in nest)
            body = self.body(nest[-1].body)
        self._loops = enclosing
        return Suite(phrase("for ", targets, " in ", values), body)

    def _loop_range(self, loop: ir.For) -> Doc:
        step = None if loop.step is None else self._expr(loop.step)
        if loop.kind is ir.LoopKind.SERIAL and not loop.attrs:
            if step is None:
                return call("range", *self._limits(loop.start, loop.extent))
            return call("range", self._expr(loop.start), self._stop(loop.start, loop.extent), step)
        return call(
            f"T.{loop.kind}",
            *self._limits(loop.start, loop.extent),
            thread=None if loop.thread is None else string(loop.thread),
            step=step,
            annotations=attribute(loop.attrs, self._scalars) if loop.attrs else None,
        )

    def _limits(self, start: ir.PrimExpr, extent: ir.PrimExpr) -> list[Doc]:
        """The arguments of `range`."""
        if ir.static(start) == 0:
            return [self._expr(extent)]
        return [self._expr(start), self._stop(start, extent)]

    def _stop(self, start: ir.PrimExpr, extent: ir.PrimExpr) -> Doc:
        return self._expr(start + extent)

    def _block_contents(self, block: ir.Block) -> list[Line]:
        with self._names.scope():
            # The predicate is about the loops outside, so the block's axes must not hide them.
            where = (
                [] if block.predicate is None else [call("T.where", self._expr(block.predicate))]
            )
            lines: list[Line] = [*self._axes(block.axes), *where]
            for callee, regions in (("T.reads", block.reads), ("T.writes", block.writes)):
                if regions is not None:
                    lines.append(call(callee, *map(self.region, regions)))
            lines += attributes("T.sblock_attr", block.attrs, self._scalars)
            lines += [self._define_buffer("T.sblock_alloc_buffer", each) for each in block.buffers]
            if block.init is not None:
                lines.append(Suite("with T.init()", self.body(block.init)))
            return lines + self.body(block.body)

    def _axes(self, axes: Iterable[ir.BlockAxis]) -> Iterator[Doc]:
        for follows_loop, group in groupby(axes, self._follows_loop):
            run = list(group)
            if follows_loop and len({axis.value for axis in run}) == len(run) > 1:
                kinds = string("".join(_REMAP_LETTERS[axis.kind] for axis in run))
                value = call("T.axis.remap", kinds, list_of(self._expr(axis.value) for axis in run))
                yield assign(", ".join(self._names.define(axis.var) for axis in run), value)
            else:
                yield from map(self.axis, run)

    def _follows_loop(self, axis: ir.BlockAxis) -> bool:
        """Whether an axis is a loop's variable over that loop's range, as `remap` makes it."""
        loop = self._loops.get(axis.value)
        return (
            loop is not None
            and axis.kind in _REMAP_LETTERS
            and axis.var.dtype == loop.var.dtype
            and ir.fingerprint(axis.domain) == ir.fingerprint(ir.Range(loop.start, loop.extent))
        )

    def axis(self, axis: ir.BlockAxis) -> Doc:
        limits = self._limits(axis.domain.start, axis.domain.extent)
        domain = tuple_of(limits) if len(limits) > 1 else limits[0]
        value = call(f"T.axis.{axis.kind}", domain, self._expr(axis.value))
        return assign(self._names.define(axis.var), value)

    def region(self, region: ir.BufferRegion) -> Doc:
        return subscript(self._expr(region.buffer), map(self.slice, region.ranges))

    def slice(self, part: ir.Range) -> Doc:
        if ir.static(part.extent) == 1:
            return self._expr(part.start)
        return phrase(self._expr(part.start), ":", self._stop(part.start, part.extent))


def _is_plain(loop: ir.For) -> bool:
    has_options = loop.kind is not ir.LoopKind.SERIAL or loop.step is not None or loop.attrs
    return not has_options and ir.static(loop.start) == 0


def _grid(outer: ir.For) -> list[ir.For]:
    """`outer`, and the loops directly inside it that one `T.grid` can stand for."""
    nest = [outer]
    while _is_plain(outer) and len(nest[-1].body) == 1:
        inner = nest[-1].body[0]
        if not (isinstance(inner, ir.For) and _is_plain(inner)):
            break
        if ir.uses(inner.extent, [loop.var for loop in nest]):
            break
        nest.append(inner)
    return nest


def _lone_block(body: ir.Body) -> ir.Block | None:
    """The only statement, if that is a block without axes, which the parser takes as the root."""
    only = body[0] if len(body) == 1 else None
    return only if isinstance(only, ir.Block) and not only.axes else None


def _implicit_root(body: ir.Body) -> ir.Block | None:
    """The outer block, if the parser would put the same one round its contents."""
    root = _lone_block(body)
    if root is None or root.name != "root" or root.attrs:
        return None
    if any(part is not None for part in (root.predicate, root.reads, root.writes, root.init)):
        return None
    holds_block = any(isinstance(each, ir.Block) for each in ir.walk(root.body))
    return root if root.buffers or (holds_block and not _lone_block(root.body)) else None
