"""The operators that describe, place and allocate tensors, compiled from scripts."""

import numpy as np
import pytest

import tvmscript
from operators.calling import compare, drawing, given, run

t = drawing()
STORAGE = 'R.memory.alloc_storage(R.shape([24]), 0, "global", "float32")'
VM_STORAGE = 'R.vm.alloc_storage(R.shape([24]), 0, "uint8")'
CASES = [
    ("size(x)", np.size, [t("n", 3)]),
    ("shape_to_tensor(R.shape_of(x))", lambda x: [7, 3], [t("n", 3)]),
    ("reshape(x, R.tensor_to_shape(y))", np.reshape, [t("m", 2), given([3, 4], "int64")]),
    ("builtin.stop_lift_params(x)", lambda x: x, [t("n")]),
    ("memory.ensure_zero_offset(x)", lambda x: x, [t("n")]),
    ("hint_on_device(x, R.cpu())", lambda x: x, [t("n")]),
    ('builtin.alloc_tensor(R.shape([2, 3]), "int8", 0)', lambda: np.zeros((2, 3)), []),
    (f'memory.alloc_tensor({STORAGE}, 0, R.shape([6]), "float32")', lambda: np.zeros(6), []),
    (f'vm.alloc_tensor({VM_STORAGE}, 0, R.shape([6]), "float32")', lambda: np.zeros(6), []),
]


@pytest.mark.parametrize(("call", "reference", "params"), CASES)
def test_agrees_with_numpy(call, reference, params):
    compare(call, reference, params)


@pytest.mark.parametrize(
    ("call", "dtype", "expected"),
    [
        ("R.inspect.tensor_ndim(x)", "float32", 3),
        ("R.inspect.tensor_dtype_code(x)", "int8", 0),
        ("R.inspect.tensor_dtype_code(x)", "uint16", 1),
        ("R.inspect.tensor_dtype_code(x)", "float64", 2),
        ("R.inspect.tensor_dtype_code(x)", "bfloat16", 4),
        ("R.inspect.tensor_dtype_code(x)", "bool", 6),
        ("R.inspect.tensor_dtype_bits(x)", "float16", 16),
        ("R.inspect.tensor_dtype_lanes(x)", "float32", 1),
        ("R.inspect.tensor_byte_offset(x)", "float32", 0),
        ("R.inspect.tensor_elem_offset(x)", "float32", 0),
        ("R.inspect.tensor_shape_i(x, 1)", "float32", 7),
        ("R.inspect.tensor_stride_i(x, 0)", "float32", 21),
    ],
)
def test_a_property(call, dtype, expected):
    assert run(call.removeprefix("R."), [t(2, "n", 3, dtype=dtype)]) == expected


@pytest.mark.parametrize(
    "statement",
    [
        "R.memory.kill_tensor(y)",
        f"R.memory.kill_storage({STORAGE})",
        "R.vm.kill_object(y)",
        'z = R.to_vdevice(z, "llvm")',
    ],
)
def test_a_result_outlives_what_made_it(statement):
    text = f"""
@I.ir_module
class Module:
    I.module_global_infos({{"vdevice": [I.vdevice("llvm")]}})

    @R.function(pure=False)
    def main(x: R.Tensor((3,), "int32")):
        y = x + x
        z = y * x
        {statement}
        return z
"""
    main = tvmscript.compile(tvmscript.parse(text), cache=False)["main"]
    assert main(np.array([1, 2, 3], "int32")).tolist() == [2, 8, 18]
