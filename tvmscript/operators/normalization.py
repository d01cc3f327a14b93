"""Operators that scale each row of a tensor by a statistic of that row."""

from collections.abc import Callable
from typing import NamedTuple

from tvmscript import ir
from tvmscript.compute import Index, Tensor, tabulate
from tvmscript.ir import PrimExpr, TensorType
from tvmscript.operators.attributes import Axes
from tvmscript.operators.checker import Checker
from tvmscript.operators.define import Result, operator
from tvmscript.operators.steps import Rows, widen

Element = Callable[[Index], PrimExpr]


@operator("relax.nn.softmax", "exp(x), scaled to sum to 1 along an axis.", data="A tensor.")
class Softmax:
    class Attrs(NamedTuple):
        axis: int = -1

    @staticmethod
    def relation(cx: Checker, attrs: Attrs, data: TensorType) -> TensorType:
        cx.floats(data.dtype)
        cx.axes([attrs.axis], data.ndim)
        return data

    @staticmethod
    def compute(out: Result, attrs: Attrs, data: Tensor) -> Tensor:
        rows = Rows(data.shape, [attrs.axis])
        shifted = _below_peak(rows, data)
        powers = tabulate(data.shape, lambda *i: ir.intrinsic("exp", shifted(i)), name="exp")
        total = rows.reduce("sum", lambda i: powers[i], "total")
        scale = tabulate(rows.shape, lambda *row: 1 / total[row], name="scale")
        return _result(out, lambda i: powers[i] * scale[rows.row_of(i)], "softmax")


@operator("relax.nn.log_softmax", "The logarithm of the softmax along an axis.", data="A tensor.")
class LogSoftmax(Softmax):
    @staticmethod
    def compute(out: Result, attrs: Softmax.Attrs, data: Tensor) -> Tensor:
        rows = Rows(data.shape, [attrs.axis])
        shifted = _below_peak(rows, data)
        total = rows.reduce("sum", lambda i: ir.intrinsic("exp", shifted(i)), "total")
        log = tabulate(rows.shape, lambda *row: ir.intrinsic("log", total[row]), name="log")
        return _result(out, lambda i: shifted(i) - log[rows.row_of(i)], "log_softmax")


@operator(
    "relax.nn.layer_norm",
    "(x - mean) / sqrt(variance + epsilon) * gamma + beta, with statistics along some axes.",
    data="A tensor.",
    gamma="The scale, with the sizes of those axes. It is used if `scale` is set.",
    beta="The offset, with the sizes of those axes. It is used if `center` is set.",
)
class LayerNorm:
    class Attrs(NamedTuple):
        axes: Axes
        epsilon: float = 1e-5
        center: bool = True
        scale: bool = True

    @staticmethod
    def relation(
        cx: Checker, attrs: Attrs, data: TensorType, gamma: TensorType, beta: TensorType
    ) -> TensorType:
        return _norm_type(cx, data, attrs.axes, gamma=gamma, beta=beta)

    @staticmethod
    def compute(out: Result, attrs: Attrs, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        rows = Rows(data.shape, attrs.axes)
        mean = rows.mean(lambda i: widen(data[i]))
        normal = _unit_rms(rows, lambda i: widen(data[i]) - mean[rows.row_of(i)], attrs.epsilon)

        def element(i: Index) -> PrimExpr:
            along = tuple(i[axis] for axis in attrs.axes)
            scaled = normal(i) * widen(gamma[along]) if attrs.scale else normal(i)
            return scaled + widen(beta[along]) if attrs.center else scaled

        return _result(out, element, "layer_norm")


@operator(
    "relax.nn.rms_norm",
    "x / sqrt(mean(x * x) + epsilon) * weight, with the mean along some axes.",
    data="A tensor.",
    weight="The scale, with the sizes of those axes.",
)
class RmsNorm:
    class Attrs(NamedTuple):
        axes: Axes = (-1,)
        epsilon: float = 1e-5

    @staticmethod
    def relation(cx: Checker, attrs: Attrs, data: TensorType, weight: TensorType) -> TensorType:
        return _norm_type(cx, data, attrs.axes, weight=weight)

    @staticmethod
    def compute(out: Result, attrs: Attrs, data: Tensor, weight: Tensor) -> Tensor:
        normal = _unit_rms(Rows(data.shape, attrs.axes), lambda i: widen(data[i]), attrs.epsilon)

        def element(i: Index) -> PrimExpr:
            return normal(i) * widen(weight[tuple(i[axis] for axis in attrs.axes)])

        return _result(out, element, "rms_norm")


def _norm_type(cx: Checker, data: TensorType, axes: Axes, **weights: TensorType) -> TensorType:
    cx.floats(data.dtype)
    cx.same_dtype(data, *weights.values())
    axes = cx.axes(axes, data.ndim)
    for name, weight in weights.items():
        sizes = cx.sizes(weight, len(axes), f"`{name}`")
        if data.shape is not None and sizes is not None:
            for axis, size in zip(axes, sizes, strict=True):
                cx.equal(data.shape[axis], size, f"the sizes of axis {axis} and of `{name}`")
    return data


def _result(out: Result, element: Element, name: str) -> Tensor:
    return tabulate(out.shape, lambda *i: ir.cast(element(i), out.dtype), name=name)


def _below_peak(rows: Rows, data: Tensor) -> Element:
    """Each element less its row's greatest, so that no exp overflows. A NaN spreads by the sum."""
    peak = rows.reduce("fast_max", lambda i: widen(data[i]), "peak")
    return lambda i: widen(data[i]) - peak[rows.row_of(i)]


def _unit_rms(rows: Rows, element: Element, epsilon: float) -> Element:
    """Each element divided by its row's root mean square."""
    square = rows.mean(lambda i: (value := element(i)) * value, "mean_square")
    scale = tabulate(
        rows.shape, lambda *row: ir.intrinsic("rsqrt", square[row] + epsilon), name="scale"
    )
    return lambda i: element(i) * scale[rows.row_of(i)]
