"""The neural-network operators, compiled from scripts, against NumPy."""

import itertools
import math

import numpy as np
import pytest

from operators.calling import compare, compiled, drawing, given, table

NAN, INF = math.nan, math.inf
CASES, case = table()
t = drawing(reach=2)

# Activations

case("nn.leakyrelu(x, 0.2)", lambda x: [NAN, -INF, -0.4, 3], given([NAN, -INF, -2, 3]))
case("nn.leakyrelu(x)", lambda x: np.where(x > 0, x, x / 100), t("n", dtype="bfloat16"))
case("nn.prelu(x, y, -1)", lambda x, y: np.where(x > 0, x, x * y), t(2, "n"), t("n"))
case("nn.prelu(x, y)", lambda x, y: np.where(x > 0, x, x * y), t(2, 3, 4), t(1))
case("nn.softplus(x, 2, 3)", lambda x: np.where(x > 1.5, x, np.logaddexp(0, 2 * x) / 2), t(40))
case("nn.softplus(x, 1, 1e9)", lambda x: [0, 500, NAN, INF], given([-500, 500, NAN, INF]))
case("nn.dropout(x)", lambda x: (x, np.ones_like(x)), t("n", 2, dtype="int8"))
case("nn.relu6(x)", lambda x: np.clip(x, 0, 6), t("n", low=-4, high=12))
for mark in ("no_grad", "start_checkpoint", "end_checkpoint"):
    case(f"grad.{mark}(x)", lambda x: x, t("n"))

# Padding

for mode, theirs in [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]:
    case(
        f"nn.pad(x, [2, 0, 6, 3], {mode!r})",
        lambda x, mode=theirs: np.pad(x, [(2, 0), (6, 3)], mode),
        t(3, "n"),
    )
case('nn.pad(x, [20, 17], "circular")', lambda x: np.pad(x, (20, 17), "wrap"), t("n"))
case('nn.pad(x, [2, -3], "reflect")', lambda x: np.pad(x, (2, 0), "reflect")[:-3], t("n"))
case("nn.pad(x, [-2, 1], pad_value=9)", lambda x: [*x[2:], 9], t("n"))
case("nn.pad(x, [1, 1], pad_value=2)", lambda x: [2, 2], t("empty"))
case("nn.pad(x, [1, 0], pad_value=-1e99)", lambda x: [-128, *x], t(2, dtype="int8"))
case(
    "nn.pixel_shuffle(x, 2)",
    lambda x: x.reshape(3, 2, 2, 2, 7, 5).transpose(0, 1, 4, 2, 5, 3).reshape(3, 2, 14, 10),
    t(3, 8, "n", 5),
)

# Products

case("outer(x, y)", np.outer, t("n", dtype="int8", low=-9, high=9), t(3, dtype="int8"))
case("linear(x, y, z)", lambda x, y, z: x @ y.T + z, t(2, "n", 5), t(3, 5), t(3))
case(
    'linear(x, y, out_dtype="int32")',
    lambda x, y: x.astype(int) @ y,
    t(3, 5, dtype="int8", high=99),
    t(5, dtype="int8", high=99),
    dtype="int32",
)
for subscripts, *shapes in [
    ("ii", ("n", "n")),
    ("ii->i", (3, 3)),
    ("ba", (2, "n")),
    ("ij, ij -> i", (1, 4), ("n", 4)),
    ("ij,jk", (2, 1), ("n", 3)),
    ("...ij,...jk", (2, 1, 3, "n"), (5, "n", 2)),
    ("i...,...->...i", (3, 2), ()),
    ("ij,jk,kl,m->lim", (2, "n"), ("n", 3), (3, 4), (2,)),
    ("ij,jk->ik", (2, "empty"), ("empty", 3)),
]:
    case(
        f"einsum(({', '.join('xyzu'[: len(shapes)])},), {subscripts!r})",
        lambda *operands, subscripts=subscripts: np.einsum(subscripts, *operands),
        *(t(*shape) for shape in shapes),
    )
case('einsum((x, x), "i,i")', lambda x: x @ x, t(5000, dtype="float16"))

# Normalisation


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


case(
    "nn.instance_norm(x, y, z, -1, [1, 2])",
    lambda x, y, z: standardized(x, (1, 2)) * y + z,
    *(t(*shape, dtype="float16") for shape in [(2, "n", 3, 4), (4,), (4,)]),
)
case(
    "nn.group_norm(x, y, y, 2, -1, [1], center=False)",
    lambda x, y: standardized(x.reshape(3, 5, 2, 3), (1, 3)).reshape(x.shape) * y,
    t(3, 5, "m"),
    t("m"),
)
case(
    "nn.group_norm(x, y, y, 3, 0, [2], scale=False)",
    lambda x, y: standardized(x.reshape(3, 2, 2, 7), (1, 3)).reshape(x.shape) + y[:, None, None],
    t(6, 2, "n"),
    t(6),
)
case(
    "nn.batch_norm(x, y, z, u, v, -1, momentum=0.25)",
    lambda x, y, z, u, v: (
        standardized(x, 0) * y + z,
        0.75 * u + 0.25 * x.mean(0),
        0.75 * v + 0.25 * x.var(0),
    ),
    *(t(*shape, dtype="float16") for shape in [("n", 3), *[(3,)] * 4]),
)
case(
    "nn.batch_norm(x, y, y, y, z, 1, 0.5, False, False, training=False)",
    lambda x, y, z: ((x - y) / np.sqrt(z + 0.5), y, z),
    *(t(2, "n"), t("n"), t("n", low=0)),
)

# Windows


def places(shape, window, strides, padding, dilation):
    """For each position and each element of its window, where that lies in an image."""
    for at, tap in itertools.product(np.ndindex(*shape), np.ndindex(*window)):
        place = np.multiply(at, strides) + np.multiply(tap, dilation) - padding[: len(window)]
        yield at, tap, tuple(place)


def inside(place, shape):
    return all(0 <= i < size for i, size in zip(place, shape, strict=True))


def conv_transpose(x, w, size, strides, padding, dilation, groups=1):
    result = np.zeros((len(x), groups, w.shape[1], *size))
    for at, tap, place in places(x.shape[2:], w.shape[2:], strides, padding, dilation):
        if inside(place, size):
            filters = w[..., *tap].reshape(groups, -1, w.shape[1])
            result[..., *place] += np.einsum(
                "ngi,gio->ngo", x[..., *at].reshape(len(x), groups, -1), filters
            )
    return result.reshape(len(x), -1, *size)


def pool_weights(shape, size, window, strides, padding, dilation, counts_padding):
    """The average pool as a linear map, from places in the image to positions."""
    weights, counts = np.zeros((*size, *shape)), np.zeros(size)
    padded = np.add(shape, padding[len(shape) :])
    for at, _, place in places(size, window, strides, padding, dilation):
        counts[at] += all(place < padded) if counts_padding else inside(place, shape)
        if inside(place, shape):
            weights[*at, *place] = 1
    return weights / np.maximum(counts, 1)[..., *[None] * len(shape)]


def avg_pool(x, size, *options):
    axes = list(range(-len(size), 0))
    return np.tensordot(x, pool_weights(x.shape[2:], size, *options), (axes, axes))


def adaptive(x, *counts):
    for axis, count in enumerate(counts, 2):
        size = x.shape[axis]
        bins = [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        x = np.stack([x.take(each, axis).mean(axis) for each in bins], axis)
    return x


def max_pool_backward(grad, x, *options):
    result, members = np.zeros_like(x), {}
    for at, _, place in places(grad.shape[2:], *options):
        if inside(place, x.shape[2:]):
            members.setdefault(at, []).append(place)
    for plane, (at, own) in itertools.product(np.ndindex(*x.shape[:2]), members.items()):
        result[*plane, *own[np.argmax([x[*plane, *place] for place in own])]] += grad[*plane, *at]
    return result


def split(x, axis, factor):
    """A tensor with one axis split, and the small part last."""
    return np.moveaxis(x.reshape(*x.shape[:axis], -1, factor, *x.shape[axis + 1 :]), axis + 1, -1)


def joined(x, axis):
    x = np.moveaxis(x, -1, axis + 1)
    return x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])


def conv(x, w, padding):
    x = np.pad(x, [(0, 0), (0, 0), *padding])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    return np.einsum("nchwij,ocij->nohw", windows, w)


case(
    "nn.conv1d_transpose(x, y, 3, [2, 1], 2, 2, 2)",
    lambda x, y: conv_transpose(x, y, [22], [3], [2], [2], 2),
    t(2, "c", "n"),
    t("c", 3, 3),
)
case(
    'nn.conv2d_transpose(x, y, [2, 1], 1, data_layout="NHWC", kernel_layout="HWOI", '
    'out_layout="NCHW", out_dtype="int32")',
    lambda x, y: conv_transpose(
        np.moveaxis(x, -1, 1).astype(int), y.transpose(3, 2, 0, 1), [7, 6], [2, 1], [1, 1], 1
    ),
    t(1, 4, "n", 3, dtype="int8", high=99),
    t(3, 2, 5, 3, dtype="int8", high=99),
    dtype="int32",
)
case(
    "nn.conv3d_transpose(x, y, 2)",
    lambda x, y: conv_transpose(x, y, [4, 5, 6], 2, [0] * 3, 1),
    t(1, 2, 2, 3, 2, dtype="float16"),
    t(2, 2, 2, 1, 4, dtype="float16"),
)
case(
    'nn.conv1d_transpose(x, y, 2, data_layout="NCW2c", kernel_layout="IOW2o")',
    lambda x, y: split(conv_transpose(joined(x, 1), joined(y, 1), [15], 2, [0], 1), 1, 2),
    t(1, 2, "n", 2),
    t(4, 3, 3, 2),
)
case(
    'nn.conv2d(x, y, padding=1, data_layout="NCHW4c", kernel_layout="OIHW4i4o")',
    lambda x, y: split(conv(joined(x, 1), joined(joined(y, 0), 1), [(1, 1)] * 2), 1, 4),
    t(1, 2, "n", 5, 4),
    t(3, 2, 3, 3, 4, 4),
)
case(
    'nn.conv2d(x, y, padding=[0, 1, 0, 0], data_layout="NCHW4w", out_layout="NCHW")',
    lambda x, y: conv(joined(x, 3), y, [(0, 0), (1, 0)]),
    t(1, 2, 4, 2, 4),
    t(3, 2, 2, 3),
)
case(
    'nn.max_pool1d(x, 2, 2, layout="NCW2c", out_layout="NWC")',
    lambda x: joined(x, 1).reshape(1, 6, 3, 2).max(-1).transpose(0, 2, 1),
    t(1, 3, "m", 2),
)
for counts_padding, size in itertools.product([False, True], [7, "n"]):
    case(
        f"nn.avg_pool1d(x, 3, 3, [2, 1], 2, True, {counts_padding})",
        lambda x, pad=counts_padding: avg_pool(x, [3], [3], 3, [2, 1], 2, pad),
        t(1, 2, size),
    )
case("nn.avg_pool1d(x, 1, 1, 1, count_include_pad=False)", lambda x: [[[0, 5, 0]]], given([[[5]]]))
case("nn.avg_pool1d(x, 2, 2)", lambda x: [[[127, -3]]], given([[[127, 127, -3, -4]]], "int8"))
case(
    "nn.avg_pool2d(x, 3, 2, 1)",
    lambda x: avg_pool(x, [4, 3], [3, 3], 2, [1] * 4, 1, False),
    t(1, 2, "n", 5, dtype="float16"),
)
case(
    "nn.avg_pool3d(x, 2, 2, 1)",
    lambda x: avg_pool(x, [2, 3, 2], [2] * 3, 2, [1] * 6, 1, True),
    t(1, 2, 3, 4, 2),
)
case("nn.adaptive_avg_pool1d(x, 11)", lambda x: adaptive(x, 11), t(1, 2, "n"))
case("nn.adaptive_avg_pool1d(x)", lambda x: x, t(1, 2, "n"))
case("nn.adaptive_avg_pool1d(x, 2)", lambda x: [[[NAN, NAN]]], t(1, 1, "empty"))
case("nn.adaptive_avg_pool2d(x, [1, 4])", lambda x: adaptive(x, 1, 4), t(1, 2, "n", 8))
case(
    'nn.adaptive_avg_pool3d(x, [2, 3, 4], "NCDHW2c")',
    lambda x: split(adaptive(joined(x, 1), 2, 3, 4), 1, 2),
    t(1, 2, 5, 3, "m", 2),
)
case(
    "grad.avg_pool2d_backward(x, y, (3, 2), (2, 2), (1, 0), (1, 2), True)",
    lambda x, y: np.tensordot(
        x, pool_weights((7, 6), (4, 3), (3, 2), 2, [1, 0] * 2, (1, 2), False)
    ),
    t(1, 2, 4, 3),
    t(1, 2, "n", 6),
)
case(
    "grad.max_pool2d_backward(x, y, (3, 2), (2, 1), (1, 0), (1, 2))",
    lambda x, y: max_pool_backward(x, y, (3, 2), (2, 1), (1, 0), (1, 2)),
    t(1, 2, 4, 4),
    t(1, 2, "n", 6),
)
case(
    "grad.max_pool2d_backward(x, y, (1, 2), padding=(0, 1))",
    lambda x, y: [[[[3, 4, 8]]]],
    given([[[[1, 2, 4, 8]]]]),
    given([[[[-INF, -INF, -INF]]]]),
)

# Attention


def attention(q, k, v, bias=0, scale=None, offset=None, window=INF):
    k, v = (np.repeat(x, q.shape[2] // x.shape[2], 2) for x in (k, v))
    scores = np.einsum("bihf,bjhf->bhij", q, k) * (scale or q.shape[3] ** -0.5) + bias
    if offset is not None:
        back = np.arange(q.shape[1])[:, None] + offset - np.arange(k.shape[1])
        scores = np.where((back >= 0) & (back < window), scores, -INF)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return np.nan_to_num(np.einsum("bhij,bjhf->bihf", powers / powers.sum(-1, keepdims=True), v))


def by_sequence(q, k, v, query_starts, key_starts, **options):
    result = np.zeros((*q.shape[:3], v.shape[3]))
    spans = (itertools.starmap(slice, itertools.pairwise(s)) for s in (query_starts, key_starts))
    for rows, keys in zip(*spans, strict=True):
        if extra := keys.stop - keys.start:
            offset = abs(extra - (rows.stop - rows.start)) if options else None
            result[:, rows] = attention(
                q[:, rows], k[:, keys], v[:, keys], offset=offset, **options
            )
    return result


case("nn.attention(x, y, z)", attention, t(2, "n", 4, "c"), t(2, "m", 2, "c"), t(2, "m", 1, 3))
case("nn.attention(x, y, y)", lambda x, y: 0 * x, t(1, 2, 1, 3), t(1, "empty", 1, 3))
case(
    'nn.attention(x, y, y, scale=0.3, causal_mask="BottomRight", window_size=2)',
    lambda x, y: attention(x, y, y, scale=0.3, offset=4, window=2),
    t(1, 3, 2, 8, dtype="float16"),
    t(1, "n", 2, 8, dtype="float16"),
)
case(
    'nn.attention(x, y, y, causal_mask="TopLeft", window_size=2)',
    lambda x, y: attention(x, y, y, offset=0, window=2),
    t(1, "n", 2, 4),
    t(1, 3, 2, 4),
)
case(
    'nn.attention_bias(x, x, x, y, causal_mask="TopLeft")',
    lambda x, y: attention(x, x, x, y, offset=0),
    t(2, "n", 3, 4),
    t(1, 3, 1, "n", low=-900, high=-899, dtype="float64"),
    dtype="float32",
)
case(
    "nn.attention_var_len(x, y, z, u, v)",
    lambda x, y, z, u, v: by_sequence(x, y, z, u, u),
    *(t(1, "n", 4, 3), t(1, "n", 2, 3), t(1, "n", 2, 5)),
    *(given([0, 2, 2, 6], "int32"), given(4, "int32")),
)
case(
    'nn.attention_var_len(x, y, y, z, v, u, v, causal_mask="BottomRight", window_size=2)',
    lambda x, y, z, u, v: by_sequence(x, y, y, z, u, window=2),
    *(t(1, "m", 2, 3, dtype="float16"), t(1, "n", 2, 3, dtype="float16")),
    *(given([0, 2, 3, 6], "int32"), given([0, 4, 4, 7], "int32"), given(4, "int32")),
)

# Losses

TARGETS = given([[1, 0], [-100, 2], [2, 2]], "int32")


def nll_weights(x, targets, weights=1, ignored=-100):
    """The weight of each prediction in the loss."""
    classes = np.arange(x.shape[1])[:, None]
    chosen = (targets[:, None] == classes) & (targets[:, None] != ignored)
    return chosen * np.reshape(weights, (-1, 1))


case("nn.cross_entropy_with_logits(x, y)", lambda x, y: -x @ y, t("n"), t("n"))
case("nn.cross_entropy_with_logits(x, x)", lambda x: -(x * x).sum() / 7, t("n", 2, 3))
case("nn.cross_entropy_with_logits(x, x)", lambda x: 0, t("empty", 2, dtype="int32"))
case("nn.nll_loss(x, y)", lambda x, y: -x[2], t(3), given(2, "uint8"))
case(
    "nn.nll_loss(x, y, z)",
    lambda x, y, z: -np.average(x, weights=nll_weights(x, y, z)),
    *(t(3, "c", 2), TARGETS, t("c", low=1)),
)
case(
    'nn.nll_loss(x, y, reduction="none")',
    lambda x, y: -(x * nll_weights(x, y)).sum(1),
    *(t(3, 3, 2, dtype="float16"), TARGETS),
)
case(
    'nn.nll_loss(x, y, None, "sum", 1)',
    lambda x, y: -x[1, 0],
    *(given([[1, NAN], [3, 4]]), given([1, 0], "int64")),
)
case(
    "grad.nll_loss_backward(x, y, z, u)",
    lambda x, y, z, u: -x * nll_weights(y, z, u) / nll_weights(y, z, u).sum(),
    *(t(), t(3, "c", 2), TARGETS, t("c", low=1)),
)
case(
    'grad.nll_loss_backward(x, y, z, reduction="none")',
    lambda x, y, z: -x[:, None] * nll_weights(y, z),
    *(t(3, 2), t(3, 3, 2), TARGETS),
)
case(
    "grad.take_backward(x, y, z, -2)",
    lambda x, y, z: np.einsum("aijb,ijk->akb", x, np.eye(7)[z]),
    *(t(2, 2, 2, 3), t(2, "n", 3), given([[6, 0], [-1, 3]], "int32")),
)
case(
    "grad.take_backward(x, y, z)",
    lambda x, y, z: (x @ np.eye(14)[z]).reshape(2, 7),
    *(t(3), t(2, "n"), given([9, 2, 9], "int64")),
)

# Quantisation

case(
    'quantize(x, y, z, 0, "uint8")',
    lambda x, y, z: [3, 5, 5, 0, 255, 255],
    *(given([0.25, 0.75, 1.25, -9, 1e30, NAN]), given(0.5), given([3], "uint8")),
    dtype="uint8",
)
case(
    'quantize(x, y, z, 0, "int16")',
    lambda x, y, z: np.round(x / y[:, None]) + z[:, None],
    *(t("n", 3, high=90), t("n", low=0.1), t("n", dtype="int32")),
    dtype="int16",
)
case(
    "dequantize(x, y, z)",
    lambda x, y, z: (x.astype(int) - z) * y,
    *(t(3, "n", dtype="uint8", low=0, high=255), t("n"), t("n", dtype="uint8", low=0, high=255)),
    dtype="float32",
)
case(
    'dequantize(x, y, z, out_dtype="float16")',
    lambda x, y, z: [2, -65504],
    *(given([2**30 + 1, -(2**31)], "int32"), given(2), given(2**30, "int32")),
    dtype="float16",
)


@pytest.mark.parametrize(("call", "reference", "params", "dtype"), CASES)
def test_agrees_with_numpy(call, reference, params, dtype):
    compare(call, reference, params, dtype)


def test_softplus_keeps_its_precision_far_below_zero():
    shape, x = t(50, low=-80, high=0)
    result = compiled("nn.softplus(x)", [(shape, x)])(x)
    np.testing.assert_allclose(result, np.logaddexp(0, x.astype(float)), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "params", "bad"),
    [
        ("nn.nll_loss(y, x)", [given([2, 0], "int64"), t(2, 3)], [[3, 0], [0, -1], [2**40, 0]]),
        ("grad.nll_loss_backward(y, z, x)", [given([2], "int8"), t(), t(1, 3)], [[3], [-1]]),
        ("grad.take_backward(y, z, x)", [given([2], "int32"), t(1), t(3)], [[3], [-4]]),
        (
            "nn.attention_var_len(y, y, y, x, z)",
            [given([0, 1, 3], "int32"), t(1, 3, 1, 2), given(2, "int32")],
            [[-1, 1, 3], [0, 2, 1], [0, 1, 4]],
        ),
    ],
)
def test_an_index_out_of_range_raises(call, params, bad):
    main, (good, *rest) = compiled(call, params), (array for _, array in params)
    before = main(good, *rest)
    for indices in bad:
        with pytest.raises(IndexError):
            main(np.array(indices, good.dtype), *rest)
    np.testing.assert_array_equal(main(good, *rest), before)


@pytest.mark.parametrize(
    ("call", "params", "complaint"),
    [
        ('nn.pad(x, [7, 0], "reflect")', [t("n")], "at least 8"),
        ('nn.pad(x, [1, 0], "circular")', [t("empty")], "at least 1"),
        ("nn.pad(x, [-5, -5])", [t("n")], "cropped"),
        ("nn.pixel_shuffle(x, 2)", [t("m", 1, 1)], "multiple of 4"),
        ("nn.prelu(x, y)", [t(1, "n"), t("m")], "slopes"),
        ("nn.group_norm(x, y, y, 2, 0, [1])", [t("n", 2), t("n")], "2 groups"),
        ("nn.batch_norm(x, x, x, x, y, 0)", [t("n"), t("m")], "moving_var"),
        ("nn.conv1d_transpose(x, y, padding=9)", [t(1, 1, "n"), t(1, 1, 1)], "negative"),
        ('nn.avg_pool1d(x, out_layout="NCW4c")', [t(1, "n", 1)], "multiple of 4"),
        ('nn.avg_pool1d(x, layout="NCW8c")', [t(1, 1, 1, "n")], "layout"),
        ("nn.attention(x, y, y)", [t(1, 1, "n", 2), t(1, 1, "m", 2)], "heads"),
        ("nn.attention(x, x, x, y)", [t(1, "n", 1, 2), t(1, 1, "m", "n")], "bias"),
        ('einsum((x, y), "i,i->i")', [t("n"), t("m")], "sizes of i"),
        ("quantize(x, y, z)", [t("n"), t("m"), t(dtype="int8")], "scale"),
        ("grad.avg_pool2d_backward(x, y)", [t(1, 1, 1, "m"), t(1, 1, 1, "n")], "output_grad"),
    ],
)
def test_sizes_that_were_not_proved_are_checked_when_it_runs(call, params, complaint):
    main = compiled(call, params)
    with pytest.raises(ValueError, match=complaint):
        main(*(array for _, array in params))
