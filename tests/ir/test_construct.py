"""Promotion and constant folding."""

import math

import numpy as np
import pytest

from tvmscript import ir
from tvmscript.diagnostics import ScriptError

Op = ir.BinaryOp
N = ir.PrimVar("n")
X = ir.PrimVar("x", "float32")
A = ir.Buffer("A", (N,))


@pytest.mark.parametrize(
    ("a", "b", "common"),
    [
        ("int32", "int64", "int64"),
        ("int32", "uint32", "uint32"),
        ("uint8", "int32", "int32"),
        ("bool", "int8", "int8"),
        ("int64", "float16", "float16"),
        ("bfloat16", "float32", "float32"),
    ],
)
def test_operands_meet_in_one_dtype(a, b, common):
    left, right = ir.PrimVar("a", a), ir.PrimVar("b", b)
    for total in (left + right, right + left):
        assert (total.dtype, total.a.dtype, total.b.dtype) == (common,) * 3


@pytest.mark.parametrize(
    ("dtype", "number", "result"),
    [
        ("int8", 1, "int8"),
        ("int8", 300, "int64"),
        ("int32", 0.5, "float32"),
        ("float16", 2, "float16"),
    ],
)
def test_a_number_adapts_to_its_neighbour(dtype, number, result):
    assert (ir.PrimVar("a", dtype) + number).dtype == result


@pytest.mark.parametrize(
    ("op", "a", "b", "dtype", "result"),
    [
        (Op.FLOOR_DIV, -7, 2, "int32", -4),
        (Op.FLOOR_MOD, -7, 2, "int32", 1),
        (Op.DIV, -7, 2, "int32", -3),
        (Op.MOD, -7, 2, "int32", -1),
        (Op.MOD, 7, -2, "int32", 1),
        (Op.ADD, 127, 1, "int8", -128),
        (Op.SUB, 0, 1, "uint8", 255),
        (Op.SHIFT_LEFT, 1, 31, "int32", -(2**31)),
        (Op.LT, 1, 2, "int64", 1),
        (Op.ADD, 0.1, 0.2, "float32", float(np.float32(0.1) + np.float32(0.2))),
        (Op.MUL, 1e30, 1e30, "float32", math.inf),
    ],
)
def test_constants_fold(op, a, b, dtype, result):
    assert ir.binary(op, ir.const(a, dtype), ir.const(b, dtype)).value == result


def test_neutral_operands_vanish():
    assert all(each is N for each in (N + 0, 0 + N, N * 1, N // 1, N - 0))
    assert ir.static(N * 0) == ir.static(N % 1) == 0


def test_what_depends_on_the_run_does_not_fold():
    one = ir.const(1, "int32")
    unfolded = (X * 0, ir.const(1, "float32") / 0, ir.binary(Op.SHIFT_LEFT, one, 32))
    assert all(isinstance(each, ir.Binary) for each in unfolded)


def test_casts_of_constants_fold():
    assert ir.static(ir.cast(ir.const(300, "int32"), "uint8")) == 44
    assert ir.static(ir.cast(ir.const(-2.7, "float32"), "int32")) == -2


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(math.nan, "float32"), (1e20, "float32"), (2.0**31 - 1, "float32"), (70000.0, "float16")],
)
def test_a_float_that_no_integer_holds_stays_a_cast(value, dtype):
    assert isinstance(ir.cast(ir.FloatImm(value, dtype), "int32"), ir.Cast)


@pytest.mark.parametrize(
    ("build", "code"),
    [
        (lambda: N // 0, "E0402"),
        (lambda: X // X, "E0400"),
        (lambda: ir.binary(Op.AND, N, N), "E0400"),
        (lambda: ir.invert(X), "E0400"),
        (lambda: ir.select(N, 1, 2), "E0400"),
        (lambda: ir.PrimCall("f", (), "void") + 1, "E0400"),
        (lambda: 1 + ir.PrimCall("f", (), "void"), "E0400"),
        (lambda: A[0, 0], "E0401"),
        (lambda: A[X], "E0401"),
    ],
)
def test_wrong_operands_are_script_errors(build, code):
    with pytest.raises(ScriptError) as caught:
        build()
    assert caught.value.diagnostics[0].code == code


def test_an_expression_has_no_truth_value():
    with pytest.raises(TypeError):
        bool(N < 1)


def test_positions_are_row_major():
    shape = (2, 3, 4)
    for position, indices in enumerate(np.ndindex(shape)):
        assert ir.static(ir.flat_index(indices, shape)) == position
        assert tuple(map(ir.static, ir.unflatten(ir.scalar(position), shape))) == indices
