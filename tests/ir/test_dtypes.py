"""Rounding and encoding, against NumPy and ml_dtypes."""

import math

import ml_dtypes
import numpy as np
import pytest

from tvmscript.diagnostics import ScriptError
from tvmscript.ir import dtypes

FLOATS = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16, "float32": np.float32}
INTEGERS = [name for name in dtypes.NUMERIC if dtypes.is_integer(name)]


def hard_values(dtype):
    """Values of the type, the ties between neighbours, and what lies just beside those ties."""
    kind, width = FLOATS[dtype], dtypes.size_of(dtype)
    infinity = int(np.array(np.inf, kind).view(f"u{width}"))
    random = np.random.default_rng(0).integers(0, infinity - 1, 500)
    patterns = np.array([0, 1, 2, infinity - 2, *random], f"u{width}")
    low, high = (each.view(kind).astype(np.float64) for each in (patterns, patterns + 1))
    largest, step = high[3], high[3] - low[3]
    ties = np.append((low + high) / 2, largest + step / 2)
    # ml_dtypes rounds a double to float32 first, so its inputs are exact float32 values.
    exact = ties.astype(np.float32) if dtype == "bfloat16" else ties
    beside = [np.nextafter(exact, exact.dtype.type(end)) for end in (0, np.inf)]
    values = np.concatenate([low, high, ties, *beside, [1e300, 5e-324, np.inf]])
    return np.concatenate([values, -values])


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_round_to_nearest_even(dtype):
    values = hard_values(dtype)
    with np.errstate(over="ignore"):
        expected = values.astype(FLOATS[dtype])
    rounded = np.array([dtypes.round_float(value, dtype) for value in values.tolist()])
    assert rounded.tobytes() == expected.astype(np.float64).tobytes()
    assert dtypes.encode(values.tolist(), dtype) == expected.tobytes()
    assert dtypes.decode(expected.tobytes(), dtype) == rounded.tolist()


@pytest.mark.parametrize("dtype", [*FLOATS, "float64"])
def test_nan_survives(dtype):
    (value,) = dtypes.decode(dtypes.encode([math.nan], dtype), dtype)
    assert math.isnan(value)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype):
    info = np.iinfo(dtype)
    assert dtypes.limits(dtype) == (info.min, info.max)
    values = [0, -1, 127, 128, -129, 65536, 2**31, -(2**63), 2**63 - 1]
    expected = np.array(values, np.int64).astype(dtype)
    assert [dtypes.wrap(value, dtype) for value in values] == expected.tolist()
    assert dtypes.encode(values, dtype) == expected.tobytes()
    assert dtypes.decode(expected.tobytes(), dtype) == expected.tolist()


def test_bools_take_a_byte_each():
    assert dtypes.encode([0, 2, 0.5], "bool") == b"\0\1\1"
    assert dtypes.decode(b"\0\1", "bool") == [False, True]


@pytest.mark.parametrize("dtype", dtypes.NUMERIC)
def test_an_empty_tensor_has_no_bytes(dtype):
    assert dtypes.encode([], dtype) == b""
    assert dtypes.decode(b"", dtype) == []


def test_an_unknown_dtype_gets_advice():
    with pytest.raises(ScriptError, match="did you mean `float32`"):
        dtypes.validate("flaot32")
