"""Comparing types, and calling functions."""

import itertools

import pytest

from tvmscript import ir
from tvmscript.diagnostics import ScriptError
from tvmscript.relations import call_result, is_base_of, join, show

n, m = ir.PrimVar("n"), ir.PrimVar("m")


def T(*shape, dtype="float32"):
    return ir.TensorType(shape, dtype)


CHAINS = [
    [ir.AnyType(), ir.TensorType(), ir.TensorType(ndim=1), ir.TensorType((n,)), T(n)],
    [ir.ShapeType(), ir.ShapeType(ndim=1), ir.ShapeType((4,))],
    [ir.TupleType((ir.AnyType(),)), ir.TupleType((ir.PrimType("int8"),))],
    [
        ir.FuncType(None, ir.AnyType(), is_pure=False),
        ir.FuncType((T(4),), ir.TensorType(), is_pure=False),
        ir.FuncType((T(4),), T(4)),
    ],
]


@pytest.mark.parametrize("chain", CHAINS)
def test_each_fact_derives_a_narrower_type(chain):
    for base, derived in itertools.combinations(chain, 2):
        assert is_base_of(base, derived)
        assert not is_base_of(derived, base)
        assert show(join(base, derived)) == show(join(derived, base)) == show(base)


def test_a_join_is_a_base_of_both():
    types = [*itertools.chain(*CHAINS), T(m), T(n, dtype="int8"), ir.FuncType((T(n),), T(n))]
    for a, b in itertools.product(types, repeat=2):
        assert is_base_of(join(a, b), a) and is_base_of(join(a, b), b), (show(a), show(b))


def test_sizes_must_be_proved_equal():
    assert is_base_of(T(n * 2), T(n + n))
    assert not is_base_of(T(n), T(m))
    assert show(join(T(n), T(m))) == 'R.Tensor(dtype="float32", ndim=1)'
    assert is_base_of(ir.FuncType((T(n),), T(n)), ir.FuncType((T(m),), T(m)))


GROW = ir.FuncType((T(n, m), T(m)), T(n + 1, m))


def test_a_result_is_in_the_callers_sizes():
    assert is_base_of(T(5, 3), call_result(GROW, [T(4, 3), T(3)]))
    assert is_base_of(T(m + 1, n), call_result(GROW, [T(m, n), T(n)]))
    unknown = call_result(GROW, [ir.TensorType(), T(3)])
    assert (unknown.shape, unknown.ndim) == (None, 2)


@pytest.mark.parametrize(
    "args", [[T(4, 3)], [T(4, 3), T(4)], [T(4), T(4)], [T(4, 3), T(3, dtype="int8")]]
)
def test_arguments_that_do_not_fit(args):
    with pytest.raises(ScriptError, match="E0309"):
        call_result(GROW, args)
