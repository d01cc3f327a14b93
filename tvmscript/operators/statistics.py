"""Operators that reduce some axes of a tensor."""

from collections.abc import Sequence
from typing import NamedTuple

from tvmscript import ir
from tvmscript.compute import Index, Tensor
from tvmscript.ir import PrimExpr, TensorType
from tvmscript.operators.attributes import OptionalAxes
from tvmscript.operators.checker import Checker
from tvmscript.operators.define import Result, operator
from tvmscript.operators.steps import Rows, converted, widen


class ReductionAttrs(NamedTuple):
    axis: OptionalAxes = None
    keepdims: bool = False

    def axes(self, ndim: int) -> Sequence[int]:
        return range(ndim) if self.axis is None else self.axis


def _reduction(name: str, combiner: str | None, what: str) -> None:
    """Register a reduction. The one without a combiner is the mean."""

    @operator(f"relax.{name}", f"{what} along some axes, by default all.", x="A tensor.")
    class Reduction:
        Attrs = ReductionAttrs

        @staticmethod
        def relation(cx: Checker, attrs: ReductionAttrs, x: TensorType) -> TensorType:
            axes = cx.axes(attrs.axes(x.ndim), x.ndim)
            if x.shape is not None:
                return TensorType(Rows(x.shape, axes, keepdims=attrs.keepdims).shape, x.dtype)
            if x.ndim == -1:
                is_scalar = attrs.axis is None and not attrs.keepdims
                return TensorType(() if is_scalar else None, x.dtype)
            ndim = x.ndim if attrs.keepdims else x.ndim - len(axes)
            is_single = len(axes) == x.ndim
            return TensorType((ir.scalar(1),) * ndim if is_single else None, x.dtype, ndim)

        @staticmethod
        def compute(out: Result, attrs: ReductionAttrs, x: Tensor) -> Tensor:
            def element(i: Index) -> PrimExpr:
                return widen(x[i])

            rows = Rows(x.shape, attrs.axes(len(x.shape)), keepdims=attrs.keepdims)
            total = rows.reduce(combiner, element, name) if combiner else rows.mean(element)
            return converted(total, out.dtype)


_reduction("sum", "sum", "The sum")
_reduction("mean", None, "The mean")
_reduction("prod", "product", "The product")
_reduction("max", "max", "The greatest value, or NaN if there is one,")
_reduction("min", "min", "The least value, or NaN if there is one,")
