"""Scheduling the plain loop nests of a function, and leaving the rest as written."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tvmscript import ir, loops
from tvmscript.loops import Nest
from tvmscript.lowering import CHECK_BOUNDS, NO_ALIAS
from tvmscript_llvm.native import Machine
from tvmscript_llvm.schedule import forms
from tvmscript_llvm.schedule.packing import find_packed, pack
from tvmscript_llvm.schedule.product import product
from tvmscript_llvm.schedule.sweep import sweep


def schedule(module: ir.IRModule, machine: Machine) -> ir.IRModule:
    """A lowered module without blocks, in which each loop says how it runs."""
    functions = {}
    for name, function in module.functions.items():
        assert isinstance(function, ir.PrimFunc)
        functions[name] = replace(function, body=_Scheduler(function, machine).body())
    return ir.IRModule(functions)


def _tidy(body: ir.Body) -> ir.Body:
    """Fold the sums and products of constants that putting values in for axes leaves behind."""

    def fold(node: ir.Node) -> ir.Node | None:
        match node:
            case ir.Binary(ir.BinaryOp.ADD | ir.BinaryOp.MUL as op, a, b, ir.dtypes.INDEX):
                return ir.binary(op, a, b, node.span)
        return None

    return ir.rewrite(body, fold)


class _Scheduler:
    def __init__(self, function: ir.PrimFunc, machine: Machine) -> None:
        self.function = function
        self.machine = machine
        self.roots = loops.view_roots(function.body)
        self.views: dict[ir.Buffer, ir.Buffer] = {}

    def body(self) -> ir.Body:
        if not self.function.attrs.get(NO_ALIAS) or self.function.attrs.get(CHECK_BOUNDS):
            return loops.unblock(self.function.body)
        local, statements = loops.split_root(self.function)
        nests = {
            statement: nest for statement in statements if (nest := self._recognise(statement))
        }
        if 1 < len(nests) == len(statements) and (depth := loops.shared_depth([*nests.values()])):
            return _tidy(self._by_rows([*nests.values()], local, depth))
        scheduled = {statement: _tidy(self._alone(nest)) for statement, nest in nests.items()}

        def splice(body: ir.Body) -> ir.Body:
            return tuple(part for each in body for part in scheduled.get(each, (each,)))

        body = splice(self.function.body)
        return loops.unblock(
            tuple(replace(s, body=splice(s.body)) if isinstance(s, ir.Block) else s for s in body)
        )

    def _recognise(self, statement: ir.Stmt) -> Nest | None:
        nest = loops.recognise(statement)
        if nest is None:
            return None
        owners = Counter(
            self.roots.get(b, b) for b in ir.find((nest.output, nest.loads), ir.Buffer)
        )
        return nest if owners[self.roots.get(nest.output, nest.output)] == 1 else None

    def _flat_view(self, buffer: ir.Buffer) -> ir.Buffer:
        if len(buffer.shape) == 1:
            return buffer
        if buffer not in self.views:
            self.views[buffer] = ir.Buffer(
                f"{buffer.name}_flat", (ir.product(buffer.shape),), buffer.dtype
            )
        return self.views[buffer]

    def _with_views(self, body: ir.Body) -> ir.Body:
        """`body`, after the declarations of the flat views that were made for it."""
        views, self.views = self.views, {}
        return (*(ir.DeclBuffer(owner, forms.ZERO, view) for owner, view in views.items()), *body)

    def _alone(self, nest: Nest) -> ir.Body:
        if any(ir.static(axis.extent) == 0 for axis in nest.axes):
            return ()
        if (packed := find_packed(nest, self.machine)) is not None:
            return self._with_views(product(nest, packed, self._flat_view, self.machine))
        if (packing := pack(nest, self.machine)) is not None:
            panels = ir.AllocBuffer(packing.panels.output)
            return (panels, *self._alone(packing.panels), *self._alone(packing.product))
        return self._sweep(nest, parallel=True)

    def _sweep(self, nest: Nest, *, parallel: bool) -> ir.Body:
        flat = loops.flatten(nest, self._flat_view)
        return self._with_views(sweep(flat, self.machine, parallel=parallel))

    def _by_rows(self, nests: Sequence[Nest], local: Sequence[ir.Buffer], depth: int) -> ir.Body:
        """All the nests for one row before the next, so that what passes between them is small."""
        rows = loops.fresh_axes((axis.extent for axis in nests[0].axes[:depth]), "row")
        shrunk = {
            nest.output: ir.Buffer(
                nest.output.name, nest.output.shape[depth:], nest.output.dtype, "local"
            )
            for nest in nests
            if nest.output in local
        }

        def in_row(node: ir.Node) -> ir.Node | None:
            if isinstance(node, ir.BufferLoad) and node.buffer in shrunk:
                return ir.BufferLoad(shrunk[node.buffer], node.indices[depth:], span=node.span)
            return None

        body: list[ir.Stmt] = [*map(ir.AllocBuffer, shrunk.values())]
        for nest in nests:
            place: dict[ir.Node, ir.Node] = dict(
                zip(loops.variables(nest.axes), loops.variables(rows), strict=False)
            )
            target = ir.rewrite(nest.target, in_row)
            part = replace(
                nest, output=target.buffer, axes=nest.axes[depth:], indices=target.indices
            )
            body += self._sweep(part.rewrite(in_row).rewrite(place.get), parallel=False)
        work = sum(map(loops.work, nests), forms.ZERO)
        whole = (ir.AllocBuffer(buffer) for buffer in local if buffer not in shrunk)
        return (*whole, *forms.share(rows, tuple(body), work, self.machine))
