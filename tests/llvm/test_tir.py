"""TIR that users wrote and scheduled themselves."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

from programs import assert_close, compile_main, random, tir_text

SIZED = 'A: T.Buffer(("n",), "float32"), B: T.Buffer(("n",), "float32")'


def run(params, body, *args):
    compile_main(tir_text(params, body))(*args)


@pytest.mark.parametrize("kind", ["range", "T.parallel", "T.vectorized", "T.unroll"])
def test_each_kind_of_loop_covers_its_range(kind):
    a, b = random(45), np.zeros(45, "float32")
    body = f"for i in {kind}(2, 41):\n    B[i] = A[i - 1] + A[44 - i] * A[i * i % 45]"
    run("A: T.Buffer((45,)), B: T.Buffer((45,))", body, a, b)
    i, wanted = np.arange(2, 41), np.zeros(45)
    wanted[i] = a[i - 1] + a[44 - i] * a[i * i % 45]
    assert_close(b, wanted)


def test_a_recurrence_runs_in_order():
    a, b = random(50), np.zeros(50, "float32")
    body = """
        n = T.int32()
        B[n - 1] = A[n - 1]
        for i in range(n - 2, -1, -1):
            B[i] = B[i + 1] + A[i]
    """
    run(SIZED, body, a, b)
    np.testing.assert_array_equal(b, np.cumsum(a[::-1])[::-1])


def test_a_plain_sum_of_floats_keeps_its_order():
    a, b = random(1000) * np.float32(1e4) ** random(1000, seed=1), np.zeros(1, "float32")
    run("A: T.Buffer((1000,)), B: T.Buffer((1,))", "for i in range(1000):\n    B[0] += A[i]", a, b)
    assert b[0] == np.cumsum(a)[-1]


def test_while_if_and_mutable_scalars():
    body = """
        for i in T.parallel(6):
            x = A[i]
            A[i] = 0
            while x != 1:
                if x % 2 == 0:
                    x = x // 2
                else:
                    x = x * 3 + 1
                A[i] += 1
    """
    a = np.int32([1, 2, 3, 6, 7, 27])
    run('A: T.Buffer((6,), "int32")', body, a)
    assert a.tolist() == [0, 1, 7, 8, 16, 111]


@pytest.mark.parametrize("divisor", ["B[i]", "7", "8", "-3"])
def test_integer_division_floors_or_truncates(divisor):
    a = np.int32([-(2**31), -15, -14, -1, 0, 1, 14, 15, 2**31 - 1])
    b = np.int32([3, 4, -7, 2, -5, -2, 7, -4, -1]) if divisor == "B[i]" else np.int32([divisor] * 9)
    out = np.zeros((3, 9), "int32")
    body = f"""
        for i in T.vectorized(9):
            C[0, i] = A[i] // {divisor}
            C[1, i] = A[i] % {divisor}
            C[2, i] = T.truncmod(A[i], {divisor})
    """
    params = 'A: T.Buffer((9,), "int32"), B: T.Buffer((9,), "int32"), C: T.Buffer((3, 9), "int32")'
    run(params, body, a, b, out)
    np.testing.assert_array_equal(out, [a // b, a % b, np.fmod(a, b)])


def test_a_division_in_an_unchosen_branch_does_not_raise():
    a = np.int32([0, 2, 0, 5, 1, 0, 3, 0, 0, 4, 0])
    body = "for i in range(11):\n    A[i] = T.if_then_else(A[i] != 0, 60 // A[i], -1)"
    run('A: T.Buffer((11,), "int32")', body, a)
    assert a.tolist() == [-1, 30, -1, 12, 60, -1, 20, -1, -1, 15, -1]


def before_a_guard_page(values):
    """A copy of an array that ends where unreadable memory starts."""
    memory = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    array = np.ndarray(values.shape, values.dtype, memory, mmap.PAGESIZE - values.nbytes)
    array[...] = values
    end = ctypes.c_void_p(array.ctypes.data + values.nbytes)
    assert ctypes.CDLL(None).mprotect(end, mmap.PAGESIZE, 0) == 0
    return array


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("size", [21, '"n"'])
def test_tails_and_guards_touch_nothing_past_the_end(size):
    body = """
        for i in range(B.shape[0]):
            B[i] = T.if_then_else(i + 3 < B.shape[0], A[i + 3], A[i]) + A[B.shape[0] - 1]
        for i in T.vectorized((B.shape[0] + 1) // 2):
            B[i] += A[2 * i]
    """
    a, b = before_a_guard_page(random(21)), before_a_guard_page(np.zeros(21, "float32"))
    run(f"A: T.Buffer(({size},)), B: T.Buffer(({size},))", body, a, b)
    wanted = np.concatenate([a[3:], a[-3:]]) + a[-1]
    wanted[:11] += a[::2]
    assert_close(b, wanted)


def test_a_blocks_buffer_is_private_to_each_parallel_iteration():
    body = """
        row = T.sblock_alloc_buffer((500,))
        for i in T.parallel(400):
            for j in range(500):
                with T.sblock("copy"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    row[vj] = A[vi, vj]
            for j in range(500):
                with T.sblock("flip"):
                    vi, vj = T.axis.remap("SS", [i, j])
                    A[vi, vj] = row[499 - vj]
    """
    a = random(400, 500)
    compile_main(tir_text("A: T.Buffer((400, 500))", body), {"kind": "llvm", "num-cores": 4})(a)
    np.testing.assert_array_equal(a, random(400, 500)[:, ::-1])


def test_views_and_calls_that_overlap_run_as_written():
    main = compile_main("""
        @I.ir_module
        class Module:
            @T.prim_func(private=True)
            def copy(X: T.Buffer((19,)), Y: T.Buffer((19,))):
                for i in range(19):
                    Y[i] = X[i] + 1

            @T.prim_func
            def main(A: T.Buffer((20,)), B: T.Buffer((20,))):
                head = T.decl_buffer((19,), data=A.data)
                tail = T.decl_buffer((19,), data=A.data, elem_offset=1)
                Module.copy(head, tail)
                rest = T.decl_buffer((19,), data=B.data, elem_offset=1)
                for i in range(19):
                    rest[i] = B[i] + 1
    """)
    a, b = np.zeros(20, "float32"), np.zeros(20, "float32")
    main(a, b)
    assert a.tolist() == b.tolist() == list(range(20))


def test_a_failed_assert_raises_its_kind_from_any_thread():
    body = """
        for i in T.parallel(99):
            assert A[i] < 9, ("IndexError", ['too "big"'])
            A[i] += 1
    """
    main, a = compile_main(tir_text("A: T.Buffer((99,))", body)), np.zeros(99, "float32")
    main(a)
    a[70] = 9
    with pytest.raises(IndexError, match=r':4:\d+: too "big"'):
        main(a)


def test_a_failed_allocation_raises_and_the_next_call_works():
    body = "t = T.alloc_buffer((n,))\nt[0] = A[0]\nt[n - 1] = A[0] + 1\nA[0] = t[0] + t[n - 1]"
    main, a = compile_main(tir_text("n: T.int64, A: T.Buffer((1,))", body)), np.ones(1, "float32")
    with pytest.raises(MemoryError, match="`t`"):
        main(2**60, a)
    main(10, a)
    assert a[0] == 3


def test_scalar_parameters_of_each_kind():
    params = "A: T.Buffer((4,), 'float64'), a: T.float32, b: T.int8, c: T.bool, d: T.float64"
    a = np.zeros(4)
    run(params, "A[0] = a\nA[1] = b\nA[2] = c\nA[3] = d", a, 0.5, -3, True, 0.1)
    assert a.tolist() == [0.5, -3, 1, 0.1]


def test_a_blocks_buffer_is_private_under_a_condition_too():
    body = """
        cell = T.sblock_alloc_buffer((1,))
        if A[0] == 0:
            for i in T.parallel(500_000):
                with T.sblock("count"):
                    v = T.axis.spatial(500_000, i)
                    cell[0] = A[v]
                    for j in range(T.Cast("int32", A[v]) % 2 + 3):
                        cell[0] += 1
                    A[v] = cell[0]
    """
    a = np.arange(500_000, dtype="float32")
    compile_main(tir_text("A: T.Buffer((500_000,))", body), {"kind": "llvm", "num-cores": 4})(a)
    np.testing.assert_array_equal(a, np.arange(500_000) + np.arange(500_000) % 2 + 3)


def test_a_blocks_buffer_carries_totals_across_a_reduce_loop():
    body = """
        total = T.sblock_alloc_buffer((50_000,))
        for t in range(3):
            for i in T.parallel(50_000):
                with T.sblock("scan"):
                    vt, vi = T.axis.remap("RS", [t, i])
                    with T.init():
                        total[vi] = T.float32(0)
                    total[vi] += A[vt, vi]
                    A[vt, vi] = total[vi]
    """
    a = random(3, 50_000)
    run("A: T.Buffer((3, 50_000))", body, a)
    np.testing.assert_array_equal(a, random(3, 50_000).cumsum(0))


def test_and_and_or_guard_their_second_operand():
    body = """
        for i in range(11):
            B[i] = T.Select(A[i] != 0 and 60 // A[i] > 15, 1, 0)
            B[i] += T.Select(A[i] == 0 or 60 // A[i] > 25, 2, 0)
    """
    a, b = np.int32([0, 2, 0, 5, 1, 0, 3, 0, 0, 4, 0]), np.zeros(11, "int32")
    run('A: T.Buffer((11,), "int32"), B: T.Buffer((11,), "int32")', body, a, b)
    assert b.tolist() == [2, 3, 2, 0, 3, 2, 1, 2, 2, 0, 2]


def test_a_long_chain_of_names():
    names = "".join(f"    x{n + 1}: T.let = x{n} + 1\n" for n in range(600))
    body = f"for i in range(9):\n    x0: T.let = B[i]\n{names}    A[i] = x600"
    a = np.zeros(9, "float32")
    run("A: T.Buffer((9,)), B: T.Buffer((9,))", body, a, np.ones(9, "float32"))
    assert a.tolist() == [601] * 9
