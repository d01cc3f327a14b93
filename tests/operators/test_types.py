"""The types, canonical forms and errors of the built-in operators."""

import contextlib
import itertools
import random
import re
from functools import partial

import pytest

from tvmscript import ir
from tvmscript.arith import evaluate
from tvmscript.compute.recording import record
from tvmscript.diagnostics import ScriptError
from tvmscript.registry import get_op, list_ops
from tvmscript.relations import (
    Solver,
    bind_call,
    infer_call,
    is_base_of,
    is_known,
    scalar_call,
    show,
)

n, m = ir.PrimVar("n"), ir.PrimVar("m")


def T(*shape, dtype="float32"):
    return ir.TensorType(shape, dtype)


def ranked(ndim=-1, dtype="float32"):
    return ir.TensorType(None, dtype, ndim)


def value(arg):
    if isinstance(arg, tuple):
        return tuple(map(value, arg))
    if isinstance(arg, ir.FuncType):
        return ir.GlobalVar("f", arg)
    return ir.Var("x", arg) if isinstance(arg, ir.Type) else arg


def bind(op, *args, **kwargs):
    return bind_call(f"relax.{op}", value(args), kwargs)


def infer(op, *args, exact=False, **kwargs):
    return infer_call(f"relax.{op}", *bind(op, *args, **kwargs), exact=exact)


def kernel(*params):
    return ir.FuncType(params, ir.TupleType(()), is_pure=False)


def same(a, b):
    return is_base_of(a, b) and is_base_of(b, a)


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("add", [T(n, 1, 3), T(m, 1)], T(n, m, 3)),
        ("add", [T(n * 2), T(n + n)], T(2 * n)),
        ("add", [T(n), T(m)], ranked(1)),
        ("add", [T(n), T(4)], ranked(1)),
        ("add", [T(n), T(n + 1)], ranked(1)),
        ("add", [ranked(3), T(2)], ranked(3)),
        ("add", [ranked(), T(2)], ranked()),
        ("add", [T(2, dtype=None), T(2)], T(2, dtype=None)),
        ("add", [T(2, dtype="int32"), 1], T(2, dtype="int32")),
        ("less", [T(2, dtype=None), T(2)], T(2, dtype="bool")),
        ("less", [n, m], ir.PrimType("bool")),
        ("isnan", [ranked(2)], ranked(2, "bool")),
        ("exp", [ranked(2, None)], ranked(2, None)),
        ("astype", [ranked(2), "int8"], ranked(2, "int8")),
        ("matmul", [T(n, 3, 4), T(m, 4, 5)], ranked(3)),
        ("matmul", [ranked(2), T(4)], ranked(1)),
        ("matmul", [ranked(), T(4), "float16"], ranked(-1, "float16")),
        ("matmul", [T(4), T(4, dtype="int8"), "float16"], T(dtype="float16")),
        ("permute_dims", [ranked(), [1, 0]], ranked(2)),
        ("permute_dims", [ranked()], ranked()),
        ("reshape", [T(n, 4), [-1, 2]], T(n * 2, 2)),
        ("reshape", [T(n, m, 4), [-1, m]], T(n * 4, m)),
        ("reshape", [T(n, 4), [0, 2, -1]], T(n, 2, 2)),
        ("reshape", [T(3, 0), [0, 3]], T(0, 3)),
        ("reshape", [ranked(), [2, 3]], T(2, 3)),
        ("reshape", [T(6), ir.ShapeType((2, 3))], T(2, 3)),
        ("sum", [ranked()], T()),
        ("sum", [ranked(), None, True], ranked()),
        ("sum", [ranked(2), None, True], T(1, 1)),
        ("sum", [ranked(2), 1], ranked(1)),
        ("sum", [ranked(2), [0, 1]], T()),
        ("nn.softmax", [ranked(), 7], ranked()),
        ("nn.layer_norm", [ranked(), T(3), ranked(), -1], ranked()),
        ("nn.conv2d", [T(n, 4, m, 8), T(2, 4, 3, 3), 2, [1, 2]], T(n, 2, (m - 1) // 2 + 1, 5)),
        ("nn.conv2d", [ranked(), T(2, 4, 3, 3)], ranked(4)),
        ("nn.max_pool2d", [ranked(), 3], ranked(4)),
        ("nn.max_pool2d", [T(1, 4, m, 2), 3, 2, 0, 1, True], T(1, 4, m // 2, 1)),
        ("nn.max_pool1d", [T(1, 4, m), 2, 3, [0, 4], 1, True], T(1, 4, (m + 4) // 3)),
        ("call_tir", [kernel(T(m), T(m + 1)), T(n), [T(n + 1)]], T(n + 1)),
    ],
)
def test_result_type(op, args, expected):
    assert same(infer(op, *args).ty, expected)


@pytest.mark.parametrize(
    ("op", "args", "code", "message"),
    [
        ("matmul", [T(n, 64), T(32, 3)], "E0306", "R.matmul: the inner sizes are 64 and 32"),
        ("matmul", [T(n), T(n + 1)], "E0306", "are n and n + 1"),
        ("matmul", [T(2, 1, 4), T(3, 4, 1)], "E0306", "batch sizes that are broadcast together"),
        ("matmul", [T(), T(4)], "E0312", "rank 0"),
        ("matmul", [T(4), T(4), "float33"], "E0303", "`out_dtype` must be a dtype"),
        ("add", [T(n, 2), T(m, 3)], "E0306", "are 2 and 3"),
        ("add", [T(2), T(2, dtype="int8")], "E0311", "float32 and int8"),
        ("add", [T(2), ir.ShapeType((2,))], "E0310", "`x2` must be a tensor or scalar"),
        ("exp", [T(2, dtype="int32")], "E0311", "takes floats, not int32"),
        ("exp", [ir.AnyType()], "E0310", "must be a tensor, not R.Any"),
        ("permute_dims", [T(2, 3), [0, -2]], "E0313", "twice"),
        ("permute_dims", [T(2, 3), [0]], "E0312", "rank 1, not 2"),
        ("reshape", [T(3, 4), [5, -1]], "E0306", "numbers of elements are 12 and 10"),
        ("reshape", [T(3, 4), [-1, -1]], "E0314", "only one"),
        ("reshape", [T(3, 4), [-3, -4]], "E0306", "negative"),
        ("reshape", [T(12), [12, 0]], "E0314", "no axis 1"),
        ("reshape", [T(0, 4), [0, -1]], "E0314", "any size"),
        ("reshape", [ranked(2), [-1]], "E0314", "unknown"),
        ("reshape", [T(4), [2**62 + 1, 4]], "E0315", "too many elements"),
        ("nn.max_pool1d", [T(1, 1, 4), 5, 1, 0, 2**62], "E0303", "`dilation` must be below"),
        ("reshape", [T(2), [2.0]], "E0303", "integers"),
        ("sum", [T(2, 3), 2], "E0313", "rank 2 has no axis 2"),
        ("sum", [T(2, 3), "0"], "E0303", "`axis` must be an integer or a list"),
        ("nn.softmax", [T()], "E0313", "no axis -1"),
        ("nn.layer_norm", [T(2, 3), T(3), T(2), -1], "E0306", "`beta` for axis 1 are 3 and 2"),
        ("nn.layer_norm", [T(2, 3), T(1, 3), T(3), -1], "E0312", "`gamma` must have rank 1"),
        ("nn.conv2d", [T(1, 4, 8), T(2, 4, 3, 3)], "E0312", "`data` must have rank 4"),
        ("nn.conv1d", [T(1, 4, 8), T(2, 3, 3)], "E0306", "are 4 and 3"),
        ("nn.conv1d", [T(1, 4, 8), T(3, 2, 3), 1, 0, 1, 2], "E0306", "3 filters cannot be split"),
        ("nn.conv1d", [T(1, 4, 4), T(2, 4, 3), 1, 0, 2], "E0306", "width 5 does not fit"),
        ("nn.conv1d", [T(1, 4, 4), T(2, 4, 3), 0], "E0303", "`strides` must be a positive"),
        ("nn.max_pool2d", [ranked(), 2, 1, [1, 2, 3]], "E0303", "`padding`"),
        ("nn.max_pool1d", [ranked(), 2, 1, 0, 1, False, False, "NCH"], "E0303", "letters NCW"),
        ("call_tir", [kernel(T(4), T(4)), T(5), [T(4)]], "E0309", "argument 1"),
        ("call_tir", [kernel(T(m), T(m)), T(5), [T(4)]], "E0309", "argument 2"),
        ("call_tir", [kernel(T(4)), T(4), [T(4)]], "E0309", "takes 1 argument, but is given 2"),
        ("call_tir", [kernel(T(4)), (), [ranked(1)]], "E0310", "known shape"),
        ("call_tir", [ir.FuncType((T(4),), T(4)), (), [T(4)]], "E0310", "a TIR function"),
    ],
)
def test_error(op, args, code, message):
    with pytest.raises(ScriptError, match=re.escape(message)) as caught:
        infer(op, *args)
    assert [each.code for each in caught.value.diagnostics] == [code]


@pytest.mark.parametrize(
    ("op", "args", "holds"),
    [
        ("add", [T(n), T(m)], lambda n, m: n == m),
        ("add", [T(n, 1), T(4, m)], lambda n, m: n == 4),
        ("matmul", [T(n, 2, m), T(3, 4, 2)], lambda n, m: (n, m) == (3, 4)),
        ("reshape", [T(n, 3), [-1, 2]], lambda n, m: n % 2 == 0),
        ("reshape", [T(n), [m, -1]], lambda n, m: m > 0 and n % m == 0),
        ("reshape", [T(2), [n - 3, m - 3]], lambda n, m: (n, m) in [(4, 5), (5, 4)]),
        ("nn.conv1d", [T(1, n, 5), T(m, 2, 1), 1, 0, 1, 2], lambda n, m: n == 4 and m % 2 == 0),
        ("nn.conv1d", [T(1, 1, n), T(1, 1, m), 2, 1], lambda n, m: m <= n + 2),
        ("nn.max_pool1d", [T(1, 1, n), 4, 2, 0, 1, True], lambda n, m: n >= 3),
        ("call_tir", [kernel(T(n), T(n)), T(m), [T(n - 1)]], lambda n, m: m == n - 1),
    ],
)
def test_conditions_are_exactly_what_the_rule_needs(op, args, holds):
    conditions = infer(op, *args, exact=True).conditions
    for sizes in [{n: a, m: b} for a in range(7) for b in range(7)]:
        assert all(evaluate(c.test, sizes) for c in conditions) == holds(*sizes.values())


def test_a_new_shape_of_unknown_sizes_is_known_by_its_variable():
    shape = ir.Var("s", ir.ShapeType(ndim=2))
    ty = infer("reshape", T(6), shape).ty
    assert (ty.shape, ty.dtype, ty.ndim, ty.shape_var) == (None, "float32", 2, shape)


def test_a_scalar_in_a_new_shape_may_be_negative():
    conditions = infer("reshape", T(4), [n, m], exact=True).conditions
    assert not all(evaluate(each.test, {n: -2, m: -2}) for each in conditions)


@pytest.mark.parametrize(("op", "dtype"), [("bitwise_and", "float32"), ("atan2", "int32")])
def test_some_dtypes_are_refused_only_when_compiling(op, dtype):
    operands = T(2, dtype=dtype), T(2, dtype=dtype)
    assert infer(op, *operands).ty.dtype == dtype
    with pytest.raises(ScriptError, match=f"not {dtype}"):
        infer(op, *operands, exact=True)


def test_short_and_full_spellings_have_one_canonical_form():
    _, short, _ = bind("nn.conv2d", ranked(), ranked(), padding=[1, 2], strides=ir.scalar(2))
    assert short == {
        "strides": (2, 2),
        "padding": (1, 2, 1, 2),
        "dilation": (1, 1),
        "groups": 1,
        "data_layout": "NCHW",
        "kernel_layout": "OIHW",
        "out_layout": "NCHW",
        "out_dtype": None,
    }
    assert bind("nn.conv2d", ranked(), ranked(), **short)[1] == short


def test_call_tir_gives_a_tuple_for_several_results():
    callee = kernel(T(m), ir.PrimType("int64"), T(m), T(2))
    ty = infer("call_tir", callee, (T(n), 3), out_ty=[T(n), T(2)]).ty
    assert same(ty, ir.TupleType((T(n), T(2))))


@pytest.mark.parametrize(
    ("op", "others", "result", "operand"),
    [
        ("nn.relu", [], T(n, 3), T(n, 3)),
        ("add", [T(3)], T(n, 3), T(n, 3)),
        ("less", [T(3)], T(3, dtype="bool"), T(3)),
        ("matmul", [T(4, 5)], T(n, 5), T(n, 4)),
        ("permute_dims", [[1, 2, 0]], T(2, 3, 4), T(4, 2, 3)),
        ("nn.softmax", [], T(n, 3), T(n, 3)),
    ],
)
def test_an_operand_is_solved_from_the_result(op, others, result, operand):
    solver, unknown = Solver(), ir.IncompleteType()
    operands, attrs, _ = bind(op, unknown, *others)
    solver.unify(solver.add_call(f"relax.{op}", map(ir.type_of, operands), attrs), result)
    assert solver.solve()
    assert same(solver.resolve(unknown), operand)


def is_built_in(relation):
    return getattr(relation, "func", relation).__module__.startswith("tvmscript.")


def test_every_built_in_operator_is_described():
    ops = [op for op in map(get_op, list_ops()) if any(map(is_built_in, op.relations.values()))]
    assert len(ops) > 100
    for op in ops:
        assert op.description
        assert all(argument.description for argument in op.arguments)


COMPUTED = [op for op in map(get_op, list_ops()) if op.get_attr("compute")]
COMPUTED = [op for op in COMPUTED if any(map(is_built_in, op.relations.values()))]


def plausible(attribute):
    """The first of some common values that an attribute takes."""
    for candidate in (-1, 1, "int8", "i"):
        with contextlib.suppress(ValueError):
            attribute.convert(candidate)
            return candidate
    return None


def attempt(op, operands, exact):
    """A call's attributes and type, or None if it is refused with a proper error."""
    required = {each.name: plausible(each) for each in op.attributes if each.required}
    try:
        operands, attrs, _ = bind_call(op, operands, required)
        return op.make_attrs(attrs), infer_call(op.name, operands, attrs, exact=exact).ty
    except ScriptError as error:
        assert error.diagnostics[0].code not in ("E0307", "E0308"), error
        return None


@pytest.mark.parametrize("op", COMPUTED, ids=lambda op: op.name)
def test_a_relation_copes_with_any_operands(op):
    types = [ranked(-1, None), ranked(0), ranked(3), T(), T(0), T(n, 2), ir.PrimType("float32")]
    types += [ir.ShapeType(), ir.IncompleteType()]
    draw = partial(random.Random(0).choices, types, k=op.num_inputs)
    few = itertools.product(types, repeat=op.num_inputs)
    for operands in few if op.num_inputs <= 2 else (tuple(draw()) for _ in range(150)):
        attempt(op, value(operands), exact=False)


def test_a_rule_gives_the_inferred_type_for_every_dtype():
    """For each operator that takes operands which are all alike."""
    accepted = set()
    for op, dtype in itertools.product(COMPUTED, ir.dtypes.NUMERIC):
        rank = next((int(digit) + 2 for digit in re.findall(r"(\d)d(?:$|_)", op.name)), 1)
        operands = [ir.Buffer("x", (n,) * rank, dtype)] * op.num_inputs
        loose = attempt(op, operands, exact=False)  # some shapes depend on data
        typed = loose and is_known(loose[1]) and attempt(op, operands, exact=True)
        if typed and all(each.type.startswith("Tensor") for each in op.arguments):
            attrs, out = typed
            result, _ = record(partial(op.get_attr("compute"), out, attrs, *operands))
            result = ir.Tuple(result) if isinstance(result, tuple) else result
            assert is_base_of(out, ir.type_of(result)), (op.name, dtype)
            accepted.add(op.name)
    assert len(accepted) > 100


i, f, d = ir.PrimVar("i", "int32"), ir.PrimVar("f", "float32"), ir.PrimVar("d", "float64")


@pytest.mark.parametrize(
    ("name", "args", "expected"),
    [
        ("exp", [d], ir.intrinsic("exp", d)),
        ("exp", [i], ir.intrinsic("exp", ir.cast(i, "float32"))),
        ("pow", [2, f], ir.intrinsic("pow", ir.const(2, "float32"), f)),
        ("fma", [f, d, i], ir.intrinsic("fma", ir.cast(f, "float64"), d, i)),
        ("isnan", [f], ir.PrimCall("tirx.isnan", (f,), "bool")),
        ("isfinite", [i], ir.const(True, "bool")),
        ("floor", [i], i),
        ("round", [2.5], ir.const(2, "float32")),
        ("fabs", [-2], ir.const(2, "int32")),
    ],
)
def test_scalar_intrinsic(name, args, expected):
    result = scalar_call(f"tirx.{name}", args)
    assert ir.fingerprint(result) == ir.fingerprint(expected), show(result)


@pytest.mark.parametrize("args", [[], [f, f], ["f"], [ir.Buffer("A", ())]])
def test_scalar_intrinsic_refuses(args):
    with pytest.raises(ScriptError, match=r"T\.exp"):
        scalar_call("tirx.exp", args)
