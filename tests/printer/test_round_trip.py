"""What is printed parses to the same IR, and prints the same again."""

import math
import random

import pytest

from tvmscript import ir
from tvmscript.analysis import structural_equal
from tvmscript.ir import dtypes
from tvmscript.parser import parse

Op = ir.BinaryOp

STATEMENTS = """
n = TypeVar("n")
@I.ir_module
class Module:
    I.module_attrs({"version": 1, "tags": ["a", 2.5, None], "limit": T.int64(3)})

    @T.prim_func(private=True, s_tir=True)
    def fill(k: T.int64, A: T.Buffer((k, "k + 1"), "float32")):
        A[0, 0] = T.float32(1e-5)

    @T.prim_func(s_tir=True)
    def main(A: T.Buffer((n, "n + 1"), "float32"), B: T.Buffer(("q", "q * 2"), "int32"), s: T.float32):
        q = T.int32()
        T.func_attr({"tirx.noalias": True, "scale": T.float32(1)})
        acc = T.alloc_buffer((), "float32", scope="local")
        view = T.decl_buffer((n,), "float32", data=A.data, elem_offset=n * 2)
        last: T.let[T.int64] = n - 1
        assert n > 0, ("ValueError", ["it is \\"empty\\"\\n"])
        Module.fill(n, A)
        for i in range(2, q):
            for j in T.serial(i, i + 4, step=2, annotations={"pragma": 1}):
                B[i, j] = ~B[j, i] & 3 | i << 2
        for i, j in T.grid(q, 2):
            for k in range(i):
                for t in T.thread_binding(4, thread="threadIdx.x"):
                    B[i, j] = T.truncdiv(k, 2) + T.truncmod(t, 3)
        for i in T.parallel(1, n):
            for j in T.unroll(2):
                for k in T.vectorized(4):
                    view[i] = T.exp(A[j, k]) / s
        while s > acc[()] and not s < 3:
            acc[()] = T.if_then_else(last > 0, view[last], T.float32("-inf"))
        if n == 1:
            T.evaluate(0)
        elif n == 2:
            B[0, 0] = T.Select(s < 0, 1, -1)
        else:
            B[0, 0] = T.Cast("int32", s)
"""  # noqa: E501

BLOCKS = """
@T.prim_func(s_tir=True)
def blocks(A: T.Buffer((8, 8), "float32"), B: T.Buffer((8,), "float32")):
    C = T.sblock_alloc_buffer((8,), "float16", scope="shared")
    for i, j in T.grid(8, 8):
        with T.sblock("sum"):
            vi, vj = T.axis.remap("SR", [i, j])
            T.reads(A[vi, 0:8], A[vi : vi + 2, vj])
            T.writes()
            with T.init():
                B[vi] = 0
            B[vi] = B[vi] + A[vi, vj]
    for i, j in T.grid(3, 4):
        with T.sblock("tail"):
            a = T.axis.spatial((1, 8), i * 4 + j)
            b = T.axis.spatial(9, i)
            c = T.axis.scan(4, j)
            T.where(i * 4 + j < 8)
            T.sblock_attr({"axis": 3})
            D = T.sblock_alloc_buffer((1,))
            D[0] = C[a] + A[b, c]
"""

OWN_ROOT = """
@T.prim_func(s_tir=True)
def rooted(A: T.Buffer((1,), "float32")):
    with T.sblock("root"):
        with T.sblock("inner"):
            A[0] = 1
"""

GRAPHS = """
n = TypeVar("n")
@I.ir_module
class Module:
    @T.prim_func(private=True, s_tir=True)
    def two(A: T.Buffer((n,), "float32"), B: T.Buffer((n,), "float32"), C: T.Buffer((n,), "float32")):
        for i in range(n):
            B[i] = A[i]
            C[i] = A[i]

    @R.function(private=True, pure=False)
    def anything(a: R.Any, s: R.Shape([n, 2]), t: R.Tuple(R.Tensor(ndim=2), R.Tensor), k: T.int64):
        return (a, (s,), t[0], R.shape([k * 2, n]), R.tuple())

    @R.function
    def main(x: R.Tensor((n,), "float32"), w: R.Tensor(("n * 2",), "float32"), c: R.Tensor((), "bool")):
        R.func_attr({"num_input": 1})
        k = T.int64()
        y = R.match_cast(w, R.Tensor((k,), "float32"))
        with R.dataflow():
            pair = R.call_tir(Module.two, (x,), out_ty=[R.Tensor((n,), "float32"), R.Tensor((n,), "float32")])
            x = R.add(pair[0], R.const(0.1, "float32"))
            x = R.nn.softmax(R.reshape(x, (1, n)), axis=0)
            R.output(x)
        if c:
            z = R.add(R.add(y, y), y)
        else:
            z = y
        return (x, z)
"""  # noqa: E501

CLOSURE = """
@R.function
def outer(x: R.Tensor(("n",), "float32")):
    @R.function
    def inner(y: R.Tensor(("m", "n"), "float32")) -> R.Tensor(("m", "n"), "float32"):
        return R.add(x, y)

    return inner
"""


def assert_round_trips(node):
    text = node.script()
    again = parse(text)
    assert structural_equal(node, again), text
    assert again.script() == text


@pytest.mark.parametrize("name", ["STATEMENTS", "BLOCKS", "OWN_ROOT", "GRAPHS", "CLOSURE"])
def test_scripts(name):
    assert_round_trips(parse(globals()[name]))


def random_scalar(rng, dtype, depth, variables):
    """Any well-typed tree, also one that the parser would fold if it were printed plainly."""

    def below(kind=dtype):
        return random_scalar(rng, kind, rng.randrange(depth), variables)

    is_float = dtypes.is_float(dtype)
    if depth == 0:
        numbers = [0, 1, 1, -1, 2, 2**31, -(2**31)]
        if is_float:
            numbers = [0, 1, 1, -1, -0.0, 0.1, 1e-7, math.inf, -math.inf, math.nan]
        number = rng.choice(numbers) % 2**32 if dtype == "uint32" else rng.choice(numbers)
        return variables[dtype] if rng.random() < 0.6 else ir.const(number, dtype)
    roll = rng.random()
    if roll < 0.1:
        return ir.Cast(below(rng.choice([each for each in variables if each != dtype])), dtype)
    if roll < 0.2:
        return ir.Select(below("bool"), below(), below(), dtype)
    if roll < 0.3 and not is_float:
        return ir.Not(below(), dtype)
    if dtype == "bool" and roll < 0.7:
        kind = rng.choice(list(variables))
        return ir.Binary(rng.choice(sorted(ir.COMPARISONS)), below(kind), below(kind), dtype)
    ops = [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN, Op.MAX]
    if dtype == "bool":
        ops = [Op.AND, Op.OR]
    elif not is_float:
        ops = [op for op in Op if op not in (*ir.COMPARISONS, Op.AND, Op.OR)]
    return ir.Binary(rng.choice(ops), below(), below(), dtype)


def random_kernel(seed):
    rng = random.Random(seed)
    kinds = ("int32", "int64", "uint32", "bool", "float32", "float16")
    variables = {dtype: ir.PrimVar(rng.choice(["x", "T", "if", ""]), dtype) for dtype in kinds}
    values = [random_scalar(rng, rng.choice(kinds), 4, variables) for _ in range(10)]
    body = tuple(ir.Bind(value, ir.PrimVar("x", value.dtype)) for value in values)
    return ir.PrimFunc("f", tuple(variables.values()), body)


@pytest.mark.parametrize("seed", range(30))
def test_random_scalars(seed):
    assert_round_trips(random_kernel(seed))


@pytest.mark.parametrize("dtype", dtypes.NUMERIC)
def test_constants_keep_their_bits(dtype):
    rng = random.Random(dtype)
    values = [rng.uniform(-1, 1) * 10 ** rng.randint(-8, 8) for _ in range(18)]
    special = [-0.0, math.inf, -math.inf, math.nan, -math.nan, 1e-45]
    values += special if dtypes.is_float(dtype) else [0, 1, -1, *dtypes.limits(dtype), 2]
    value = ir.Constant(dtypes.encode(values, dtype), (2, 3, 4), dtype)
    assert_round_trips(ir.Function("f", (), ir.SeqExpr((), value), ir.type_of(value)))


def test_a_long_chain_of_namesakes():
    ty = ir.TensorType((2,), "float32")
    chain = [ir.Var("x", ty) for _ in range(1200)]
    bindings = tuple(map(ir.VarBinding, chain[:-1], chain[1:]))
    body = ir.SeqExpr((ir.BindingBlock(bindings),), chain[-1])
    assert_round_trips(ir.Function("f", (chain[0],), body, ty))


def test_functions_keep_their_names():
    names = ("range", "cls", "größe")
    assert_round_trips(ir.IRModule({name: ir.PrimFunc(name, (), ()) for name in names}))
