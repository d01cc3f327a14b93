"""Schedules for maps and for reductions that are not matrix products."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product

from tvmscript import ir, loops
from tvmscript.loops import Axis, Nest, Reduction
from tvmscript_llvm.native import Machine
from tvmscript_llvm.schedule import forms
from tvmscript_llvm.vectors import register_lanes

# Independent totals in flight, which hide the latency of the instruction that combines them.
_ACCUMULATORS = 4
_LARGEST_WRITTEN_OUT_WINDOW = 25
_MOST_CASES = 36
_MAP_PIECE = 4096
_TRANSPOSED_PIECE = 16
_REDUCTION_PIECES = 32


def sweep(
    nest: Nest, machine: Machine, *, parallel: bool, upcoming: Sequence[ir.BufferLoad] = ()
) -> ir.Body:
    """Loops for a flattened nest, with vectors along the axis that suits its accesses.

    A map fetches the rows that start at `upcoming` into the cache as it goes.
    """
    nest = loops.merge_axes(loops.split_divided_axes(nest))
    return _Sweep(nest, machine, loops.work(nest) if parallel else None, upcoming).body()


def _at(expr: ir.PrimExpr, axis: Axis, position: ir.PrimExpr) -> ir.PrimExpr:
    return ir.substitute(expr, {axis.var: position})


def _local(name: str, length: ir.Scalar, dtype: str) -> ir.Buffer:
    return ir.Buffer(name, (ir.scalar(length),), dtype, "local")


class _Sweep:
    def __init__(
        self,
        nest: Nest,
        machine: Machine,
        work: ir.PrimExpr | None,
        upcoming: Sequence[ir.BufferLoad],
    ) -> None:
        self.upcoming = upcoming
        self.nest = nest
        self.machine = machine
        self.work = work
        held = [nest.output.dtype, *(load.dtype for load in nest.loads)]
        held += (expr.dtype for expr in nest.expressions)
        self.lanes = register_lanes(held, machine)

    def body(self) -> ir.Body:
        nest, reduction = self.nest, self.nest.reduction
        lead = loops.lead_axis(nest)
        if reduction is None:
            return self._map(nest, lead) if lead else self._finish(nest.value)
        if lead is None:
            return self._across_terms(reduction, reduction.axes[-1], 1, 1)
        if lead in reduction.axes:
            return self._split_terms(reduction) or self._across_terms(
                reduction, lead, self.lanes, _ACCUMULATORS
            )
        window = ir.static(ir.product(axis.extent for axis in reduction.axes))
        if window is not None and window <= _LARGEST_WRITTEN_OUT_WINDOW:
            return self._map(_write_out(nest, reduction), lead)
        return self._across_outputs(reduction, lead)

    def _share(self, axes: list[Axis], body: ir.Body) -> ir.Body:
        return forms.share(axes, body, self.work, self.machine)

    def _finish(
        self, value: ir.PrimExpr, moved: dict[ir.PrimVar, ir.PrimExpr] | None = None
    ) -> ir.Body:
        return (ir.substitute(loops.store(self.nest.target, value), moved or {}),)

    def _map(self, nest: Nest, lead: Axis) -> ir.Body:
        cases = _case_axes(nest, lead)
        outer = [axis for axis in nest.axes if axis is not lead and axis not in cases]
        across = self._transposed_axis(nest, lead, outer)
        length = None
        if across is not None:
            outer.remove(across)
            length = max(_TRANSPOSED_PIECE, self.lanes)
        elif self.work is not None and loops.points(outer) < forms.wanted_tasks(self.machine):
            length = _MAP_PIECE
        start, count = forms.ZERO, lead.extent
        if length is not None:
            pieces = Axis(ir.PrimVar("piece"), forms.ceil_div(lead.extent, length))
            start, count = pieces.var * length, forms.piece(lead.extent, length, pieces.var)
            outer += [pieces] if across is None else [pieces, across]

        def along(value: ir.PrimExpr) -> ir.Body:
            def point(j: ir.PrimExpr) -> ir.Body:
                stores = self._finish(value, {lead.var: start + j})
                ahead = [each.buffer[each.indices[0] + start + j] for each in self.upcoming]
                return forms.prefetching(
                    ahead, loops.loop_over(cases, stores, ir.LoopKind.UNROLLED)
                )

            return forms.vectorised(count, self.lanes, point)

        body, guards = along(nest.value), _shared_guards(nest.value, [lead, *cases])
        if len(guards) > 1:
            # Away from the edges, one test does for all of a window's.
            inside = ir.rewrite(
                nest.value,
                lambda n: n.if_true if isinstance(n, ir.Select) and n in guards else None,
            )
            body = (ir.IfThenElse(ir.all_of(g.condition for g in guards), along(inside), body),)
        return self._share(outer, body)

    def _transposed_axis(self, nest: Nest, lead: Axis, others: list[Axis]) -> Axis | None:
        """The axis that runs along the cache lines of an access that `lead` cuts across."""
        analyzer = loops.inside(nest)
        for access in (nest.target, *nest.loads):
            step = loops.stride(analyzer, access, lead)
            if step is not None and loops.estimate(step) >= _TRANSPOSED_PIECE:
                for axis in others:
                    other = loops.stride(analyzer, access, axis)
                    if other is not None and ir.static(other) == 1:
                        return axis
        return None

    def _across_outputs(self, reduction: Reduction, lead: Axis) -> ir.Body:
        """Each lane has an output of its own, and takes that one's terms in order."""
        length = self.lanes * _ACCUMULATORS
        tiles = Axis(ir.PrimVar("tile"), forms.ceil_div(lead.extent, length))

        def tile(count: ir.PrimExpr) -> ir.Body:
            totals = _local("totals", length, reduction.result.dtype)

            def each(statements: Callable[[ir.BufferLoad], ir.Body]) -> ir.Body:
                return forms.in_registers(
                    count,
                    self.lanes,
                    lambda j: ir.substitute(
                        statements(totals[j]), {lead.var: tiles.var * length + j}
                    ),
                )

            def update(total: ir.BufferLoad) -> ir.Body:
                return (loops.store(total, reduction.combiner.combine(total, reduction.term)),)

            return (
                ir.AllocBuffer(totals),
                *each(lambda total: (loops.store(total, reduction.initial),)),
                *loops.loop_over(reduction.axes, each(update)),
                *each(lambda total: self._finish(self.nest.value, {reduction.result: total})),
            )

        whole, rest = lead.extent // length, lead.extent % length
        if ir.static(rest) == 0 or ir.static(whole) == 0:
            body = tile(rest if ir.static(whole) == 0 else ir.scalar(length))
        else:
            body = (ir.IfThenElse(tiles.var < whole, tile(ir.scalar(length)), tile(rest)),)
        return self._share([*(axis for axis in self.nest.axes if axis is not lead), tiles], body)

    def _across_terms(self, reduction: Reduction, lead: Axis, lanes: int, vectors: int) -> ir.Body:
        """The lanes share out one output's terms, and their totals are merged at the end."""
        combine, dtype = reduction.combiner.combine, reduction.result.dtype
        known = ir.static(lead.extent)
        length = lanes * vectors
        while known is not None and length > max(known, 1):
            length //= 2
        totals = _local("totals", length, dtype)
        # An index that varies would push all the totals out to memory, so the rest has its own.
        leftovers = (
            totals if known is not None or length == 1 else _local("leftovers", length, dtype)
        )
        first = reduction.initial if length == 1 else reduction.combiner.identity(dtype)

        def merge(
            into: ir.Buffer, count: ir.Scalar, term: Callable[[ir.PrimExpr], ir.PrimExpr]
        ) -> ir.Body:
            return forms.in_registers(
                count, lanes, lambda j: (loops.store(into[j], combine(into[j], term(j))),)
            )

        def terms_from(start: ir.PrimExpr) -> Callable[[ir.PrimExpr], ir.PrimExpr]:
            return lambda j: _at(reduction.term, lead, start + j)

        def cleared(buffer: ir.Buffer) -> ir.Body:
            fill = forms.in_registers(length, lanes, lambda j: (loops.store(buffer[j], first),))
            return (ir.AllocBuffer(buffer), *fill)

        def halved(count: int) -> ir.Body:
            return merge(totals, count, lambda j: totals[j + count])

        body = [part for buffer in dict.fromkeys((totals, leftovers)) for part in cleared(buffer)]
        whole = lead.extent // length
        body += loops.loop_over(
            [axis for axis in reduction.axes if axis is not lead],
            (
                *forms.loop("step", whole, lambda s: merge(totals, length, terms_from(s * length))),
                *merge(leftovers, lead.extent % length, terms_from(whole * length)),
            ),
        )
        if leftovers is not totals:
            body += merge(totals, length, lambda j: leftovers[j])
        for level in range(1, length.bit_length()):
            body += halved(length >> level)
        total = totals[0] if length == 1 else combine(reduction.initial, totals[0])
        body += self._finish(self.nest.value, {reduction.result: total})
        return self._share(list(self.nest.axes), tuple(body))

    def _split_terms(self, reduction: Reduction) -> ir.Body:
        """For a single output with many terms, threads total a piece each; otherwise nothing."""
        if (
            self.nest.axes
            or self.work is None
            or not forms.is_worth_sharing(self.work, self.machine)
        ):
            return ()
        dtype, (axis, *inner) = reduction.result.dtype, reduction.axes
        partials = _local("partials", _REDUCTION_PIECES, dtype)
        pieces = Axis(ir.PrimVar("piece"), ir.scalar(_REDUCTION_PIECES))
        start = axis.extent * pieces.var // _REDUCTION_PIECES
        length = ir.PrimVar("length")
        part = replace(
            reduction,
            axes=(Axis(axis.var, length), *inner),
            initial=reduction.combiner.identity(dtype),
            term=_at(reduction.term, axis, axis.var + start),
        )
        whole = replace(reduction, axes=(pieces,), term=partials[pieces.var])
        one_piece = (
            ir.Bind(axis.extent * (pieces.var + 1) // _REDUCTION_PIECES - start, length),
            *sweep(
                Nest(partials, (), part.result, part, indices=(pieces.var,)),
                self.machine,
                parallel=False,
            ),
        )
        return (
            ir.AllocBuffer(partials),
            *self._share([pieces], one_piece),
            *sweep(replace(self.nest, reduction=whole), self.machine, parallel=False),
        )


def _case_axes(nest: Nest, lead: Axis) -> list[Axis]:
    """The short axes that choose between formulas. Written out, those share their common parts."""
    tests = (choice.condition for choice in ir.find(nest.value, ir.Select))
    chosen = {
        t.a
        for t in tests
        if isinstance(t, ir.Binary) and isinstance(t.b, ir.IntImm) and t.op is ir.BinaryOp.EQ
    }
    cases = [axis for axis in nest.axes if axis.var in chosen and axis is not lead]
    count = ir.static(ir.product(axis.extent for axis in cases))
    return cases if count is not None and count <= _MOST_CASES else []


def _shared_guards(value: ir.PrimExpr, inner: list[Axis]) -> list[ir.Select]:
    """The lazy choices whose conditions can be tested ahead of the `inner` axes."""
    return [
        choice
        for choice in ir.find(value, ir.Select)
        if choice.lazy
        and not ir.uses(choice.condition, loops.variables(inner))
        and not ir.find((choice.if_true, choice.if_false), ir.Select)
        and not loops.can_fault(choice.condition)
    ]


def _write_out(nest: Nest, reduction: Reduction) -> Nest:
    """A reduction over a few terms as a map."""
    total = reduction.initial
    for point in product(*(range(loops.estimate(axis.extent)) for axis in reduction.axes)):
        place = dict(zip(loops.variables(reduction.axes), map(ir.scalar, point), strict=True))
        total = reduction.combiner.combine(total, ir.substitute(reduction.term, place))
    return replace(nest, value=ir.substitute(nest.value, {reduction.result: total}), reduction=None)
