"""Relax beyond tensor operators: what is read, the types that it gets, and its round trip."""

import base64
import json
import struct
import textwrap

import numpy as np
import pytest

from tvmscript import ScriptError, check, compile, ir, parse, structural_equal

MODULE = """
@I.ir_module
class M:
    I.module_global_infos({
        "vdevice": [I.vdevice("llvm"), I.vdevice("cuda"), I.vdevice("cuda", 1, "shared")],
        "mesh": [R.device_mesh((2, 2), I.Range(0, 4)), R.device_mesh((2,), [4, 5])],
    })
    outside = R.ExternFunc("library.f")

    @T.prim_func(s_tir=True)
    def fill(A: T.Buffer((4, 6), "float32"), B: T.Buffer((4, 6), "float32")):
        B[0, 0] = A[0, 0]

    @R.function(pure=False)
    def main(
        x: R.Tensor((4, 6), "float32"),
        gpu: R.Tensor((4, 6), "float32", "cuda"),
        cpu: R.Tensor((4, 6), "float32", "llvm"),
        split: R.DTensor((4, 6), "float32", "mesh[0]", "S[0], R"),
        copied: R.DTensor((4, 6), "float32", "mesh[0]", "R, R"),
        line: R.DTensor((4, 6), "float32", "mesh[1]", "R"),
        v: R.Tensor((3,), "int64"),
        s: R.Shape(ndim=2),
        o: R.Any,
        p: T.int64,
    ):
        cls = M
%s
        return x
"""
X = 'R.Tensor((4, 6), "float32")'


def module(body):
    return MODULE % textwrap.indent(body, " " * 8)


def last_type(body):
    parsed = parse(module(body))
    return ir.type_of(parsed["main"].body.blocks[-1].bindings[-1].var)


def assert_round_trip(node):
    again = parse(node.script())
    assert structural_equal(node, again) and again.script() == node.script()


def distributed(shape, placement, mesh=0):
    return f'R.DTensor({shape}, "float32", "mesh[{mesh}]", "{placement}")'


TYPES = {
    'R.str("a")': "I.StringType()",
    'R.dtype("int8")': "R.Any",
    "1": 'R.Tensor((), "int32")',
    '(1, 2.5, "a")': "R.Tuple(T.int64, T.float64, I.StringType())",
    "R.null_value()": "R.Any",
    "R.zeros(x.shape, x.dtype)": X,
    'R.call_packed("f", x, 1, "s", (x, 2), mode="fast")': "R.Any",
    'R.call_packed("f", ty_args=[R.Tensor, R.Any])': "R.Tuple(R.Tensor, R.Any)",
    "cls.outside(x)": "R.Any",
    'R.call_pure_packed("f", x, p, ty_args=R.Shape)': "R.Shape",
    f'R.call_inplace_packed("f", x, inplace_indices=0, ty_args={X})': X,
    f'R.call_dps_packed("f", x, [{X}, {X}])': f"R.Tuple({X}, {X})",
    f'R.call_py_func("f", (x, x), out_ty={X})': X,
    'R.call_builtin_with_ctx("f", (x,))': "R.Tuple",
    f"R.call_tir_inplace(cls.fill, (x, x), 1, {X})": X,
    f'R.call_tir_with_grad(cls.fill, x, {X}, te_grad_name="g", te_grad_kwargs={{"k": 1}})': X,
    "R.make_closure(cls.main, (x,))": "R.Any",
    "R.invoke_closure(o, (x,), R.Tensor)": "R.Tensor",
    'R.print(x, p, format="{} {}")': "R.Tuple",
    'R.assert_op(p > 0, [x, p], "{} {}")': "R.Tuple",
    "R.shape_of(x)": "R.Shape([4, 6])",
    "R.size(gpu)": 'R.Tensor((), "int64")',
    "R.shape_to_tensor(s)": 'R.Tensor((2,), "int64")',
    "R.tensor_to_shape(v)": "R.Shape(ndim=3)",
    "R.inspect.tensor_dtype_lanes(x)": "T.uint16",
    "R.inspect.tensor_shape_i(x, 1) + 1": "T.int64",
    'R.builtin.alloc_tensor([4, 6], "float32", 0)': X,
    'R.memory.alloc_tensor(o, 0, s, "int8")': 'R.Tensor(s, "int8")',
    'R.vm.alloc_storage(R.shape([8]), 0, "uint8")': "R.Any",
    "R.memory.kill_tensor(x)": "R.Tuple",
    "R.memory.view(x)": X,
    'R.memory.view(gpu, [48], "int16")': 'R.Tensor((48,), "int16", "cuda")',
    "R.exp(R.reshape(x, s))": 'R.Tensor(s, "float32")',
    "R.permute_dims(R.reshape(x, s))": 'R.Tensor(dtype="float32", ndim=2)',
    "R.add(x, gpu)": 'R.Tensor((4, 6), "float32", "cuda")',
    "R.concat([cpu, gpu])": 'R.Tensor((8, 6), "float32")',
    'R.to_vdevice(cpu, "vdevice:2")': 'R.Tensor((4, 6), "float32", "cuda:1")',
    "R.hint_on_device(x, R.cuda(1))": X,
    "R.ccl.allgather(x, 2)": 'R.Tensor((8, 6), "float32")',
    "R.ccl.scatter_from_worker0(x, 2, 1)": 'R.Tensor((4, 3), "float32")',
    "R.add(copied, split)": distributed((4, 6), "S[0], R"),
    "R.permute_dims(split)": distributed((6, 4), "S[1], R"),
    "R.sum(split, axis=0)": distributed((6,), "R, R"),
    "R.sum(R.permute_dims(split), axis=0)": distributed((4,), "S[0], R"),
    "R.matmul(split, R.permute_dims(copied))": distributed((4, 4), "S[0], R"),
    "R.matmul(R.permute_dims(split), split)": distributed((6, 6), "R, R"),
    "R.ccl.allreduce(split)": distributed((4, 6), "R, R"),
    'R.dist.redistribute(split, "mesh[1]", "S[1]")': distributed((4, 6), "S[1]", 1),
    "R.dist.redistribute_replica_to_shard(line, 2, 0)": distributed((4, 6), "S[0]", 1),
    'R.dist.annotate_sharding(x, "mesh[1]", "S[1]")': X,
    f"R.dist.const(1, {distributed((), 'R', 1)})": distributed((), "R", 1),
}


@pytest.mark.parametrize("value", TYPES)
def test_type_and_round_trip(value):
    parsed = parse(module(f"y = {value}\nz = R.match_cast(o, {TYPES[value]})"))
    *_, inferred, expected = parsed["main"].body.blocks[-1].bindings
    assert structural_equal(ir.type_of(inferred.var), expected.ty)
    assert_round_trip(parsed)


ERRORS = {
    "R.add(cpu, gpu)": "E0220",
    "R.add(split, x)": "E0220",
    "R.add(copied, line)": "E0220",
    'R.to_vdevice(x, "cuda:2")': "E0150",
    'R.dist.redistribute(split, "mesh[2]", "R")': "E0150",
    'R.dist.redistribute(split, "mesh[0]", "R")': "E0222",
    'R.dist.redistribute(split, "mesh[1]", "S[2]")': "E0222",
    'R.dist.annotate_sharding(x, "mesh[1]", "Q")': "E0222",
    f"R.call_tir_inplace(cls.fill, (x, x), 2, {X})": "E0221",
    f"R.call_tir_inplace(cls.fill, (x,), -1, {X})": "E0221",
    f'R.call_inplace_packed("f", v, inplace_indices=0, ty_args={X})': "E0305",
    f'R.call_tir("f", x, {X})': "E0310",
    'R.call_dps_packed("f", x, R.Tensor)': "E0310",
    'R.call_packed("f", ty_args=3)': "E0208",
    "R.assert_op(x)": "E0310",
    "R.assert_op()": "E0302",
    "R.print(x, fromat=1)": "E0302",
    "R.memory.view(x, [25])": "E0306",
    "R.ccl.scatter_from_worker0(x, 3)": "E0306",
    "R.inspect.tensor_shape_i(x, 2)": "E0306",
    "R.layout_transform(x, lambda i, j: (i, 0.5))": "E0105",
    "(lambda a: a)(x, x)": "E0113",
    "(lambda f: f(f))(lambda f: f(f))": "E0107",
}


@pytest.mark.parametrize("value", ERRORS)
def test_errors(value):
    found = check(module(f"y = {value}"))
    assert [each.code for each in found if each.severity == "error"] == [ERRORS[value]]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ('R.to_vdevice(x, "cuda:0")', 'R.to_vdevice(x, "cuda:1")'),
        ('R.call_packed("f")', 'R.call_packed("g")'),
        ('R.match_cast(o, R.Tensor(s, "int8"))', 'R.match_cast(o, R.Tensor("int8", ndim=2))'),
        (f"R.match_cast(o, {X})", f"R.match_cast(o, {distributed((4, 6), 'R', 1)})"),
        (
            "R.layout_transform(x, lambda i, j: (j, i))",
            "R.layout_transform(x, lambda j, i: (j, i))",
        ),
    ],
)
def test_differences_count(a, b):
    assert not structural_equal(parse(module(f"y = {a}")), parse(module(f"y = {b}")))


def test_a_scalar_result_is_a_size():
    parsed = parse(module('n = R.call_packed("f", ty_args=T.int64)\ny = R.zeros([n * 2], "int8")'))
    count, zeros = parsed["main"].body.blocks[0].bindings
    assert ir.find(zeros.var.ty, ir.PrimVar) == [count.var]
    assert_round_trip(parsed)


def test_branches_may_be_only_effects():
    parsed = parse(module("if p > 0:\n    R.print(x)\nelse:\n    y = x\n    R.print(y)"))
    assert len(ir.find(parsed, ir.If)) == 1
    assert_round_trip(parsed)


def test_an_annotation_of_a_nested_call_is_checked_but_not_kept():
    body = 'y: R.Tensor((), "float32") = x * R.exp(x)'
    assert last_type(body).ndim == 2
    assert [each.code for each in check(module(body))] == ["E0205"]


MACRO = """
scale = 2

@R.macro(hygienic=%s)
def repeated(a, axis=0):
    y = R.exp(a)
    return R.concat([y] * scale, axis)

@R.function
def main(y: R.Tensor((4, 6), "float32")):
    scale = I.meta_var(3)
    z = repeated(y, axis=1)
    return z, y
"""


@pytest.mark.parametrize(("hygienic", "width"), [(True, 12), (False, 18)])
def test_macros(hygienic, width):
    function = parse(MACRO % hygienic)
    assert structural_equal(function.ret_ty.fields[0], ir.TensorType((4, width), "float32"))
    assert function.body.output.fields[1] is function.params[0]
    assert_round_trip(function)


def test_a_python_member_is_a_packed_function():
    parsed = parse(
        "@I.ir_module\nclass M(BasePyModule):\n"
        "    @I.pyfunc\n    def helper(self, x):\n        import torch\n"
    )
    assert parsed.externs["helper"].name == "helper" and parsed.attrs == {"base_py_module": True}
    assert_round_trip(parsed)


def with_metadata(data):
    saved = struct.pack("<QQiiiBBHqq", 0xDD5E40F096B4A13F, 0, 1, 0, 1, 0, 16, 1, 2, 4) + data
    nodes = [
        {"type": "ffi.String", "data": "ir.GenericConst"},
        {"type": "ffi.Tensor", "data": base64.b64encode(saved).decode()},
        {"type": "ir.GenericConst", "data": {"value": 1}},
        {"type": "ffi.Array", "data": [2]},
        {"type": "ffi.Map", "data": [0, 3]},
    ]
    return (
        f"metadata = tvm.ir.load_json({json.dumps({'root_index': 4, 'nodes': nodes})!r})\n"
        '@R.function\ndef f():\n    return metadata["ir.GenericConst"][0]\n'
    )


def test_metadata():
    expected = parse('@R.function\ndef f():\n    return R.const([1, -2], "int16")')
    assert structural_equal(parse(with_metadata(struct.pack("<2h", 1, -2))), expected)
    with pytest.raises(ScriptError, match="E0151"):
        parse(with_metadata(b"\0"))


def test_what_inspection_computes():
    built = compile(
        parse(
            '@R.function\ndef main(x: R.Tensor(("n", 3), "float32"), v: R.Tensor((2,), "int64")):\n'
            "    rows = R.inspect.tensor_shape_i(x, 0)\n"
            "    y = R.stop_lift_params(R.hint_on_device(x, R.cpu()))\n"
            "    y = R.memory.ensure_zero_offset(y)\n"
            "    return (\n"
            "        R.reshape(y, R.tensor_to_shape(v)), R.shape_to_tensor(R.shape_of(x)),\n"
            "        R.size(x),\n"
            "        rows * 2, R.inspect.tensor_stride_i(x, 0), R.inspect.tensor_dtype_bits(x),\n"
            "    )\n"
        ),
        target="llvm",
        cache=False,
    )
    x = np.arange(12, dtype="float32").reshape(4, 3)
    reshaped, shape, *numbers = built["main"](x, np.array([2, 6]))
    np.testing.assert_array_equal(reshaped, x.reshape(2, 6))
    assert (shape.tolist(), numbers) == ([4, 3], [12, 8, 3, 32])
