"""Scripts of one operator call, for table-driven tests."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import tvmscript

SIZES = {"n": 7, "m": 6, "c": 4, "empty": 0}
TOLERANCE = {"float64": 1e-10, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}


def drawing(reach=3):
    """A function that makes seeded parameters, each a shape as the script has it and an array."""
    seeds = itertools.count()

    def draw(*shape, dtype="float32", low=-reach, high=reach):
        random = np.random.default_rng(next(seeds))
        values = random.uniform(low, high, [SIZES.get(size, size) for size in shape])
        values = values > 0 if dtype == "bool" else values
        return shape, np.asarray(values).astype(getattr(ml_dtypes, dtype, dtype))

    return draw


def given(values, dtype="float32"):
    array = np.array(values, dtype)
    return array.shape, array


def script(call, types):
    """A module whose `main` makes a call, with parameters x, y, z, u, v, w and p of these types."""
    signature = ", ".join(f"{name}: {ty}" for name, ty in zip("xyzuvwp", types, strict=False))
    return (
        "from tvm.script import ir as I, relax as R\n"
        "@I.ir_module\n"
        "class Module:\n"
        "    @R.function\n"
        f"    def main({signature}):\n"
        f"        result = R.{call}\n"
        "        return result\n"
    )


def compiled(call, params):
    types = [f"R.Tensor({shape!r}, {array.dtype.name!r})" for shape, array in params]
    return tvmscript.compile(tvmscript.parse(script(call, types)), cache=False)["main"]


def run(call, params):
    return compiled(call, params)(*(array for _, array in params))


def table():
    """A list of arguments for `compare`, and a function that adds to it."""
    cases = []

    def case(call, reference, *params, dtype=None):
        name, dtype = f"{call.partition('(')[0]}-{len(cases)}", dtype or params[0][1].dtype.name
        cases.append(pytest.param(call, reference, params, dtype, id=name))

    return cases, case


def compare(call, reference, params, dtype=None):
    """Assert that a call gives what `reference` does, which gets floats as float64."""
    exact = [array.astype(float) if array.dtype.name in TOLERANCE else array for _, array in params]
    with np.errstate(all="ignore"):
        expected = reference(*exact)
    results = run(call, params)
    if not isinstance(expected, tuple):
        results, expected = (results,), (expected,)
    for result, wanted in zip(results, map(np.asarray, expected), strict=True):
        assert (result.dtype.name, result.shape) == (dtype or result.dtype.name, wanted.shape)
        assert not any(np.shares_memory(result, array) for _, array in params)
        tolerance = TOLERANCE.get(result.dtype.name, 0)
        np.testing.assert_allclose(result.astype(float), wanted, rtol=tolerance, atol=tolerance)
