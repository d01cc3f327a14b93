"""What `structural_equal` ignores, and each kind of difference that it must see."""

import math
from dataclasses import replace

import pytest

from tvmscript import ir
from tvmscript.analysis import structural_equal

ZERO = ir.scalar(0)


def kernel(
    names="Anij", dtype="float32", scope="global", value=0.0, swap=False, same_size=True, **loop
):
    n, i, j = map(ir.PrimVar, names[1:])
    buffer = ir.Buffer(names[0], (n, n if same_size else ir.PrimVar("m")), dtype, scope)
    store = ir.BufferStore(buffer, (j, i) if swap else (i, j), ir.FloatImm(value, dtype))
    inner = ir.For(ZERO, n, j, (store,), **loop)
    return ir.PrimFunc("f", (buffer,), (ir.For(ZERO, n, i, (inner,)),))


def graph(
    sizes=lambda n, m: (n * 2 + m, n, m),
    names="nmxyz",
    op="relax.subtract",
    attrs=None,
    swap=False,
    kind=ir.Var,
    is_dataflow=True,
):
    ty = ir.TensorType(sizes(*map(ir.PrimVar, names[:2])), "float32")
    x, y, z = ir.Var(names[2], ty), ir.Var(names[3], ty), kind(names[4], ty)
    value = ir.Call(op, (y, x) if swap else (x, y), attrs or {"axis": 1}, (), ty)
    block = ir.BindingBlock((ir.VarBinding(value, z),), is_dataflow)
    return ir.Function("g", (x, y), ir.SeqExpr((block,), z), ty)


def both_ways(a, b):
    answer = structural_equal(a, b)
    assert structural_equal(b, a) == answer
    return answer


def test_names_of_variables_do_not_count():
    assert both_ways(kernel(), kernel("Bkji"))
    assert both_ways(graph(), graph(names="mnabc"))


def test_sizes_in_relax_types_are_in_normal_form():
    assert both_ways(graph(), graph(lambda n, m: (m + 2 * n, n, m), names="zaxyz"))


def test_nan_equals_itself():
    assert both_ways(kernel(value=math.nan), kernel(value=math.nan))


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "float16"},
        {"scope": "shared"},
        {"value": -0.0},
        {"value": 5e-324},
        {"swap": True},
        {"same_size": False},
        {"kind": ir.LoopKind.PARALLEL},
        {"step": ir.scalar(2)},
        {"attrs": {"unroll": 1}},
    ],
    ids=str,
)
def test_differences_in_tir(change):
    assert not both_ways(kernel(), kernel(**change))


@pytest.mark.parametrize(
    "change",
    [
        {"sizes": lambda n, m: (n + m * 2, n, m)},
        {"sizes": lambda n, m: (n * 2 + m + 1, n, m)},
        {"sizes": lambda n, m: (n * 3, n, n)},
        {"sizes": lambda n, m: (n * 2 + m, n, 4)},
        {"sizes": lambda n, m: (n * 2 + m, n, m, 1)},
        {"sizes": lambda n, m: None},
        {"op": "relax.add"},
        {"attrs": {"axis": True}},
        {"attrs": {"axis": 1.0}},
        {"attrs": {"axis": (1,)}},
        {"attrs": {"axes": 1}},
        {"swap": True},
        {"kind": ir.DataflowVar},
        {"is_dataflow": False},
    ],
)
def test_differences_in_relax(change):
    assert not both_ways(graph(), graph(**change))


@pytest.mark.parametrize("make", [kernel, graph])
@pytest.mark.parametrize("change", [{"name": "h"}, {"is_private": True}, {"attrs": {"a": None}}])
def test_differences_in_a_function_itself(make, change):
    assert not both_ways(make(), replace(make(), **change))


def test_modules_go_by_name_in_any_order():
    module = ir.IRModule({"f": kernel(), "g": graph()})
    assert both_ways(module, ir.IRModule({"g": graph(), "f": kernel()}))
    assert not both_ways(module, ir.IRModule({"f": kernel()}))
    assert not both_ways(module, ir.IRModule({"f": kernel(swap=True), "g": graph()}))
    assert not both_ways(module, replace(module, attrs={"a": 1}))
    assert not both_ways(ir.GlobalVar("f", ir.AnyType()), ir.GlobalVar("g", ir.AnyType()))


def test_functions_may_share_their_symbols():
    shared = kernel()
    assert both_ways(
        ir.IRModule({"a": shared, "b": shared}), ir.IRModule({"a": kernel(), "b": kernel()})
    )


def loops(outer, first, second, last):
    def loop(var, *body):
        return ir.For(ZERO, ir.scalar(4), var, body)

    return loop(outer, loop(first, ir.Evaluate(first)), loop(second), ir.Evaluate(last))


def test_each_binding_pairs_afresh_until_its_scope_ends():
    i, j, k = map(ir.PrimVar, "ijk")
    assert both_ways(loops(i, i, i, i), loops(i, j, k, i))
    assert not both_ways(loops(i, i, i, i), loops(i, j, k, k))


def test_free_symbols_pair_one_to_one():
    i, j, k = map(ir.PrimVar, "ijk")
    assert both_ways(i - j, j - k)
    assert not both_ways(i - j, k - k)
    assert not both_ways(i, ir.PrimVar("i", "int32"))


def test_deep_expressions_need_no_recursion():
    i, j = map(ir.PrimVar, "ij")
    assert structural_equal(sum([i] * 3000), sum([j] * 3000))
