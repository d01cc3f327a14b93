"""Pointers, external calls and the packed calling convention, from TIR."""

import ctypes
from textwrap import dedent

import numpy as np
import pytest

import tvmscript
from programs import assert_close, compile_main, random, tir_text


@pytest.fixture
def callback():
    yield lambda function: tvmscript.register_global_func("test.callback", function)
    tvmscript.remove_global_func("test.callback")


def test_c_functions_and_llvm_intrinsics():
    body = """
        for i in range(5):
            A[i] = T.call_pure_extern("float32", "cbrtf", A[i])
            U[i] = T.call_llvm_pure_intrin("uint32", "llvm.bitreverse", U[i])
        T.call_extern("handle", "memset", T.address_of(A[3]), 0, T.uint64(8))
        A[0] += A[4]
    """
    a, u = random(5), np.uint32([1, 2, 3, 0, 2**31])
    compile_main(tir_text('A: T.Buffer((5,)), U: T.Buffer((5,), "uint32")', body))(a, u)
    assert_close(a, np.cbrt(random(5)) * [1, 1, 1, 0, 0])
    assert u.tolist() == [2**31, 2**30, 3 << 30, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('T.call_extern("int32", "no_such_function")', "no_such_function"),
        ('T.call_extern("int32", "a b")', "not the name of a function"),
        ('T.call_llvm_intrin("int32", "llvm.nonsense", A[0])', "LLVM refuses"),
        ('T.call_llvm_intrin("int32", "llvm.nvvm.read.ptx.sreg.tid.x")', "LLVM refuses"),
        ('T.call_spirv_pure_glsl450("int32", T.uint32(5), A[0])', "no code for"),
        ('T.call_ffi_kernel("kernel", 1, launch_params=["blockIdx.x"])', "no code for"),
    ],
)
def test_a_call_that_cannot_be_made_is_an_error_at_its_line(call, message):
    module = tvmscript.parse(tir_text('A: T.Buffer((1,), "int32")', f"A[0] = {call}"))
    with pytest.raises(tvmscript.ScriptError, match=message) as raised:
        tvmscript.compile(module)
    assert raised.value.diagnostics[0].line == 3


def test_a_packed_call_passes_tensors_scalars_and_strings(callback):
    def scale(tensor, factor, count, label):
        tensor *= factor
        return count + len(label)

    callback(scale)
    body = """
        part = T.decl_buffer((2, 3), data=A.data, elem_offset=2)
        A[0] = T.call_packed("test.callback", part, T.float32(0.5), 7, "four")
        A[1] = A[2]
    """
    a = np.arange(8, dtype="float32")
    compile_main(tir_text("A: T.Buffer((8,))", body))(a)
    assert a.tolist() == [11, 1, 1, 1.5, 2, 2.5, 3, 3.5]


def test_a_callbacks_exception_leaves_a_parallel_loop(callback):
    callback(lambda i: {}[i] if i == 50 else None)
    body = 'for i in T.parallel(99):\n    A[i] = T.call_packed("test.callback", i)'
    with pytest.raises(KeyError, match="50"):
        compile_main(tir_text("A: T.Buffer((99,))", body))(random(99))


PACKED = """
    @I.ir_module
    class Module:
        @T.prim_func
        def first(self: T.handle, args: T.handle, count: T.int32, result: T.handle) -> T.int32:
            T.func_attr({"calling_conv": 1})
            assert count == 1, ("TypeError", ["one argument"])
            given: T.let[T.handle] = T.tvm_struct_get(args, 0, 15, "handle")
            is_object: T.let[T.bool] = T.tvm_struct_get(args, 0, 13, "int32") == 70
            tensor: T.let[T.handle] = T.handle_add_byte_offset(given, T.Select(is_object, 24, 0))
            shape: T.let[T.handle] = T.tvm_struct_get(tensor, 0, 2, "handle")
            T.tvm_struct_set(result, 0, 13, 1)
            T.tvm_struct_set(result, 0, 15, T.tvm_struct_get(shape, 0, 17, "int64"))
            return 0

        @T.prim_func
        def main(A: T.Buffer((6, 2), "int32")):
            A[0, 0] = T.call_cpacked("first", A)
            stack: T.let[T.handle] = T.tvm_stack_alloca("tvm_ffi_any", 2)
            T.tvm_struct_set(stack, 0, 13, 3)
            T.tvm_struct_set(stack, 0, 15, T.float32(2.5))
            A[0, 1] = T.call_packed_lowered("test.callback", stack, 0, 1)
            if A[1, 0] != 0:
                T.call_cpacked_lowered("first", stack, 0, 0)
"""


def test_functions_that_unpack_their_own_arguments(callback):
    callback(lambda x: int(x * 4))
    built, a = tvmscript.compile(tvmscript.parse(dedent(PACKED))), np.zeros((6, 2), "int32")
    assert built["first"](np.zeros(9)) == 9
    built["main"](a)
    assert a[0].tolist() == [6, 10]
    with pytest.raises(TypeError, match="one argument"):
        built["main"](a + 1)
    with pytest.raises(ValueError, match="C-contiguous"):
        built["first"](np.zeros(9)[::2])


def test_throw_last_error_fails_the_call():
    body = "if A[0] < 0:\n    T.tvm_throw_last_error()\nA[0] += 1"
    main, a = compile_main(tir_text("A: T.Buffer((1,))", body)), np.float32([-1])
    with pytest.raises(RuntimeError):
        main(a)
    assert a[0] == -1


def test_a_handle_parameter_takes_a_pointer():
    body = "A = T.decl_buffer((2,), 'int32', data=p)\nreturn A[0] + A[1]"
    main, a = compile_main(tir_text("p: T.handle('int32')", body)), np.int32([30, 12])
    assert main(ctypes.c_void_p(a.ctypes.data)) == 42
    with pytest.raises(TypeError, match="`p` should be a pointer"):
        main(1.5)
