"""What TIR's shorter spellings stand for, and what it refuses."""

import textwrap

import pytest

import tvmscript
from tvmscript import ir, parse, structural_equal
from tvmscript.analysis import infer_regions
from tvmscript.registry import get_op

PARAMS = (
    'A: T.Buffer((16, 16)), B: T.Buffer((64,)), N: T.Buffer((64,), "int32"), '
    "n: T.int32, p: T.handle"
)


def function(body, before=""):
    return f"{before}@T.prim_func(s_tir=True)\ndef f({PARAMS}):\n{textwrap.indent(body, '    ')}\n"


def block(body):
    lines = textwrap.indent(body, " " * 8)
    return function(f'for i in range(4):\n    with T.sblock("b"):\n{lines}')


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("B[0:4] = T.broadcast(1, 4)", "B[T.Ramp(0, 1, 4)] = T.Broadcast(T.float32(1), 4)"),
        ("B[0:7:2] = B.vload(8, 'float32x4')", "B[T.Ramp(0, 2, 4)] = B[T.Ramp(8, 1, 4)]"),
        ("N.vstore([n], T.ramp(0, 1, 2) + 1)", "N[n : n + 2] = T.Ramp(0, 1, 2) + T.int32x2(1)"),
        ("V = A.view(-1, 8)", "V = T.decl_buffer((32, 8), data=A.data)"),
        ("V = B.view('int8')", "V = T.decl_buffer((256,), 'int8', data=B.data)"),
        (
            "V = T.decl_buffer(2, data=p, byte_offset=8)",
            "V = T.decl_buffer(2, data=p, elem_offset=2)",
        ),
        (
            "B.access_ptr('rw', offset=4)",
            "T.tvm_access_ptr('float32', B.data, 4, 60, 3, ty='handle')",
        ),
        ("r = A.ptr_to([0, 0])", "r: T.let[T.handle('float32')] = T.address_of(A)"),
        ("v: T.float32[4]", "v = T.alloc_local((4,))"),
        ("x = n", "x = T.local_scalar('int32')\nx = n"),
        ("T.attr(0, 'k', 1)\nN[0] = 1", "with T.attr({'k': 1}):\n    N[0] = 1"),
        (
            "t = T.env_thread('threadIdx.x')\nT.launch_thread(t, 4)\nN[t] = 1",
            "with T.launch_thread('threadIdx.x', 4) as t:\n    N[t] = 1",
        ),
        ("while n > 0:\n    T.evaluate(T.break_loop())", "while n > 0:\n    break"),
        ("T.evaluate(0)\nN[0] = 1", "N[0] = 1"),
        ("for i in range(n, 2 * n + 1):\n    pass", "for i in range(n, n + (1 + n)):\n    pass"),
        ("T.call_extern('f', n, ty='int8')", "T.call_extern('int8', 'f', n)"),
        (
            "T.call_extern('f', n, dtype='int8')",
            "T.Call('tirx.call_extern', ['f', n], ret_ty='int8')",
        ),
        (
            "T.abi_field_get(p, 0, T.TVMStructFieldKind.kDLTensorNDim, ty='int32')",
            "T.tvm_struct_get(p, 0, 4, 'int32')",
        ),
        ("T.throw_last_error()", "T.tvm_throw_last_error()"),
        (
            "T.call_packed('g', B)",
            "T.tvm_call_packed('g', T.stack_make_dltensor(B.data, T.stack_make_shape(64), 0, 1, "
            "'float32', 0))",
        ),
        (
            "T.call_llvm_intrin('int32', 'llvm.ctpop.i32', n)",
            "T.call_llvm_intrin('int32', T.llvm_lookup_intrinsic_id('llvm.ctpop'), n)",
        ),
        (
            "@T.inline\ndef put(i, v=2):\n    N[i] = v + late\n"
            "late = T.meta_var(n)\nput(0)\nput(1, 3)",
            "N[0] = 2 + n\nN[1] = 3 + n",
        ),
        (
            "T.func_attr({'t': T.target('llvm')})",
            "T.func_attr({'t': T.target({'kind': 'llvm', 'keys': ['cpu'], 'tag': ''})})",
        ),
    ],
)
def test_spellings(written, plain):
    assert structural_equal(parse(function(written)), parse(function(plain)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("x: T.int32", "x = T.alloc_local((1,), 'int32')"),
        ("assert n > 0, 'ab'", "assert n > 0, ('RuntimeError', ['a', 'b'])"),
        ("for i in range(n):\n    pass", "for i in range(n + 1):\n    pass"),
        ("T.attr(T.target('llvm'), 'k', 0)", "T.attr(T.target('cuda'), 'k', 0)"),
        (
            "T.attr(T.target('llvm'), 'k', 0)",
            "T.attr(T.target({'kind': 'llvm', 'opt-level': 0}), 'k', 0)",
        ),
    ],
)
def test_differences(one, other):
    assert not structural_equal(parse(function(one)), parse(function(other)))


@pytest.mark.parametrize(
    ("body", "reads", "writes"),
    [
        ("for k in range(4):\n    B[i] = A[i, k * 2 + 1] + A[i, 12]", "A[i, 1:13]", "B[i]"),
        (
            "for k in range(8):\n    if k < 2:\n        B[k] = A[N[k], 0]",
            "A[0:16, 0], N[0:2]",
            "B[0:2]",
        ),
        ("for k in range(n):\n    B[n - 1 - k] = B[k % 3]", "B[0:3]", "B[0:n]"),
        ("x: T.let = i + 1\nB[0:4] = A[x, T.ramp(4, 2, 4)]", "A[i + 1, 4:11]", "B[0:4]"),
        ("with T.init():\n    B[0] = 0\nB[0] = B[0] + A[i, n]", "A[i, n]", "B[0]"),
        (
            "M = T.match_buffer(A[i, 4:8], (4,))\nX = T.sblock_alloc_buffer(1)\nX[0] = M[1]",
            "A[i, 5]",
            "",
        ),
        ("x: T.let = n >> 1\nB[x] = 0", "", "B[0:64]"),
        ("T.evaluate(B.access_ptr('w'))", "", "B[0:64]"),
        (
            "for k in range(4):\n    with T.sblock('c'):\n"
            "        v = T.axis.spatial(16, i * 4 + k)\n        B[v] = 1",
            "",
            "B[i * 4 : i * 4 + 4]",
        ),
    ],
)
def test_inferred_regions(body, reads, writes):
    silent = parse(block(body))
    declared = parse(block(f"T.reads({reads})\nT.writes({writes})\n{body}"))
    assert structural_equal(silent, declared)
    assert not structural_equal(silent, parse(block(f"T.reads(N[63])\n{body}")))
    inferred, stated = infer_regions(ir.find(silent, ir.Block)[1]), ir.find(declared, ir.Block)[1]
    assert structural_equal(ir.Block("", reads=inferred.reads), ir.Block("", reads=stated.reads))
    assert [r.buffer.name for r in inferred.writes] == [r.buffer.name for r in stated.writes]


def test_a_macro_is_hygienic_and_numbers_its_blocks():
    macro = "k = 1\n@T.macro\ndef put(X):\n    with T.sblock('put'):\n        X[k] = 0\n"
    made = parse(function("k = T.meta_var(5)\nput(B)\nput(N)", macro))
    assert [each.name for each in ir.find(made, ir.Block)] == ["root", "put", "put_1"]
    assert [ir.static(each.indices[0]) for each in ir.find(made, ir.BufferStore)] == [1, 1]


def test_a_call_has_its_callees_result():
    module = parse(
        "@I.ir_module\nclass M:\n"
        "    @T.prim_func\n    def main(A: T.Buffer((4,))):\n        A[0] = M.first(A.data)\n"
        "    @T.prim_func\n    def first(p: T.handle('float32')) -> T.float32:\n"
        "        X = T.decl_buffer((1,), data=p)\n        return X[0]\n"
    )
    assert module["main"].body[0].value.dtype == module["first"].ret_dtype == "float32"


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("break", "E0200"),
        ("N[0:4] = T.ramp(0, 1, 8)", "E0419"),
        ("T.evaluate(T.broadcast(1, n))", "E0419"),
        ("T.evaluate(T.Shuffle([T.ramp(0, 1, 2)], [2]))", "E0419"),
        ("N[0] = p + 1", "E0400"),
        ("T.evaluate(T.reinterpret('int8', n))", "E0105"),
        ("X = T.decl_buffer((1,), data=n)", "E0105"),
        ("X = T.Buffer((1,))\nX[0] = 1", "E0422"),
        ("with T.sblock():\n    M = T.match_buffer(A[0:2, 0:4], (4,))", "E0421"),
        ("with T.sblock():\n    M = T.match_buffer(N[0:4], (4,), 'int8')", "E0421"),
        ("T.launch_thread(n, 4)", "E0412"),
        ("T.tvm_struct_get(p, 0, 18, 'int32')", "E0420"),
        ("T.tvm_struct_get(p, 0, 11, 'int32')", "E0420"),
        ("T.tvm_struct_set(p, 0, 0, p)", "E0420"),
        ("T.tvm_stack_alloca('shapes', 1)", "E0420"),
        ("T.tvm_stack_alloca('shape', n)", "E0420"),
        ("T.call_llvm_intrin('int32', 'ctpop', n)", "E0420"),
        ("T.call_ffi_kernel('k', launch_params=['blockIdx.x'])", "E0420"),
        ("T.call_extern('int32')", "E0302"),
        ("T.isnullptr(n)", "E0310"),
    ],
)
def test_errors(body, code):
    assert [d.code for d in tvmscript.check(function(body)) if d.severity == "error"] == [code]


def test_effects_are_marked():
    for name, is_pure in [("call_extern", False), ("abi_field_get", False), ("popcount", True)]:
        assert get_op(f"tirx.{name}").get_attr("FPurity") is is_pure
