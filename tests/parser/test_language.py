"""What scripts mean. Most tests give a spelling, and a plainer one that must be the same IR."""

from textwrap import dedent, indent

import pytest

from tvmscript import ir
from tvmscript.analysis import structural_equal
from tvmscript.parser import parse

TIR = """
@T.prim_func(s_tir=True)
def f(A: T.Buffer((8,), "float32"), N: T.Buffer((8,), "int32"), n: T.int64, i: T.int32,
      u: T.uint8, w: T.uint32, p: T.bool, x: T.float32, h: T.float16):
"""
RELAX = """
@R.function
def f(x: R.Tensor(("n", 4), "float32"), y: R.Tensor, c: R.Tensor((), "bool")):
"""


def function(head, body):
    return parse(head + indent(dedent(body), "    "))


def assert_same(a, b):
    assert structural_equal(a, b), f"{a.script()}\n{b.script()}"
    assert structural_equal(a, parse(a.script())), a.script()


# The right sides are what TVM 0.27 makes of the left ones.
@pytest.mark.parametrize(
    ("written", "explicit"),
    [
        ("u + 1", 'T.Add(T.Cast("int32", u), 1)'),
        ("w + i", 'T.Add(w, T.Cast("uint32", i))'),
        ("n * 2", "T.Mul(n, T.int64(2))"),
        ("h * 2", "T.Mul(h, T.float16(2))"),
        ("h + 1.5", 'T.Add(T.Cast("float32", h), T.float32(1.5))'),
        ("u < 1", 'T.LT(T.Cast("int32", u), 1)'),
        ("u == 1", "T.EQ(u, T.uint8(1))"),
        ("h == 1.5", "T.EQ(h, T.float16(1.5))"),
        ("u >> 1", "T.RShift(u, T.uint8(1))"),
        ("T.bitwise_and(1, u)", "T.BitwiseAnd(T.uint8(1), u)"),
        ("i + 0", "i"),
        ("-i", "T.Mul(i, -1)"),
        ("7 / 2", "T.float32(3.5)"),
        ("2 ** 31", "T.int64(2147483648)"),
        ("i // 3 % 2", "T.FloorMod(T.FloorDiv(i, 3), 2)"),
        ("T.truncmod(T.truncdiv(i, 3), 2)", "T.Mod(T.Div(i, 3), 2)"),
        ("T.ceildiv(i, 4)", "(i + 4 - 1) // 4"),
        ("0 < i < 4", "T.And(T.LT(0, i), T.LT(i, 4))"),
        ("True and p", "T.And(T.bool(True), p)"),
        ("not T.bool(True)", "T.Not(T.bool(True))"),
        ("x if p else 0", "T.if_then_else(p, x, T.float32(0))"),
        ("x if 1 < 2 else nothing", "x"),
        ("T.abs(i)", "T.Select(i >= 0, i, 0 - i)"),
        ("T.abs(x)", "T.fabs(x)"),
        ("T.float16(x)", 'T.Cast("float16", x)'),
        ("i.astype(A.dtype)", 'T.Cast("float32", i)'),
        ("T.cast(1.5, T.int32)", "1"),
        ("T.min(1, 2)", "1"),
        ('T.min_value("int8")', "T.int8(-128)"),
        ('T.max_value("float16")', "T.float16(65504)"),
        ('T.infinity("float32")', 'T.float32("inf")'),
        ("A.shape[0]", "8"),
        ("sum(A[k] for k in range(2))", "A[0] + A[1]"),
    ],
)
def test_scalars(written, explicit):
    assert_same(function(TIR, f"T.evaluate({written})"), function(TIR, f"T.evaluate({explicit})"))


def test_explicit_nodes_do_not_fold():
    (statement,) = function(TIR, 'T.evaluate(T.Cast("int32", T.Mul(2, 1)))').body
    assert isinstance(statement.value, ir.Cast)
    assert statement.value.value.op is ir.BinaryOp.MUL


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("N[0] = x", 'N[0] = T.Cast("int32", x)'),
        ("A[i] += 1", "A[i] = A[i] + T.float32(1)"),
        (
            "s = 0\nfor k in range(8):\n    s = s + N[k]\n    s *= 2\nN[0] = s",
            "s: T.int32\ns.source[0] = 0\n"
            "for k in range(8):\n    s.source[0] = s + N[k]\n    s.source[0] = s * 2\nN[0] = s",
        ),
        ("s: T.int64 = 3", 's = T.local_scalar("int64")\ns = T.int64(3)'),
        (
            "N[0], N[1] = N[1], N[0]",
            "a: T.let = N[1]\nb: T.let[T.int32] = N[0]\nN[0] = a\nN[1] = b",
        ),
        ("k = T.bind(i * 2)\nN[0] = k", "k: T.let = i * 2\nN[0] = k"),
        ("k = T.meta_var(i * 2)\nN[0] = k", "N[0] = i * 2"),
        (
            "for a, b in T.grid(2, n):\n    N[a] = b",
            "for a in range(0, 2):\n    for b in T.serial(n):\n        N[a] = b",
        ),
        (
            'for k in range(1, n, 2, annotations={"a": [1]}):\n    N[k] = 0',
            'for k in T.serial(T.int64(1), n, step=2, annotations={"a": (1,)}):\n    N[k] = 0',
        ),
        (
            'for k in T.thread_binding(4, "threadIdx.x"):\n    N[k] = 0',
            'for k in T.thread_binding(0, 4, thread="threadIdx.x"):\n    N[k] = 0',
        ),
        (
            "for *rest, c in T.grid(2, 3, 4):\n    for js in T.grid(5, 6):\n"
            "        N[rest[1]] = js[0] + c",
            "for a, b, c, d, e in T.grid(2, 3, 4, 5, 6):\n    N[b] = d + c",
        ),
        ("if 1 > 2:\n    N[0] = 1\nelse:\n    N[0] = 2", "N[0] = 2"),
        ('assert p, "no"', 'assert p, ("RuntimeError", ["no"])'),
        (
            "for k in range(2, 6):\n    with T.sblock():\n"
            '        v = T.axis.remap("R", [k])\n        T.reads([A[v : v + 1], N[:]])',
            'with T.sblock("root"):\n  for k in range(2, 6):\n    with T.sblock(""):\n'
            "        v = T.axis.reduce((2, 6), k)\n        T.reads(A[v], N[0:8])",
        ),
        (
            'B = T.sblock_alloc_buffer(())\nwith T.sblock("b"):\n    B[()] = 0',
            'with T.sblock("root"):\n    B = T.sblock_alloc_buffer((), "float32")\n'
            '    with T.sblock("b"):\n        B[()] = 0',
        ),
        (
            "V = T.decl_buffer((2,), data=A.data)\nV[0] = 1",
            'V = T.decl_buffer([2], "float32", data=A.data, elem_offset=0)\nV[0] = 1',
        ),
    ],
)
def test_tir_statements(written, plain):
    assert_same(function(TIR, written), function(TIR, plain))


def test_loop_fields():
    (loop,) = function(TIR, "for k in T.parallel(3, n + 3):\n    N[k] = 0").body
    assert (loop.kind, loop.var.dtype) == (ir.LoopKind.PARALLEL, "int64")
    assert (loop.start.value, loop.extent.name, loop.step) == (3, "n", None)
    (loop,) = function(TIR, "for k in range(3, -1, -1):\n    N[k] = 0").body
    assert (loop.start.value, loop.extent.value, loop.step.value) == (3, -4, -1)


@pytest.mark.parametrize(
    "text",
    [
        "def f(a: T.handle):\n    n = T.int64()\n    A = T.match_buffer(a, (n,))",
        "def f[n](A: T.Buffer((n,))):",
        'def f(A: T.Buffer[shape, "float32"]):',
    ],
)
def test_sizes_in_tir(text):
    head = 'n = TypeVar("n")\nshape = (n,)\n@T.prim_func\n'
    body = "\n    A[n - 1] = 0"
    assert_same(parse(head + text + body), parse(head + "def f(A: T.Buffer(n)):" + body))


def test_a_quoted_size_is_int32_in_tir_and_int64_in_relax():
    kernel = parse('@T.prim_func\ndef f(A: T.Buffer(("n",))):\n    A[n - 1] = 0')
    assert kernel.params[0].shape[0].dtype == "int32"
    assert function(RELAX, "return x").params[0].ty.shape[0].dtype == "int64"


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (
            "return R.exp(R.exp(x)) + -x * x",
            "a = R.exp(x)\nb = R.exp(a)\nc = R.negative(x)\nd = R.multiply(c, x)\n"
            "e = R.add(b, d)\nreturn e",
        ),
        ("x += x\nreturn x", "z = R.add(x, x)\nreturn z"),
        ("t = (x, y)\na, b = t\nreturn b", "t = R.tuple(x, y)\na = t[0]\nb = t[-1]\nreturn b"),
        ("return (x, y)[1]", "return y"),
        ("n = T.int64()\nreturn R.reshape(x, (n * 4,))", 'return R.reshape(x, R.shape(["n * 4"]))'),
        ("k = n * 2\nreturn R.shape([k])", "k: T.int64 = R.prim_value(n * 2)\nreturn R.shape([k])"),
        ("return x.ty.shape[0]", "return n"),
        ("return R.const([[1, 2.5]])", 'return R.const(((1.0, 2.5),), "float32")'),
        ("return R.const(1), R.const(True)", 'return R.const(1, "int32"), R.const(1, "bool")'),
        (
            "if c:\n    z = R.exp(x)\nelif c:\n    z = x\nelse:\n    z = y\nreturn z",
            "if c:\n    t = R.exp(x)\n    z = t\nelse:\n"
            "    if c:\n        s = x\n    else:\n        s = y\n    z = s\nreturn z",
        ),
        (
            "with R.dataflow():\n    x = R.exp(x)\n    x = R.exp(x)\n    R.output(x)\nreturn x",
            "with R.dataflow():\n    a = R.exp(x)\n    b = R.exp(a)\n    R.output(b)\nreturn b",
        ),
        (
            "with R.dataflow():\n    x = R.exp(x)\n    z = x\n    R.output(z)\nreturn x",
            "with R.dataflow():\n    a = R.exp(x)\n    z = a\n    R.output(z)\nreturn x",
        ),
    ],
)
def test_relax_statements(written, plain):
    assert_same(function(RELAX, written), function(RELAX, plain))


@pytest.mark.parametrize(
    ("annotation", "ty"),
    [
        ("R.Tensor", ir.TensorType()),
        ('R.Tensor("int8", ndim=2)', ir.TensorType(None, "int8", 2)),
        ('R.Tensor(dtype="int8", shape=[2, 3])', ir.TensorType((2, 3), "int8")),
        ("R.Shape([2])", ir.ShapeType((2,))),
        ("R.Shape(ndim=3)", ir.ShapeType(None, 3)),
        ("R.Tuple(R.Any, R.Object)", ir.TupleType((ir.AnyType(), ir.AnyType()))),
        ("R.Tuple([R.Shape])", ir.TupleType((ir.ShapeType(),))),
        ("R.Callable((R.Tensor,), R.Any)", ir.FuncType((ir.TensorType(),), ir.AnyType())),
        ('R.Prim("int32")', ir.PrimType("int32")),
        ("T.float32", ir.PrimType("float32")),
    ],
)
def test_types(annotation, ty):
    parsed = parse(f"@R.function\ndef f(x: {annotation}):\n    return x")
    assert structural_equal(ir.type_of(parsed.params[0]), ty)
    assert structural_equal(parsed, parse(parsed.script()))


def test_sizes_from_match_cast_do_not_reach_the_caller():
    body = 'm = T.int64()\nz = R.match_cast(y, R.Tensor((m, n), "int8"))\nreturn z'
    parsed = function(RELAX, body)
    assert structural_equal(parsed.ret_ty, ir.TensorType(None, "int8", 2))
    assert structural_equal(parsed, parse(parsed.script()))


def test_an_annotation_is_the_type_of_a_call_but_not_of_an_alias():
    parsed = function(RELAX, "a: R.Tensor(ndim=2) = R.exp(x)\nb: R.Tensor = x\nreturn (a, b)")
    assert [field.shape is None for field in parsed.ret_ty.fields] == [True, False]


CALLS = """
@I.ir_module
class Module:
    I.module_attrs({"sizes": [1, 2]})

    @R.function
    def main(x: R.Tensor((5, 2), "float32"), c: R.Tensor((), "bool")):
        R.func_attr({"num_input": 1, "global_symbol": "main"})
        cls = Module

        @R.function
        def again(a: R.Tensor((5, 2), "float32")) -> R.Tensor((5, 2), "float32"):
            if c:
                r = again(a + x)
            else:
                r = a
            return r

        y = R.call_tir(cls.copy, (again(x),), out_ty=R.Tensor((5, 2), "float32"))
        return cls.later(y, c)

    @R.function(private=True)
    def later(x: R.Tensor(("m", 2), "float32"), c: R.Tensor((), "bool")):
        return repeat(x, c)

    @R.function
    def repeat(x: R.Tensor(("k", 2), "float32"), c: R.Tensor((), "bool")) -> R.Tensor(
        ("k", 2), "float32"
    ):
        if c:
            r = Module.repeat(x, c)
        else:
            r = x
        return r

    @T.prim_func(private=True, s_tir=True)
    def copy(a: T.handle, b: T.handle):
        n = T.int64()
        A = T.match_buffer(a, (n, 2))
        B = T.match_buffer(b, (n, 2))
        Module.rows(n, A, B)

    @T.prim_func(private=True, s_tir=True)
    def rows(n: T.int64, A: T.Buffer((n, 2)), B: T.Buffer((n, 2))):
        for i, j in T.grid(n, 2):
            with T.sblock("copy"):
                vi, vj = T.axis.remap("SS", [i, j])
                T.where(i < n)
                T.reads(A[vi, 0:2])
                T.sblock_attr({"note": 1})
                B[vi, vj] = T.max(T.exp(A[vi, vj]), 0)
"""


def test_calls_between_functions():
    module = parse(CALLS)
    assert list(module.functions) == ["main", "later", "repeat", "copy", "rows"]
    assert isinstance(module["main"].ret_ty, ir.AnyType)  # `later` is known by its signature only
    assert (module.attrs, module["main"].attrs) == ({"sizes": (1, 2)}, {"num_input": 1})
    assert module["later"].is_private and not module["main"].is_private
    assert structural_equal(module, parse(module.script()))


def test_statements_and_expressions_have_spans():
    module = parse(CALLS)
    assert [n for n in ir.walk(module) if n.span is None and not isinstance(n, ir.Type)] == []
    (store,) = ir.find(module, ir.BufferStore)
    assert CALLS[store.value.span.start : store.value.span.end] == "T.max(T.exp(A[vi, vj]), 0)"


def test_checks_can_be_turned_off():
    text = (
        "@R.function(check_well_formed=False)\ndef f():\n    m = T.int64()\n    return R.shape([m])"
    )
    assert parse(text).ret_ty.ndim == 1


def test_long_chains():
    assert len(function(RELAX, "return x" + " + x" * 1500).body.blocks[0].bindings) == 1500
    assert len(ir.find(function(TIR, "A[0] = x" + " + x" * 1500), ir.Binary)) == 1500
