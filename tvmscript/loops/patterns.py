"""What a nest's access pattern says about how to run it."""

from collections.abc import Collection
from typing import NamedTuple

from tvmscript import ir
from tvmscript.compute.nest import Axis, Combiner, Nest
from tvmscript.loops.axes import strides
from tvmscript.loops.measure import arithmetic_cost, estimate, points
from tvmscript.loops.simplify import inside, is_unit

_TYPICAL_LANES = 8
# Instructions for each element that is loaded or stored one lane at a time.
_GATHER_COST = 1.0
_SCATTER_COST = 1.5
_IRREGULAR_COST = 3.0
# Instructions to merge the lanes of a reduction's vector into one total.
_MERGE_COST = 8


class Contraction(NamedTuple):
    """A sum of `row_operand * column_operand`, seen as a matrix product along `column`.

    Only the column operand uses the axis `column`. It does not use `rows`, and it does use `batch`.
    """

    row_operand: ir.PrimExpr
    column_operand: ir.PrimExpr
    batch: tuple[Axis, ...]
    rows: tuple[Axis, ...]
    column: Axis


def contractions(nest: Nest) -> list[Contraction]:
    """Each way to see a nest as a matrix product, in which the row operand is reused."""
    reduction = nest.reduction
    if reduction is None or reduction.combiner is not Combiner.SUM:
        return []
    term = reduction.term
    if not isinstance(term, ir.Binary) or term.op is not ir.BinaryOp.MUL:
        return []
    found = []
    axes = [axis for axis in nest.axes if not is_unit(axis)]
    for shared, varied in ((term.a, term.b), (term.b, term.a)):
        if not ir.find(shared, ir.BufferLoad):
            continue
        in_shared, in_varied = set(ir.walk(shared)), set(ir.walk(varied))
        rows = tuple(axis for axis in axes if axis.var not in in_varied)
        for column in axes:
            if column.var in in_varied and column.var not in in_shared:
                batch = tuple(axis for axis in axes if axis is not column and axis not in rows)
                found.append(Contraction(shared, varied, batch, rows, column))
    return found


def is_matrix_product(nest: Nest) -> bool:
    """Whether a nest is a contraction that reuses both of its operands, or all of one."""
    return any(
        not way.batch or any(ir.uses(way.row_operand, [row.var]) for row in way.rows)
        for way in contractions(nest)
    )


def lead_axis(nest: Nest, adaptable: Collection[ir.Buffer] = ()) -> Axis | None:
    """The axis along which vectors or neighbouring threads would do a nest's work best.

    The layout of the `adaptable` buffers does not count, since it can be made to suit.
    """
    ordered = nest.reduction is not None and nest.reduction.ordered
    candidates = [axis for axis in (nest.axes if ordered else nest.all_axes) if not is_unit(axis)]
    if len(candidates) < 2:
        return next(iter(candidates), None)
    analyzer = inside(nest)

    def steps(load: ir.BufferLoad) -> list[ir.PrimExpr | None]:
        is_free = load.buffer in adaptable
        return [ir.scalar(1)] * len(candidates) if is_free else strides(analyzer, load, candidates)

    parts = [nest.value] if nest.reduction is None else [nest.value, nest.reduction.term]
    value, *term = (
        _Part(arithmetic_cost(p), [steps(load) for load in ir.find(p, ir.BufferLoad)])
        for p in parts
    )
    terms, target = points(nest.all_axes[len(nest.axes) :]), steps(nest.target)

    def cost(place: int) -> float:
        """Instructions for each element of the output, with vectors along one candidate."""
        extent = max(1, estimate(candidates[place].extent))
        share = -(-extent // _TYPICAL_LANES) / extent
        reducing = sum(terms * part.cost(place, share) for part in term)
        if candidates[place] not in nest.axes:
            return reducing + value.arithmetic + _MERGE_COST
        return reducing + value.cost(place, share) + _access(target[place], share, _SCATTER_COST)

    return candidates[min(reversed(range(len(candidates))), key=cost)]


class _Part(NamedTuple):
    """An expression's arithmetic, and each load's stride along each candidate axis."""

    arithmetic: int
    strides: list[list[ir.PrimExpr | None]]

    def cost(self, place: int, share: float) -> float:
        loads = sum(_access(steps[place], share, _GATHER_COST) for steps in self.strides)
        return (1 + self.arithmetic) * share + loads


def _access(step: ir.PrimExpr | None, share: float, strided: float) -> float:
    """Instructions for one element, whose `share` of a whole vector's instruction is given."""
    return _IRREGULAR_COST if step is None else share if ir.static(step) in (0, 1) else strided
