"""The builder's frames for threads and attributes give what a script gives."""

from tvmscript import ir, parse, structural_equal
from tvmscript.builder import IRBuilder

SCRIPT = """
@T.prim_func(s_tir=True)
def f(A: T.Buffer((8,), "int32")) -> T.int32:
    t = T.launch_thread("threadIdx.x", 2)
    with T.attr({"k": 1}):
        A[T.Ramp(t * 4, 1, 4)] = T.Broadcast(T.call_extern("int32", "g", A.data), 4)
    return 1
"""


def test_launch_attr_and_return():
    b = IRBuilder()
    with b.prim_func("f") as function:
        function.ret_dtype = "int32"
        buffer = function.param("A", [8], "int32")
        launch = b.launch_thread("threadIdx.x", 2)
        launch.enter_for_rest()
        with b.attr({"k": 1}):
            operands = ir.StringImm("g"), ir.BufferData(buffer)
            value = b.intrinsic("tirx.call_extern", *operands, dtype="int32")
            b.store(buffer, [ir.ramp(launch.var * 4, 1, 4)], value)
        b.return_(1)
    assert not b.frames
    assert structural_equal(function.function, parse(SCRIPT))
