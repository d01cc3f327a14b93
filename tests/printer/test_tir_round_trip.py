"""TIR that is already in the printer's spelling comes back as the same text and the same IR."""

import textwrap

import pytest

from tvmscript import parse, structural_equal

HEADER = (
    'def f(A: T.Buffer((16, 16), "float32"), B: T.Buffer((64,), "float32"), n: T.int32, '
    'p: T.handle, q: T.handle("float32", "shared")):'
)

BODIES = {
    "vectors": """
        B[T.Ramp(0, 1, 4)] = B[T.Ramp(4, 2, 4)] * T.Broadcast(T.float32(2.0), 4)
        B[T.Ramp(n, 1, 2)] = T.Shuffle([A[1, T.Ramp(0, 1, 4)]], [3, 0])
        B[T.Ramp(0, 1, T.vscale() * 4)] = T.Broadcast(B[0], T.vscale() * 4)
        T.evaluate(T.Cast("int8x4", T.Ramp(n, 1, 4) < T.Broadcast(3, 4)))
        T.masked_load("float32x4", B, T.Ramp(0, 1, 4), T.get_active_lane_mask("boolx4", 0, n))
    """,
    "narrow dtypes": """
        X = T.alloc_buffer((4,), "float8_e4m3fn")
        Y = T.alloc_buffer((4,), "int4")
        X[0] = T.float8_e4m3fn(0.5)
        Y[0] = T.IntImm("int4", 7)
    """,
    "views and pointers": """
        V = T.decl_buffer((4,), "float32", data=B.data, elem_offset=8)
        W = T.decl_buffer((2, 2), "int32", data=V.data, strides=(4, 1), align=16)
        S = T.decl_buffer((4,), "float32", data=q, scope="shared")
        r: T.let[T.handle("float32", "global")] = T.address_of(V[1])
        s: T.let[T.handle] = T.handle_add_byte_offset(T.reinterpret(T.handle().ty, r), 4)
        T.tvm_access_ptr(T.type_annotation("float32"), S.data, 0, 4, 1)
    """,
    "matched regions": """
        offset = T.int32()
        # with T.sblock("root"):
        for i in range(16):
            with T.sblock("row"):
                M = T.match_buffer(A[i, 4:8], (4,), "float32", elem_offset=offset)
                M[0] = T.Cast("float32", offset)
    """,
    "mutable scalars": """
        total: T.int32 = 0
        later: T.float32
        while total < n:
            total = total + 1
            if total:
                continue
            break
        T.evaluate(later.source.data)
        return total
    """,
    "threads and attributes": """
        tx = T.env_thread("threadIdx.x")
        bx = T.launch_thread("blockIdx.x", 2)
        with T.launch_thread(tx, 4):
            B[tx] = T.float32(0.0)
        with T.launch_thread(tx, 4):
            T.tvm_storage_sync("shared", T.bool(False), -1)
        with T.attr(T.comm_reducer(lambda x, y: x + y, [T.float32(0.0)]), "reduce_scope", 0):
            T.tvm_thread_allreduce(T.uint32(1), B[0], T.bool(True), B[1], bx)
        T.attr(T.target("cuda", host=T.target("llvm")), "target", 0)
        T.attr({"note": "text"})
        T.hint(message="fast", level=2)
        B[bx] = T.float32(1.0)
    """,
    "ranges": """
        for i in range(n, 8):
            for j in range(i, i + (8 - i)):
                T.evaluate(j)
    """,
    "let and assert": """
        x = T.int32()
        assert T.Let(x * x, where={x: n + 1}) > 0, ("ValueError", ["a ", "b"])
    """,
    "the ABI": """
        t: T.let[T.handle] = T.tvm_stack_alloca("array", 1)
        T.tvm_struct_set(t, 0, 4, 2)
        B[0] = T.call_extern("float32", "f", T.tvm_struct_get(t, 0, 1, T.handle().ty))
        T.call_llvm_pure_intrin("int32", "llvm.ctpop", n)
        T.call_intrin("float32", "tirx.call_spirv_pure_glsl450", T.uint32(4), B[0])
        T.call_packed("g", T.tvm_stack_make_shape(1, n), "text")
        T.call_cpacked_lowered("g", p, 0, 1)
        T.call_ffi_kernel("k", B.data, 4, launch_params=["blockIdx.x"])
        T.call_intrin("int32", "tirx.tvm_throw_last_error")
    """,
}

STRIDED = """\
@T.prim_func
def f(A_handle: T.handle, B: T.Buffer((4,), "float32x4", strides=(2,), align=8)) -> T.int32:
    n = T.int64()
    s = T.int64()
    A = T.match_buffer(A_handle, (n,), "float32", strides=(s,))
    return T.Cast("int32", s)"""


def script_of(name):
    body = textwrap.indent(textwrap.dedent(BODIES[name]).strip(), "    ")
    return f"@T.prim_func(s_tir=True)\n{HEADER}\n{body}"


@pytest.mark.parametrize("text", [*map(script_of, BODIES), STRIDED], ids=[*BODIES, "strides"])
def test_prints_as_written(text):
    function = parse(text)
    printed = function.script()
    assert printed[printed.index("@") :] == text
    assert structural_equal(function, parse(printed))
