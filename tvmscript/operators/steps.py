"""The steps that compute rules share."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from tvmscript import ir
from tvmscript.builder import IRBuilder
from tvmscript.compute import Index, Tensor, reduce, tabulate
from tvmscript.operators.define import Result


def working_dtype(dtype: str) -> str:
    """The dtype to calculate in, which is float32 for 16-bit floats."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def widen(value: ir.PrimExpr) -> ir.PrimExpr:
    return ir.cast(value, working_dtype(value.dtype))


def converted(x: Tensor, dtype: str) -> Tensor:
    """A tensor in another dtype, or itself if it has that one."""
    if x.dtype == dtype:
        return x
    return tabulate(x.shape, lambda *i: ir.cast(x[i], dtype), name="cast")


def stretched(index: Index, shape: Index) -> tuple[ir.Scalar, ...]:
    """The index into an operand of this shape, for an index into its broadcast."""
    own = index[len(index) - len(shape) :]
    return tuple(0 if ir.static(size) == 1 else i for i, size in zip(own, shape, strict=True))


def spliced(values: Index, axis: int, *new: ir.PrimExpr) -> Index:
    """An index or a shape with any number of new entries in the place of one axis."""
    axis %= len(values)
    return (*values[:axis], *new, *values[axis + 1 :])


def step_count(begin: ir.PrimExpr, end: ir.PrimExpr, step: ir.PrimExpr) -> ir.PrimExpr:
    """The length of `range(begin, end, step)`, but not positive if that is empty."""
    distance = end - begin
    if isinstance(step, ir.IntImm) and step.value < 0:
        distance, step = -distance, ir.scalar(-step.value)
    short = ir.select(step < 0, distance + 1, distance - 1, lazy=True)
    return short // step + 1


@contextmanager
def each_index(builder: IRBuilder, shape: Index) -> Iterator[Index]:
    """Loops in a procedure over every index of a shape, of any rank, in row-major order."""
    with builder.grid(*shape or [ir.scalar(1)]) as loops:
        yield loops.vars[: len(shape)]


def contract(
    out: Result,
    over: Iterable[ir.Scalar],
    factors: Callable[[Index, Index], tuple[ir.PrimExpr, ir.PrimExpr]],
    name: str,
) -> Tensor:
    """The sums of products of two `factors(index, k)`, for every `k` within `over`."""
    dtype = working_dtype(out.dtype)

    def term(index: Index, k: Index) -> ir.PrimExpr:
        a, b = factors(index, k)
        return ir.cast(a, dtype) * ir.cast(b, dtype)

    return converted(reduce("sum", out.shape, over, term, name=name), out.dtype)


class Rows:
    """A shape, split into the axes that a reduction runs along and those that pick a row."""

    def __init__(self, shape: Index, axes: Collection[int], *, keepdims: bool = False) -> None:
        self._along = sorted(axis % len(shape) for axis in axes)
        self._kept = [a for a in range(len(shape)) if keepdims or a not in self._along]
        self._extents = [shape[axis] for axis in self._along]
        self.shape = tuple(ir.scalar(1) if a in self._along else shape[a] for a in self._kept)
        """The shape that has one element for each row."""
        self.length = ir.product(self._extents)

    def index(self, row: Index, position: ir.PrimExpr) -> Index:
        """The index in the whole shape of the element at a row-major position in a row."""
        return self._joined(row, ir.unflatten(position, self._extents))

    def _joined(self, row: Index, k: Index) -> Index:
        by_axis = dict(zip(self._kept + self._along, row + k, strict=True))
        return tuple(by_axis[axis] for axis in sorted(by_axis))

    def row_of(self, index: Index) -> Index:
        return tuple(ir.scalar(0) if axis in self._along else index[axis] for axis in self._kept)

    def reduce(self, combiner: str, element: Callable[[Index], ir.PrimExpr], name: str) -> Tensor:
        """Combine each row's elements, which `element` gives by their index in the whole shape."""

        def term(row: Index, k: Index) -> ir.PrimExpr:
            return element(self._joined(row, k))

        return reduce(combiner, self.shape, self._extents, term, name=name)

    def mean(self, element: Callable[[Index], ir.PrimExpr], name: str = "mean") -> Tensor:
        """The mean of each row. It is NaN for no floats, and 0 for no integers."""
        total = self.reduce("sum", element, "total")
        count, floats = self.length, ir.dtypes.is_float(total.dtype)
        length = ir.cast(count, total.dtype) if floats else ir.maximum(count, 1)
        return tabulate(self.shape, lambda *i: ir.cast(total[i] / length, total.dtype), name=name)
