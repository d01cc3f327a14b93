"""Convolutions in one, two and three dimensions."""

from typing import Annotated, Any, NamedTuple

from tvmscript import ir
from tvmscript.compute import Index, Tensor
from tvmscript.ir import PrimExpr, TensorType
from tvmscript.operators.attributes import OptionalDtype, margins, order_of, per_axis, positive
from tvmscript.operators.checker import Checker
from tvmscript.operators.define import Canonical, Operands, Result, operator
from tvmscript.operators.steps import contract
from tvmscript.operators.windows import by_letter, in_order, pad, spatial_letters, windows
from tvmscript.relations import show


def _convolution(rank: int) -> None:
    space = spatial_letters(rank)

    @operator(
        f"relax.nn.conv{rank}d",
        f"The {rank}-D cross-correlation of images with filters, with zeros as padding.",
        data="The images: N of them, with C channels.",
        weight="The filters: O of them, each over the I channels of its group.",
    )
    class Convolution:
        class Attrs(NamedTuple):
            strides: Annotated[tuple[int, ...], per_axis(rank)] = (1,) * rank
            padding: Annotated[tuple[int, ...], margins(rank)] = (0,) * rank * 2
            dilation: Annotated[tuple[int, ...], per_axis(rank)] = (1,) * rank
            groups: Annotated[int, positive] = 1
            data_layout: Annotated[str, order_of("NC" + space)] = "NC" + space
            kernel_layout: Annotated[str, order_of("OI" + space)] = "OI" + space
            out_layout: Annotated[Any, order_of("NC" + space)] = None
            out_dtype: OptionalDtype = None

        @staticmethod
        def normalize(operands: Operands, attrs: dict[str, Any]) -> Canonical:
            return operands, attrs | {"out_layout": attrs["out_layout"] or attrs["data_layout"]}

        @staticmethod
        def relation(cx: Checker, attrs: Attrs, data: TensorType, weight: TensorType) -> TensorType:
            dtype = attrs.out_dtype or cx.same_dtype(data, weight)
            data_shape = cx.sizes(data, rank + 2, "`data`")
            weight_shape = cx.sizes(weight, rank + 2, "`weight`")
            if data_shape is None or weight_shape is None:
                return TensorType(None, dtype, rank + 2)
            image = by_letter(attrs.data_layout, data_shape)
            kernel = by_letter(attrs.kernel_layout, weight_shape)
            _check_channels(cx, image["C"], kernel, attrs.groups)
            along = windows(in_order(space, kernel), attrs.strides, attrs.dilation, attrs.padding)
            sizes = {w.letter: w.positions(cx, image[w.letter]) for w in along}
            sizes |= {"N": image["N"], "C": kernel["O"]}
            return TensorType(in_order(attrs.out_layout, sizes), dtype)

        @staticmethod
        def compute(out: Result, attrs: Attrs, data: Tensor, weight: Tensor) -> Tensor:
            kernel = by_letter(attrs.kernel_layout, weight.shape)
            along = windows(in_order(space, kernel), attrs.strides, attrs.dilation, attrs.padding)
            image = pad(data, attrs.data_layout, along, ir.const(0, data.dtype))
            is_depthwise = attrs.groups > 1 and ir.static(kernel["I"]) == 1
            summed = "".join(
                a for a in attrs.kernel_layout if a not in ("OI" if is_depthwise else "O")
            )

            def factors(index: Index, k: Index) -> tuple[PrimExpr, PrimExpr]:
                at = by_letter(attrs.out_layout, index)
                tap = {"O": at["C"], "I": ir.scalar(0)} | by_letter(summed, k)
                source = {w.letter: w.tap(at[w.letter], tap[w.letter]) for w in along}
                channel = _first_channel(at["C"], kernel, attrs.groups) + tap["I"]
                source |= {"N": at["N"], "C": channel}
                return (
                    image[in_order(attrs.data_layout, source)],
                    weight[in_order(attrs.kernel_layout, tap)],
                )

            return contract(out, in_order(summed, kernel), factors, "conv")


def _check_channels(
    cx: Checker, channels: PrimExpr, kernel: dict[str, PrimExpr], groups: int
) -> None:
    each = "" if groups == 1 else f" (for {groups} groups)"
    cx.equal(channels, kernel["I"] * groups, f"the input channels of the data and the weight{each}")
    cx.require(
        ir.equal(kernel["O"] % groups, 0),
        f"{show(kernel['O'])} filters cannot be split into {groups} groups",
    )


def _first_channel(filter_index: PrimExpr, kernel: dict[str, PrimExpr], groups: int) -> PrimExpr:
    """The first of the input channels that a filter's group covers."""
    if groups == 1:
        return ir.scalar(0)
    return filter_index // ir.maximum(kernel["O"] // groups, 1) * kernel["I"]


for _rank in (1, 2, 3):
    _convolution(_rank)
