"""The types, canonical forms and errors of the neural-network operators."""

import pytest

import tvmscript
from tvmscript.diagnostics import ScriptError


def t(*shape, dtype="float32"):
    return f"R.Tensor({shape!r}, {dtype!r})"


def ranked(ndim=-1, dtype="float32"):
    return f"R.Tensor(ndim={ndim}, dtype={dtype!r})"


def parse(call, params):
    signature = ", ".join(f"{name}: {ty}" for name, ty in zip("xyzuv", params, strict=False))
    return tvmscript.parse(
        "from tvm.script import relax as R, tirx as T\n"
        f"@R.function\ndef main({signature}):\n    result = R.{call}\n    return result\n"
    )


IMAGE, HEADS, CLASSES = t(2, 4, 8, 8), t(2, 5, 4, 8), t(3, dtype="int64")
STARTS, LONGEST, ZERO = t(3, dtype="int32"), t(dtype="int32"), t(dtype="int8")


@pytest.mark.parametrize(
    ("call", "params", "expected"),
    [
        (
            'nn.conv2d(x, y, out_layout="NHWC4c")',
            [IMAGE, t(6, 4, 3, 3)],
            '(2, 6, 6, 2, 4), dtype="float32"',
        ),
        ('nn.conv2d(x, y, data_layout="NCHW4c")', [ranked(), ranked(4, None)], "ndim=5"),
        ("nn.conv2d_transpose(x, y)", [ranked(4), IMAGE], 'dtype="float32", ndim=4'),
        ("nn.adaptive_avg_pool2d(x, 3)", [ranked()], 'dtype="float32", ndim=4'),
        ("nn.layer_norm(x, y, y, -1)", [t(2, "n"), t("m")], 'dtype="float32", ndim=2'),
        ("nn.batch_norm(x, y, y, y, y, 1)[1]", [ranked(), t(3)], '(3,), dtype="float32"'),
        ("nn.batch_norm(x, y, y, y, y, 1)[1]", [t(2, "n"), t(3)], 'dtype="float32", ndim=1'),
        ("nn.group_norm(x, y, y, 2, 1, [2])", [ranked(), ranked()], 'dtype="float32"'),
        ("nn.attention(x, y, y)", [HEADS, ranked()], 'dtype="float32", ndim=4'),
        ("nn.pad(x, [1, 1, 1, 1])", [ranked(2)], 'dtype="float32", ndim=2'),
        ("nn.pixel_shuffle(x, 2)", [ranked(3)], 'dtype="float32", ndim=3'),
        ('nn.nll_loss(x, y, reduction="none")', [ranked(2), CLASSES], 'dtype="float32", ndim=1'),
        ("nn.nll_loss(x, y, z)", [ranked(), CLASSES, ranked(1, None)], "()"),
        ('einsum((x, y), "ij,jk")', [ranked(), t(3, 4)], 'dtype="float32", ndim=2'),
        ('einsum((x, y), "i,i->i")', [t("n"), t("m")], '(T.max(n, m),), dtype="float32"'),
        ("outer(x, y)", [ranked(1), t(3)], 'dtype="float32", ndim=2'),
        ("quantize(x, y, z)", [ranked(2, None), t(), ZERO], "ndim=2"),
        ("grad.take_backward(x, y, x)", [t(1), ranked(3)], 'dtype="float32", ndim=3'),
    ],
)
def test_type(call, params, expected):
    assert f"result: R.Tensor({expected}) = " in parse(call, params).script()


@pytest.mark.parametrize(
    ("call", "canonical", "params"),
    [
        ("linear(x, y, z)", "add(R.matmul(x, R.permute_dims(y)), z)", [t(2, 3), t(4, 3), t(4)]),
        ("nn.relu6(x)", "clip(x, 0, 6)", [t(2)]),
        ("nn.attention_bias(x, x, x)", "nn.attention(x, x, x)", [HEADS]),
        ("nn.attention(x, x, x, y)", "nn.attention_bias(x, x, x, y)", [HEADS, t(1, 1, 1, 5)]),
        (
            "nn.attention(x, x, x, None, 0.1)",
            "nn.attention(x, x, x, scale=T.float32(0.1))",
            [HEADS],
        ),
        (
            "nn.attention_var_len(x, x, x, y, y, z, z)",
            "nn.attention_var_len(x, x, x, y, z)",
            [HEADS, STARTS, LONGEST],
        ),
        ('grad.take_backward(x, x, y, mode="")', "grad.take_backward(x, x, y)", [t(3), CLASSES]),
        ("nn.nll_loss(x, y, None)", "nn.nll_loss(x, y)", [t(3, 2), CLASSES]),
        ("nn.avg_pool1d(x)", "nn.avg_pool1d(x, count_include_pad=True)", [t(1, 1, 1)]),
    ],
)
def test_two_spellings_are_one_call(call, canonical, params):
    function = parse(call, params)
    assert tvmscript.structural_equal(function, parse(canonical, params))
    assert tvmscript.structural_equal(function, tvmscript.parse(function.script()))


@pytest.mark.parametrize(
    ("call", "params", "complaint"),
    [
        ('nn.avg_pool2d(x, layout="NCHW4x")', [IMAGE], "the letters NCHW"),
        ('nn.avg_pool2d(x, layout="NCHW2c2c")', [IMAGE], "the letters NCHW"),
        ('nn.avg_pool2d(x, layout="NCHW0c")', [IMAGE], "the letters NCHW"),
        ('nn.avg_pool2d(x, layout="NCHW4c")', [IMAGE], "rank 5"),
        ('nn.avg_pool1d(x, layout="NCW4c")', [IMAGE], "8 and 4"),
        ("nn.adaptive_avg_pool2d(x, [1, 2, 3])", [IMAGE], "output_size"),
        ("nn.conv2d_transpose(x, y)", [IMAGE, t(3, 4, 1, 1)], "input channels"),
        ("nn.conv2d_transpose(x, y, groups=3)", [IMAGE, t(4, 1, 1, 1)], "3 groups"),
        ("nn.conv2d_transpose(x, y, 2, 0, 2)", [IMAGE, t(4, 1, 1, 1)], "less than the stride"),
        ("nn.conv2d_transpose(x, y, 2, 0, -1)", [IMAGE, t(4, 1, 1, 1)], "none negative"),
        ("nn.batch_norm(x, y, y, y, z, 1)", [IMAGE, t(4), t(5)], "4 and 5"),
        ("nn.batch_norm(x, y, y, y, z, 1)", [ranked(), t(4), t(5)], "4 and 5"),
        ("nn.group_norm(x, y, y, 3, 1, [2])", [IMAGE, t(4)], "3 groups"),
        ("nn.group_norm(x, y, y, 2, 1, [-3])", [IMAGE, t(4)], "twice"),
        ("nn.instance_norm(x, y, y, 1, [2])", [IMAGE, t(4, 1)], "rank 1"),
        ("nn.leakyrelu(x)", [CLASSES], "floats"),
        ("nn.softplus(x)", [CLASSES], "floats"),
        ("nn.prelu(x, x)", [t(3)], "no axis 1"),
        ("nn.pad(x, [1, 1])", [IMAGE], "two widths"),
        ("nn.pixel_shuffle(x, 3)", [IMAGE], "multiple of 9"),
        ("nn.pixel_shuffle(x, 1)", [t(4, 4)], "rank 3"),
        ("nn.attention(x, y, y)", [HEADS, t(2, 5, 3, 8)], "heads"),
        ("nn.attention(x, y, y)", [HEADS, t(2, 5, 4, 7)], "features"),
        ("nn.attention(x, x, y)", [HEADS, t(2, 6, 4, 8)], "lengths"),
        ("nn.attention(x, x, x, y)", [HEADS, t(1, 1, 1, 1)], "bias"),
        ('nn.attention(x, x, x, scale="big")', [HEADS], "a number"),
        ("nn.cross_entropy_with_logits(x, y)", [t(2, 3), t(3)], "rank 2"),
        ("nn.nll_loss(x, y)", [t(3, 2), t(3)], "integers"),
        ("nn.nll_loss(x, y)", [t(), CLASSES], "classes"),
        ("nn.nll_loss(x, y, z)", [t(3, 2), CLASSES, t(3)], "2 and 3"),
        ('nn.nll_loss(x, y, reduction="max")', [t(3, 2), CLASSES], "reduction"),
        ('einsum((x,), "i.j")', [t(2, 3)], "subscripts"),
        ('einsum((x,), "i,j")', [t(2)], "2 and 1"),
        ('einsum((x,), "i->j")', [t(2)], "letter j"),
        ('einsum((x,), "i->ii")', [t(2)], "twice"),
        ('einsum((x,), "ii")', [t(1, 3)], "1 and 3"),
        ('einsum((x,), "i")', [t(2, 3)], "rank 2"),
        ('einsum((x, 1), "i,")', [t(2)], "tensors"),
        ("outer(x, x)", [t(2, 2)], "rank 1"),
        ("quantize(x, y, y)", [t(2), t()], "zero_point"),
        ("quantize(x, y, z)", [t(), t(2), ZERO], "one element"),
        ('quantize(x, y, z, 0, "int32")', [t(2), t(), ZERO], "out_dtype"),
        ("dequantize(x, y, z)", [CLASSES, t(), ZERO], "int64"),
    ],
)
def test_refusal(call, params, complaint):
    with pytest.raises(ScriptError) as caught:
        parse(call, params)
    assert complaint in caught.value.diagnostics[0].message


@pytest.mark.parametrize(
    ("call", "params", "complaint"),
    [
        ('nn.pad(x, [1, 1], "edge")', [t(3)], "pad_mode"),
        ('nn.attention(x, x, x, causal_mask="Top")', [HEADS], "causal_mask"),
        ("nn.attention(x, x, x)", [t(1, 1, 1, 1, dtype="int8")], "floats"),
        ("nn.attention_var_len(x, x, x, y, y)", [HEADS, LONGEST], "rank 1"),
        ("nn.prelu(x, x)", [t(2, 3)], "rank 1"),
        ("outer(x, y)", [t(2), CLASSES], "dtypes"),
        ("quantize(x, x, y)", [t(3, 3), ZERO], "rank 1"),
        ("grad.max_pool2d_backward(x, x, (2, 2))", [IMAGE], "7 and 8"),
        ("grad.nll_loss_backward(x, x, y)", [t(3, 2), CLASSES], "rank 0"),
        ("grad.take_backward(x, x, x)", [t(3)], "integers"),
    ],
)
def test_what_tvm_reads_but_cannot_run_is_refused_when_compiled(call, params, complaint):
    function = parse(call, params)
    with pytest.raises(ScriptError) as caught:
        tvmscript.compile(function, cache=False)
    assert complaint in caught.value.diagnostics[0].message
