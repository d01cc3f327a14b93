"""The types, canonical forms and errors of the sorting, searching, image and vision operators."""

import pytest

import tvmscript
from operators.calling import script
from tvmscript.diagnostics import ScriptError


def T(*shape, dtype="float32"):
    return f"R.Tensor({shape!r}, {dtype!r})"


def ranked(ndim=-1, dtype="float32"):
    return f"R.Tensor(dtype={dtype!r}, ndim={ndim})"


def both(*types):
    return f"R.Tuple({', '.join(types)})"


def parse(call, types):
    return tvmscript.parse(script(call, types))


IMAGE, BOXES, ROWS = T(1, 2, 3, 4), T(2, 5, 6), T(6, 1, dtype="int64")
NMS = [BOXES, T(2, dtype="int32"), T(2, 5, dtype="int32")]
ALL_CLASS = "vision.all_class_non_max_suppression(x, y, z, u, v)"


@pytest.mark.parametrize(
    ("call", "types", "expected"),
    [
        ("argmax(x)", [ranked()], T(dtype="int64")),
        ("argmin(x, keepdims=True)", [ranked(2)], T(1, 1, dtype="int64")),
        ("argmin(x, 0, True)", [ranked(1)], ranked(1, "int64")),
        ("median(x, 1)", [ranked(3)], both(ranked(2), ranked(2, "int64"))),
        ("median(x, [0, 1])", [T(2, 3, 4)], T(4)),
        ("cumsum(x, dtype='int8')", [ranked(3)], ranked(1, "int8")),
        ("sort(x)", [ranked(2)], ranked(2)),
        ("topk(x, 5)", [T(2, 3)], both(T(2, 3), T(2, 3, dtype="int32"))),
        ("topk(x, 5, ret_type='indices', dtype='int64')", [T("n")], T(5, dtype="int64")),
        ("bucketize(x, y, out_int32=True)", [ranked(2), ranked()], ranked(2, "int32")),
        ("unique(x, return_counts=True, axis=0)", [T(2, 3)], both(ranked(2), ranked(1, "int64"))),
        ("nonzero(x)", [ranked()], ranked(2, "int64")),
        ("multinomial_from_uniform(x, y, z)", [ranked(2), T(6, 1), ROWS], ranked(2, "int64")),
        ("image.resize2d(x, y, out_dtype='int8')", [IMAGE, "R.Shape(ndim=2)"], ranked(4, "int8")),
        ("image.resize2d(x, 9, layout='NCHW4w')", [T(1, 2, 3, 4, 4)], T(1, 2, 9, 3, 4)),
        ("image.grid_sample(x, y, layout='NCDHW')", [ranked(), ranked()], ranked(5)),
        ("image.affine_grid(x, (4, 5, 6))", [ranked()], ranked(5)),
        ("vision.roi_pool(x, y, 3, 1)", [IMAGE, ranked()], ranked(4)),
        (
            "vision.non_max_suppression(x, y, z, soft_nms_sigma=1)",
            [ranked(), *NMS[1:]],
            both(ranked(3), ranked(2, "int32"), ranked(2, "int32")),
        ),
        (ALL_CLASS, [ranked()] * 5, both(ranked(2, "int64"), T(1, dtype="int64"))),
    ],
)
def test_type(call, types, expected):
    wanted = parse("shape([])", [expected])["main"].params[0].ty
    assert tvmscript.structural_equal(parse(call, types)["main"].ret_ty, wanted)


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("std(x, 1)", "std(x, axis=[1], keepdims=False)"),
        ("cumsum(x, exclusive=None)", "cumsum(x, axis=None, dtype=None, exclusive=False)"),
        ("unique(x, axis=1)", "unique(x, True, False, False, False, 1)"),
        ("image.resize2d(x, 5, 0.5)", "image.resize2d(x, R.shape([5, 5]), roi=[0.5] * 4)"),
    ],
)
def test_spellings_are_one_call(short, long):
    module = parse(short, [IMAGE])
    assert tvmscript.structural_equal(module, parse(long, [IMAGE]))
    assert tvmscript.structural_equal(module, tvmscript.parse(module.script()))


@pytest.mark.parametrize(
    ("call", "types", "code"),
    [
        ("argmax(x, 4)", [IMAGE], "E0313"),
        ("argmax(x, [1])", [IMAGE], "E0303"),
        ("cumsum(x, exclusive=2)", [IMAGE], "E0303"),
        ("topk(x, 1.5)", [IMAGE], "E0303"),
        ("topk(x, ret_type='all')", [IMAGE], "E0303"),
        ("bucketize(x, x)", [IMAGE], "E0312"),
        ("unique(x, axis=4)", [IMAGE], "E0313"),
        ("unique(x, return_index=y)", [IMAGE, "R.Prim('bool')"], "E0370"),
        ("multinomial_from_uniform(x, y, y)", [T(3, 5), T(6, 1)], "E0311"),
        ("multinomial_from_uniform(x, y, z)", [T(3, 5), T(6, 2), ROWS], "E0306"),
        ("image.resize2d(x, (1, 2, 3))", [IMAGE], "E0312"),
        ("image.resize2d(x, -1)", [IMAGE], "E0306"),
        ("image.resize2d(x, 2, roi='all')", [IMAGE], "E0303"),
        ("image.resize2d(x, 2, layout='OIHW')", [IMAGE], "E0303"),
        ("image.affine_grid(x, [4])", [T(1, 2, 3)], "E0312"),
        ("image.affine_grid(x, 4)", [T(1, 3, 4)], "E0306"),
        ("vision.roi_align(x, y, 2, 1)", [IMAGE, T(3, 4)], "E0306"),
        ("vision.roi_pool(x, y, 2, 1, 'NHWC')", [IMAGE, T(3, 5)], "E0303"),
        ("vision.get_valid_counts(x, id_index=-2)", [BOXES], "E0372"),
        ("vision.non_max_suppression(x, y, z, coord_start=3)", NMS, "E0306"),
        ("vision.non_max_suppression(x, y, z)", [BOXES, T(2), NMS[2]], "E0311"),
        ("vision.multibox_transform_loc(x, y, z)", [T(2, 3, 5), T(2, 16), T(1, 5, 4)], "E0306"),
        ("vision.multibox_transform_loc(x, x, x, variances=[1])", [ranked()], "E0303"),
    ],
)
def test_refused_when_read(call, types, code):
    assert [
        each.code for each in tvmscript.check(script(call, types)) if each.severity == "error"
    ] == [code]


@pytest.mark.parametrize(
    ("call", "types", "code"),
    [
        ("sort(x, 4)", [IMAGE], "E0313"),
        ("argsort(x)", [T()], "E0313"),
        ("cumprod(x, -5)", [IMAGE], "E0313"),
        ("unique(x, axis=y)", [IMAGE, "R.Prim('int64')"], "E0370"),
        ("image.resize2d(x, 2, method='bilinear')", [IMAGE], "E0350"),
        ("image.resize2d(x, 2, [0], 'NCHW', 'linear', 'tf_crop_and_resize')", [IMAGE], "E0350"),
        ("image.resize2d(x, 2, layout='NCHW2w')", [T(1, 1, 2, 2, 2)], "E0371"),
        ("image.grid_sample(x, x, padding_mode='wrap')", [IMAGE], "E0350"),
        (ALL_CLASS, [T(2, 5, 4), T(2, 3, 6), T(), T(), T()], "E0306"),
        (ALL_CLASS, [T(2, 5, 4), T(2, 3, 5), T(), T(0), T()], "E0306"),
    ],
)
def test_read_as_in_tvm_but_refused_when_compiled(call, types, code):
    module = parse(call, types)
    with pytest.raises(ScriptError) as caught:
        tvmscript.compile(module, cache=False)
    assert [each.code for each in caught.value.diagnostics] == [code]
