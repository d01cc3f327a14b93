import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tvmscript
from programs import assert_close, compile_main, random, relax_text, softmax, tir_text

A, B = random(96, 128), random(128, 96)
LAYER = relax_text("return R.nn.softmax(R.matmul(a, b))", a=A, b=B)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("llvm -mtriple=x86_64-linux-gnu", r"mulps\s.*xmm"),
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=haswell", r"vfmadd\d+ps\s.*ymm"),
        ("llvm -mtriple=x86_64-linux-gnu -mcpu=skylake-avx512", r"vfmadd\d+ps\s.*zmm"),
        ("llvm -mtriple=aarch64-linux-gnu", r"fmla\s+v\d+\.4s"),
    ],
)
def test_the_vector_width_comes_from_the_target(target, instruction):
    assembly = tvmscript.emit(tvmscript.parse(LAYER), target, format="asm")
    assert len(re.findall(instruction, assembly)) >= 8
    assert "expf" not in assembly


def test_code_for_another_architecture_is_not_run():
    host = tvmscript.Target("llvm").attrs["mtriple"]
    other = "aarch64-linux-gnu" if host.startswith("x86") else "x86_64-linux-gnu"
    with pytest.raises(ValueError, match="cannot run on this machine"):
        compile_main(LAYER, {"kind": "llvm", "mtriple": other})


def test_a_target_describes_itself():
    target = tvmscript.Target("llvm")
    assert tvmscript.Target(target.export()) == target
    assert target.attrs["num-cores"] >= 1


def test_threads_are_used_only_where_allowed_and_worth_it():
    def forks(text, cores):
        code = tvmscript.emit(tvmscript.parse(text), {"kind": "llvm", "num-cores": cores})
        return re.findall(r"call void @tvmscript_parallel_for\(.*, i32 (\d+)\)", code)

    assert set(forks(LAYER, 3)) == {"3"}
    assert not forks(LAYER, 1)
    assert not forks(relax_text("return a + a", a=random(100)), 3)


@pytest.mark.parametrize("cores", [1, 2, 7])
def test_many_threads_call_one_function_at_once(cores):
    main = compile_main(LAYER, {"kind": "llvm", "num-cores": cores})
    scales = np.linspace(0, 0.1, 40, dtype="float32")
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda scale: main(A * scale, B), scales))
    for scale, got in zip(scales, results, strict=True):
        assert_close(got, softmax(A * scale @ B))


def test_python_runs_while_compiled_code_does():
    # The kernel counts until this thread stops it, which it can do only without the GIL.
    body = "while S[0] == 0 and S[1] < T.int64(2_000_000_000):\n    S[1] += 1"
    main, state = compile_main(tir_text('S: T.Buffer((2,), "int64")', body)), np.zeros(2, "int64")
    worker = threading.Thread(target=main, args=(state,))
    worker.start()
    while worker.is_alive() and state[1] == 0:
        pass
    seen, state[0] = int(state[1]), 1
    worker.join()
    assert 0 < seen < 2_000_000_000


def test_any_text_can_name_a_function():
    function = tvmscript.parse(LAYER.replace("main", "größe"))
    assert_close(tvmscript.compile(function)["größe"](A / 9, B), softmax(A / 9 @ B))
