"""Pooling in one, two and three dimensions."""

from typing import Annotated, Any, NamedTuple

from tvmscript.compute import Index, Tensor, reduce
from tvmscript.compute.nest import Combiner
from tvmscript.ir import PrimExpr, TensorType
from tvmscript.operators.attributes import margins, order_of, per_axis
from tvmscript.operators.checker import Checker
from tvmscript.operators.define import Canonical, Operands, Result, operator
from tvmscript.operators.windows import Window, by_letter, in_order, pad, spatial_letters, windows


def _max_pool(rank: int) -> None:
    space = spatial_letters(rank)

    @operator(
        f"relax.nn.max_pool{rank}d",
        f"The greatest value, or NaN if there is one, in each {rank}-D window of each channel.",
        data="The images: N of them, with C channels.",
    )
    class MaxPool:
        class Attrs(NamedTuple):
            pool_size: Annotated[tuple[int, ...], per_axis(rank)] = (1,) * rank
            strides: Annotated[tuple[int, ...], per_axis(rank)] = (1,) * rank
            padding: Annotated[tuple[int, ...], margins(rank)] = (0,) * rank * 2
            dilation: Annotated[tuple[int, ...], per_axis(rank)] = (1,) * rank
            ceil_mode: bool = False
            count_include_pad: bool = False
            layout: Annotated[str, order_of("NC" + space)] = "NC" + space
            out_layout: Annotated[Any, order_of("NC" + space)] = None

            def windows(self) -> list[Window]:
                return windows(
                    self.pool_size, self.strides, self.dilation, self.padding, self.ceil_mode
                )

        @staticmethod
        def normalize(operands: Operands, attrs: dict[str, Any]) -> Canonical:
            return operands, attrs | {"out_layout": attrs["out_layout"] or attrs["layout"]}

        @staticmethod
        def relation(cx: Checker, attrs: Attrs, data: TensorType) -> TensorType:
            if (shape := cx.sizes(data, rank + 2, "`data`")) is None:
                return TensorType(None, data.dtype, rank + 2)
            sizes = by_letter(attrs.layout, shape)
            sizes |= {w.letter: w.positions(cx, sizes[w.letter]) for w in attrs.windows()}
            return TensorType(in_order(attrs.out_layout, sizes), data.dtype)

        @staticmethod
        def compute(out: Result, attrs: Attrs, data: Tensor) -> Tensor:
            old, new = by_letter(attrs.layout, data.shape), by_letter(attrs.out_layout, out.shape)
            along = [w.covering(old[w.letter], new[w.letter]) for w in attrs.windows()]
            image = pad(data, attrs.layout, along, Combiner.MAX.identity(data.dtype))

            def term(index: Index, k: Index) -> PrimExpr:
                at, tap = by_letter(attrs.out_layout, index), by_letter(space, k)
                at |= {w.letter: w.tap(at[w.letter], tap[w.letter]) for w in along}
                return image[in_order(attrs.layout, at)]

            return reduce("max", out.shape, attrs.pool_size, term, name="max_pool")


for _rank in (1, 2, 3):
    _max_pool(_rank)
