"""The types, canonical forms and errors of the operators that create and rearrange tensors."""

import pytest

import tvmscript

PARAMS = {
    "x": 'R.Tensor(("n", 9), "float32")',
    "y": 'R.Tensor(("m", 9), "float32")',
    "v": 'R.Tensor((3,), "float32")',
    "s": 'R.Tensor((), "float16")',
    "i": 'R.Tensor((4, 1), "int64")',
    "b": 'R.Tensor((9,), "bool")',
    "matrix": 'R.Tensor(dtype="float32", ndim=2)',
    "floats": 'R.Tensor(dtype="float32")',
    "untyped": 'R.Tensor(("n", 9))',
    "anything": "R.Tensor",
    "k": "T.int64",
    "bounds": 'R.Tuple(R.Prim("int64"))',
}


def script(statement):
    signature = ", ".join(f"{name}: {ty}" for name, ty in PARAMS.items())
    body = f"    n, m = T.int64(), T.int64()\n    {statement}\n    return out\n"
    return f"@R.function\ndef main({signature}):\n{body}"


def parsed(call):
    return tvmscript.parse(script(f"out = R.{call}"))


def f32(shape):
    """A float32 tensor of some sizes, or of a rank only."""
    sizes = f"ndim={shape}" if isinstance(shape, int) else f"shape=({shape},)"
    return f'R.Tensor({sizes}, dtype="float32")'


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("flatten(floats)", f32(1)),
        ("nn.batch_flatten(floats)", f32(2)),
        ("expand_dims(matrix, [0, 3])", f32(4)),
        ("expand_dims(floats, 7)", f32(-1)),
        ("squeeze(x)", f32(-1)),
        ("squeeze(x, [0, 1])", f32("9")),
        ("squeeze(matrix, 0)", f32(1)),
        ("concat((x, y))", f32("n + m, 9")),
        ("concat((x, y), 1)", f32(2)),
        ("concat((x, floats))", f32(2)),
        ("concat((x, untyped))", "R.Tensor((2 * n, 9))"),
        ("stack((x, y))", f32(3)),
        ("stack((x, x), -1)", f32("n, 9, 2")),
        ("split(x, 1)", f32("n, 9")),
        ("split(x, 2)", f"R.Tuple({f32('(n + 1) // 2, 9')}, {f32('n - (n + 1) // 2, 9')})"),
        ("split(x, [2])", f"R.Tuple({f32('T.min(2, n), 9')}, {f32('T.max(n - 2, 0), 9')})"),
        ("split(floats, [2])", f"R.Tuple({f32(-1)}, {f32(-1)})"),
        ("broadcast_to(floats, (m, 2))", f32("m, 2")),
        ("collapse_sum_like(x, anything)", f32(-1)),
        ("repeat(floats, 2)", f32(1)),
        ("tile(matrix, [1, 2, 3])", f32(3)),
        ("strided_slice(x, [0], [1], [7], [2])", f32("(T.min(7, n) + 1 - T.min(1, n)) // 2, 9")),
        (
            "strided_slice(x, [0], [-4], [100])",
            f32("T.min(100, n) - T.min(T.max(n - 4, 0), n), 9"),
        ),
        ("strided_slice(x, [0], [-1], [-100], [-1])", f32("T.min(99, n), 9")),
        ("strided_slice(x, [1], [0], [m])", f32("n, T.min(m, 9)")),
        ("strided_slice(x, [1], [0], [k], assume_inbound=True)", f32("n, k")),
        (
            "strided_slice(x, [1], [0], [k])",
            f32("n, T.min(T.max(T.if_then_else(k < 0, k + 9, k), 0), 9)"),
        ),
        ("strided_slice(x, [1], bounds, [5])", f32(2)),
        ("dynamic_strided_slice(x, anything, anything, anything)", f32(2)),
        ("take(x, i, 1)", f32("n, 4, 1")),
        ("take(matrix, i, 1)", f32(3)),
        ("take(x, anything, 1)", f32(-1)),
        ("gather_elements(matrix, i)", f32("4, 1")),
        ("gather_nd(matrix, i)", f32(2)),
        ("index_tensor(matrix, (i,))", f32(3)),
        ("scatter_nd(floats, anything, anything)", f32(-1)),
        ("where(b, x, y)", f32(2)),
        ("where(b, x, untyped)", "R.Tensor((n, 9))"),
        ("ewise_fma(x, floats, x)", f32(2)),
        ("one_hot(i, 1.0, 0.0, 5, 1)", 'R.Tensor((4, 5, 1), "float64")'),
        ("full((n,), s)", 'R.Tensor((n,), "float16")'),
        ("zeros_like(anything, 'float32')", f32(-1)),
        ("eye_like(floats)", f32(2)),
        ("arange(1, n, 2)", 'R.Tensor((n // 2,), "int64")'),
        ("arange(1, 10, 2.3)", f32("4")),
        ("layout_transform(x, lambda i, j: (i // 4, j, i % 4))", f32("(n + 3) // 4, 9, 4")),
        ("layout_transform(floats, lambda i, j: (i * 9 + j,))", f32(1)),
    ],
)
def test_type(call, expected):
    module = parsed(call)
    annotated = tvmscript.parse(script(f"out: {expected} = R.{call}"))
    assert tvmscript.structural_equal(module, annotated), module.script()
    assert tvmscript.structural_equal(module, tvmscript.parse(module.script()))


@pytest.mark.parametrize(
    ("short", "canonical"),
    [
        ("arange(5)", "arange(0, 5, 1, dtype='int64')"),
        ("arange(0.5, step=2)", "arange(0, T.float64(0.5), 2, dtype='float32')"),
        ("eye(n)", "eye(n, n, 0, dtype='float32')"),
        ("tril(x)", "tril(x, T.int64(0))"),
        ("clip(x, min=0, max=6.0)", "clip(x, R.prim_value(0), T.float64(6))"),
        ("take(v, 1)", "take(v, R.prim_value(1), axis=None, mode='fast')"),
        ("tile(x, 2)", "tile(x, repeats=[2])"),
        ("strided_slice(v, [0], [0], [1], None)", "strided_slice(v, (0,), (0,), (1,))"),
        (
            "layout_transform(v, lambda i: (i,), 1)",
            "layout_transform(v, index_map=T.index_map(lambda j: (j,)), pad_value=T.float32(1))",
        ),
    ],
)
def test_canonical_form(short, canonical):
    assert tvmscript.structural_equal(parsed(short), parsed(canonical))


@pytest.mark.parametrize(
    ("call", "code", "complaint"),
    [
        ("nn.batch_flatten(v)", "E0312", "rank 2 or more"),
        ("expand_dims(x, [1, -3])", "E0313", "twice"),
        ("squeeze(x, 2)", "E0313", "no axis 2"),
        ("concat(())", "E0310", "one or more tensors"),
        ("concat((x, k))", "E0310", "one or more tensors"),
        ("concat((x, v))", "E0312", "ranks are 2 and 1"),
        ("concat((x, x), None)", "E0312", "without an axis"),
        ("concat((v, b))", "E0311", "float32 and bool"),
        ("concat((s, s))", "E0313", "no axis 0"),
        ("stack((x, x), 3)", "E0313", "no axis 3"),
        ("stack((x, x), 0.5)", "E0303", "an integer or None"),
        ("split(x, 0)", "E0303", "sections"),
        ("broadcast_to(x, (9,))", "E0312", "rank 2"),
        ("broadcast_to(v, (4,))", "E0306", "3 and 4"),
        ("collapse_sum_to(x, (2,))", "E0306", "2 and 9"),
        ("repeat(x, -1)", "E0303", "0 or more"),
        ("repeat(x, [2])", "E0303", "an integer"),
        ("meshgrid((v, x))", "E0312", "rank 1"),
        ("strided_slice(x, [0, 1], [0], [3])", "E0330", "2 and 1"),
        ("strided_slice(x, [k], [0], [3])", "E0330", "constants"),
        ("strided_slice(x, [0], [0.5], [3])", "E0330", "int64"),
        ("strided_slice(x, [0], [0], [3], [0])", "E0306", "step"),
        ("dynamic_strided_slice(x, v, v, v)", "E0311", "int64"),
        ("dynamic_strided_slice(x, i, i, i)", "E0312", "rank 1"),
        ("slice_scatter(x, x, 1, 7, 2, 1)", "E0306", "3 and 9"),
        ("slice_scatter(x, x, 7, 1, -2, 1)", "E0306", "positive"),
        ("reverse_sequence(x, v)", "E0311", "int32 or int64"),
        ("take(x, v, 0)", "E0311", "integers"),
        ("take(x, i)", "E0312", "without an axis"),
        ("gather_elements(v, i)", "E0312", "rank 1"),
        ("gather_elements(v, b)", "E0311", "signed"),
        ("gather_nd(s, i)", "E0312", "only 0"),
        ("gather_nd(x, i, 2)", "E0313", "from 0 to 1"),
        ("gather_nd(x, v)", "E0311", "int64"),
        ("index_tensor(v, (i, i))", "E0312", "2 indices"),
        ("index_put(x, (i,), v)", "E0312", "2 axes"),
        ("scatter_elements(x, i, y)", "E0306", "9 and 1"),
        ("scatter_nd(x, i, v)", "E0312", "rank 2"),
        ("where(x, x, x)", "E0311", "bool"),
        ("clip(x, s, s)", "E0310", "scalar"),
        ("ewise_fma(x, x, v)", "E0312", "rank 2"),
        ("one_hot(i, 1.0, 0, 4)", "E0311", "float64 and int64"),
        ("full((2,), v)", "E0312", "rank 0"),
        ("zeros((2, -1), 'int8')", "E0306", "negative"),
        ("eye(2.5)", "E0311", "integer"),
        ("tril(v)", "E0312", "rank 2 or more"),
        ("arange(0, 1, 0.0)", "E0331", "cannot be counted"),
        ("arange(0, 1e300)", "E0331", "cannot be counted"),
        ("hamming_window(0, True, 0.5, 0.5, 'float32')", "E0306", "positive"),
        ("hamming_window(4, True, 0.5, 0.5, 'int32')", "E0311", "floats"),
        ("layout_transform(x, lambda i: (i,))", "E0312", "rank 1"),
        ("layout_transform(v, lambda i: (i + 2,))", "E0332", "split or fuse"),
        ("layout_transform(i, lambda i, j: (j, i), 2.5)", "E0311", "int64 and float64"),
        ("layout_transform(v, 3)", "E0303", "lambda"),
    ],
)
def test_error(call, code, complaint):
    with pytest.raises(tvmscript.ScriptError, match=complaint) as raised:
        parsed(call)
    assert [each.code for each in raised.value.diagnostics] == [code]
