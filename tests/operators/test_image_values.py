"""The operators that sample images, compiled from scripts, against NumPy."""

import itertools
from math import ceil, floor, inf, nan

import numpy as np
import pytest

from operators.calling import compare, drawing, given, run

t = drawing()
CASES = []


def case(call, reference, *params):
    CASES.append(pytest.param(call, reference, params, id=call))


def linear(distance):
    return np.maximum(1 - abs(distance), 0)


def cubic(distance, a=-0.75):
    d = abs(distance)
    near, far = np.polyval([a + 2, -a - 3, 0, 1], d), a * np.polyval([1, -5, 8, -4], d)
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def half_pixel(old, new):
    return (np.arange(new) + 0.5) * old / new - 0.5


def aligned(old, new):
    return np.linspace(0, old - 1, new)


def asymmetric(old, new):
    return np.arange(new) * old / new


def resized(x, sizes, place=half_pixel, kernel=linear, exclude=False):
    """`sizes` has the new size of each axis that changes."""
    for axis, new in sizes.items():
        old = x.shape[axis]
        pixels = np.arange(old) if exclude else np.arange(-3, old + 3)
        weights = kernel(place(old, new)[:, None] - pixels)
        weights /= weights.sum(1, keepdims=True)
        x = np.moveaxis(
            np.tensordot(weights, x.take(pixels, axis, mode="clip"), (1, axis)), 0, axis
        )
    return x


def nearest(x, sizes, place, rounding):
    for axis, new in sizes.items():
        x = x.take(rounding(place(x.shape[axis], new)).astype(int), axis, mode="clip")
    return x


case("image.resize2d(x, (3, 11))", lambda x: resized(x, {2: 3, 3: 11}), t(2, 2, "n", 5))
case(
    "image.resize2d(x, [1], layout='NHWC', coordinate_transformation_mode='align_corners')",
    lambda x: x[:, :1, :1],
    t(1, 3, 4, 2, dtype="float16"),
)
case(
    "image.resize2d(x, (1, 9), coordinate_transformation_mode='pytorch_half_pixel')",
    lambda x: resized(x[:, :, :1], {3: 9}),
    t(1, 1, 4, 4, dtype="float64"),
)
case(
    "image.resize2d(x, 9, layout='NCHW4c', method='cubic', cubic_alpha=-0.5, cubic_exclude=1)",
    lambda x: resized(x, {2: 9, 3: 9}, kernel=lambda d: cubic(d, -0.5), exclude=True),
    t(1, 2, 4, 5, 4),
)
case(
    "image.resize2d(x, 8, out_dtype='float32')",
    lambda x: resized(x, {2: 8, 3: 8}),
    t(1, 1, 3, 5, dtype="uint8", low=0, high=255),
)
case(
    "image.resize2d(x, (1, 4), [0, -0.5, 1, 1], extrapolation_value=9,"
    " coordinate_transformation_mode='tf_crop_and_resize')",
    lambda x: [[[[9, 2, 3, 4]]]],
    given([[[[0, 2], [4, 6]]]]),
)
case("image.resize2d(x, (0, 2))", lambda x: np.zeros((1, 1, 0, 2)), t(1, 1, "empty", 3))
case(
    "image.resize3d(x, (3, 2, 7), method='cubic', coordinate_transformation_mode='align_corners')",
    lambda x: resized(x, {2: 3, 3: 2, 4: 7}, aligned, cubic),
    t(1, 2, 2, "n", 4),
)
case(
    "image.resize3d(x, 5, method='nearest_neighbor',"
    " coordinate_transformation_mode='tf_half_pixel_for_nn')",
    lambda x: nearest(x, {2: 5, 3: 5, 4: 5}, lambda *sizes: half_pixel(*sizes) + 0.5, np.floor),
    t(1, 1, 2, 3, "n", dtype="int64", high=2**60),
)
for name, rounding in {
    "round": np.round,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "ceil": np.ceil,
}.items():
    case(
        f"image.resize2d(x, (8, 9), method='nearest_neighbor', rounding_method={name!r},"
        " coordinate_transformation_mode='asymmetric')",
        lambda x, rounding=rounding: nearest(x, {2: 8, 3: 9}, asymmetric, rounding),
        t(1, 1, 4, 3),
    )


def sampled(x, grid, method, padding, is_aligned):
    """Samples of the images after padding them so widely that every point is inside."""
    reflection, margin = "reflect" if is_aligned else "symmetric", 20
    mode = {"zeros": "constant", "border": "edge", "reflection": reflection}[padding]
    wide = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * (x.ndim - 2), mode)
    result = np.zeros(x.shape[:2] + grid.shape[2:])
    for n, *point in np.ndindex(len(x), *grid.shape[2:]):
        value = wide[n]
        for coordinate, size in zip(grid[n, :, *point], x.shape[:1:-1], strict=True):
            at = (coordinate + 1) / 2 * (size - is_aligned) - (0 if is_aligned else 0.5)
            distance = at + margin - np.arange(size + 2 * margin)
            kernel = {"nearest": lambda d: abs(d) < 0.5, "bilinear": linear, "bicubic": cubic}
            value = value @ kernel[method](distance)
        result[n, :, *point] = value
    return result


MODES = itertools.product(("nearest", "bilinear", "bicubic"), ("zeros", "border", "reflection"))
for (method, padding), is_aligned in zip(MODES, itertools.cycle([False, True])):
    case(
        f"image.grid_sample(x, y, {method!r}, 'NCHW', {padding!r}, {is_aligned})",
        lambda x, y, modes=(method, padding, is_aligned): sampled(x, y, *modes),
        t(2, 2, 4, "m"),
        t(2, 2, "n", 5, low=-2.2, high=2.2) if padding == "zeros" else t(2, 2, "n", 5, low=-5),
    )
case(
    "image.grid_sample(x, y, layout='NCDHW')",
    lambda x, y: sampled(x, y, "bilinear", "zeros", False),
    t(1, 2, 3, 4, 5),
    t(1, 3, 2, 3, 4, low=-1.2, high=1.2),
)
case(
    "image.grid_sample(x, y, layout='NHWC')",
    lambda x, y: np.moveaxis(sampled(np.moveaxis(x, 3, 1), y, "bilinear", "zeros", False), 1, 3),
    t(1, 3, 4, 2, dtype="float16"),
    t(1, 2, 3, 5, low=-1.2, high=1.2),
)
WILD = given(np.tile([nan, inf, -inf, 3e38, -3e38, 1e10, -1e19], (1, 2, 1, 1)))
for method in ("nearest", "bicubic"):
    case(
        f"image.grid_sample(x, y, {method!r})",
        lambda x, y: np.zeros((1, 1, 1, 7)),
        t(1, 1, 3, 3),
        WILD,
    )
case(
    "image.grid_sample(x, y, padding_mode='reflection')",
    lambda x, y: np.ones((1, 1, 1, 7)),
    given(np.ones((1, 1, 3, 3))),
    WILD,
)


def affine(maps, *axes):
    points = np.meshgrid(*axes, indexing="ij")
    return np.tensordot(maps, [*points[::-1], np.ones_like(points[0])], 1)


case("image.affine_grid(x, 4)", lambda x: affine(x, *[np.linspace(-1, 1, 4)] * 2), t("n", 2, 3))
case(
    "image.affine_grid(x, (1, 2, 4), False)",
    lambda x: affine(x, [0], [-0.5, 0.5], [-0.75, -0.25, 0.25, 0.75]),
    t(2, 3, 4),
)


def roi_align(x, rois, bins, scale, ratio=0, is_aligned=False, pool=np.mean):
    def weights(start, end, count, size):
        width = (end - start if is_aligned else max(end - start, 1)) / count
        samples = ratio or ceil(width)
        at = start + (np.arange(count * samples).reshape(count, -1, 1) + 0.5) * width / samples
        return linear(at.clip(0, size - 1) - np.arange(size)) * ((at >= -1) & (at <= size))

    result = []
    for image, x1, y1, x2, y2 in rois * [1, *[scale] * 4]:
        down, across = weights(y1, y2, bins[0], x.shape[2]), weights(x1, x2, bins[1], x.shape[3])
        result.append(pool(np.einsum("chw,iph,jqw->cijpq", x[int(image)], down, across), (3, 4)))
    return np.array(result)


def roi_pool(x, rois, bins):
    def cut(start, end, place):
        first, width = floor(start + 0.5), max(floor(end + 0.5) - floor(start + 0.5) + 1, 1) / bins
        return slice(
            max(first + floor(place * width), 0), max(first + ceil(place * width + width), 0)
        )

    result = np.zeros((len(rois), x.shape[1], bins, bins))
    for r, i, j in np.ndindex(len(rois), bins, bins):
        image, x1, y1, x2, y2 = rois[r]
        if (part := x[int(image), :, cut(y1, y2, i), cut(x1, x2, j)]).size:
            result[r, :, i, j] = part.max((1, 2))
    return result


ROIS = given([[1, 0.3, 1.1, 5.2, 6.4], [0, -3, 2, 2.6, 2.3], [1, -80.3, -70.1, 90.2, 20.7]])
case("vision.roi_align(x, y, 2, 1)", lambda *a: roi_align(*a, (2, 2), 1), t(2, 3, "n", 6), ROIS)
case(
    "vision.roi_align(x, y, (1, 3), 0.5, mode='max')",
    lambda *a: roi_align(*a, (1, 3), 0.5, pool=np.max),
    t(2, 3, 4, 5, high=0.5),
    ROIS,
)
case(
    "vision.roi_align(x, y, (3, 2), 0.5, 2, True, 'NHWC')",
    lambda x, y: np.moveaxis(roi_align(np.moveaxis(x, 3, 1), y, (3, 2), 0.5, 2, True), 1, 3),
    t(2, 5, 6, 3, dtype="float16"),
    ROIS,
)
case("vision.roi_pool(x, y, 2, 1)", lambda *a: roi_pool(*a, 2), t(2, 3, "n", 6), ROIS)
case("vision.roi_pool(x, y, 4, 1)", lambda *a: roi_pool(*a, 4), t(2, 1, 5, 6, dtype="int8"), ROIS)
case("vision.roi_pool(x, y, 1, 1)", lambda *a: np.zeros((0, 1, 1, 1)), t(1, 1, 2, 2), t("empty", 5))


@pytest.mark.parametrize(("call", "reference", "params"), CASES)
def test_agrees_with_numpy(call, reference, params):
    compare(call, reference, params)


@pytest.mark.parametrize("op", ["roi_align", "roi_pool"])
def test_any_region_gives_only_what_is_in_the_image(op):
    corners = itertools.product([nan, inf, -inf, 1e12, -3e38, 1], repeat=4)
    rois = given([[0, *each] for each in corners])
    result = run(f"vision.{op}(x, y, 2, 1)", [given(np.ones((1, 1, 3, 3))), rois])
    assert ((result >= 0) & (result <= 1.0001)).all()


@pytest.mark.parametrize("image", [2, -1, nan])
def test_a_region_must_name_an_image(image):
    with pytest.raises(IndexError, match="index of an image"):
        run("vision.roi_align(x, y, 1, 1)", [t(2, 1, 2, 2), given([[image, 0, 0, 1, 1]])])


@pytest.mark.parametrize(
    ("call", "params", "complaint"),
    [
        ("image.resize2d(x, 2)", [t(1, 1, "empty", 2)], "without pixels"),
        ("image.grid_sample(x, y)", [t("n", 1, 2, 2), t("m", 2, 1, 1)], "images and of grids"),
        ("image.grid_sample(x, y)", [t(1, 1, 2, 2), t(1, "n", 1, 1)], "coordinates of a point"),
    ],
)
def test_sizes_that_were_not_proved_are_checked_when_it_runs(call, params, complaint):
    with pytest.raises(ValueError, match=complaint):
        run(call, params)
