import numpy as np
import pytest

from programs import assert_close, compile_main, random, relax_text, run_relax, softmax

LENGTHS = [0, 1, 2, 7, 8, 9, 31, 33, 100, 4097, 70_001]


def test_maps_and_reductions_of_every_length():
    body = "return (R.exp(x) + x, R.sum(x), R.max(x), R.sum(y, axis=0), R.min(y, axis=1))"
    main = compile_main(relax_text(body, {"x": ("n",), "y": (3, "n")}, x=random(1), y=random(1)))
    for length in LENGTHS:
        x, y = np.abs(random(length)), random(3, length)
        wanted = np.exp(x) + x, x.sum(), x.max(initial=-np.inf), y.sum(0), y.min(1, initial=np.inf)
        for got, right in zip(main(x, y), wanted, strict=True):
            assert_close(got, np.asarray(right))


@pytest.mark.parametrize("length", [1, 3, 13, 45, 300_007])
def test_constant_lengths_have_exact_tails(length):
    x = np.abs(random(length))
    mapped, total = run_relax("return (R.log(x), R.mean(x))", x=x)
    assert_close(mapped, np.log(x))
    assert_close(total, np.asarray(x.mean()))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("shapes", [None, {"x": ("a", "b", "c")}], ids=["static", "symbolic"])
def test_softmax_along_each_axis(axis, shapes):
    x = random(37, 41, 43) * 30
    assert_close(run_relax(f"return R.nn.softmax(x, {axis})", shapes=shapes, x=x), softmax(x, axis))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "bool"])
def test_transposes(dtype):
    x = random(3, 45, 70).astype(dtype)
    np.testing.assert_array_equal(run_relax("return R.permute_dims(x)", x=x), x.T)


def test_a_nan_wins_wherever_it_is():
    x = random(50, 50)
    x[np.arange(49), np.arange(49)] = np.nan
    rows, columns = run_relax("return (R.max(x, axis=1), R.min(x, axis=0))", x=x)
    np.testing.assert_array_equal(rows, x.max(1))
    np.testing.assert_array_equal(columns, x.min(0))


def test_integer_division_by_zero_raises_at_its_line_and_the_next_call_works():
    a, b = random(300_000, dtype="int32"), np.full(300_000, -1, "int32")
    a[0] = np.iinfo("int32").min
    main = compile_main(relax_text("return R.floor_divide(a, b)", a=a, b=b))
    b[-1] = 0
    with pytest.raises(ZeroDivisionError, match=":3:"):
        main(a, b)
    b[-1] = -1
    np.testing.assert_array_equal(main(a, b), -a)
