"""A window that slides over an image, as convolutions and pooling have it.

Axes are named by letters, so that one rule serves every layout and rank.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from tvmscript import ir
from tvmscript.compute import Tensor, tabulate
from tvmscript.ir import PrimExpr
from tvmscript.operators.checker import Checker
from tvmscript.relations import show

Value = TypeVar("Value")

_AXIS_NAMES = {"D": "depth", "H": "height", "W": "width"}


def spatial_letters(rank: int) -> str:
    return "DHW"[-rank:]


def by_letter(layout: str, values: Sequence[Value]) -> dict[str, Value]:
    return dict(zip(layout, values, strict=True))


def in_order(layout: str, values: Mapping[str, Value]) -> tuple[Value, ...]:
    return tuple(values[letter] for letter in layout)


class Window(NamedTuple):
    """How a window moves along one axis."""

    letter: str
    size: PrimExpr
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    def tap(self, position: PrimExpr, k: PrimExpr) -> PrimExpr:
        """Where element `k` of the window lies in the padded image."""
        return position * self.stride + k * self.dilation

    def positions(self, cx: Checker, extent: PrimExpr) -> PrimExpr:
        """How many places the window takes along an axis of this extent. It must fit once."""
        reach = (self.size - 1) * self.dilation + 1
        padded = extent + (self.before + self.after)
        overhang = self.stride - 1 if self.ceil_mode else 0
        slack = cx.simplify(padded + overhang - reach)
        cx.require(
            slack >= 0,
            f"a window of {_AXIS_NAMES[self.letter]} {show(cx.simplify(reach))} "
            f"does not fit in the padded image's {show(cx.simplify(padded))}",
        )
        last = cx.simplify(slack // self.stride)
        if not self.ceil_mode:
            return cx.simplify(last + 1)
        # Rounding up drops a last window that would start beyond the image's own elements.
        beyond = cx.simplify(self.after + overhang - reach)
        remainder = cx.simplify(slack % self.stride)
        is_dropped = ir.equal(remainder, 0) if ir.static(beyond) == 0 else remainder <= beyond
        return cx.simplify(ir.select(is_dropped, last, last + 1, lazy=True))

    def covering(self, extent: PrimExpr, positions: PrimExpr) -> "Window":
        """This window, with the further padding that `ceil_mode` may make it reach."""
        if not self.ceil_mode:
            return self
        needed = ir.static(self.tap(positions - 1, self.size - 1) + 1 - self.before - extent)
        return self._replace(
            after=self.after + self.stride - 1 if needed is None else max(needed, 0)
        )


def windows(
    sizes: Sequence[ir.Scalar],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool = False,
) -> list[Window]:
    """The window along each spatial axis."""
    before, after = padding[: len(sizes)], padding[len(sizes) :]
    return [
        Window(letter, ir.scalar(sizes[a]), strides[a], dilation[a], before[a], after[a], ceil_mode)
        for a, letter in enumerate(spatial_letters(len(sizes)))
    ]


def pad(image: Tensor, layout: str, along: Sequence[Window], fill: PrimExpr) -> Tensor:
    """The image with the windows' padding round it, or itself if they have none."""
    padded = [window for window in along if window.before or window.after]
    if not padded:
        return image
    sizes = by_letter(layout, image.shape)

    def element(*index: PrimExpr) -> PrimExpr:
        at = by_letter(layout, index)
        inside = [at[w.letter] >= w.before for w in padded if w.before]
        inside += [at[w.letter] < sizes[w.letter] + w.before for w in padded if w.after]
        source = at | {w.letter: at[w.letter] - w.before for w in padded}
        return ir.select(ir.all_of(inside), image[in_order(layout, source)], fill, lazy=True)

    grown = sizes | {w.letter: sizes[w.letter] + (w.before + w.after) for w in padded}
    return tabulate(in_order(layout, grown), element, name="padded")
