"""Memory and forks, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and forks")

PRELUDE = '''
import os, numpy as np, tvmscript
from programs import compile_main

tvmscript.register_global_func("identity", lambda x: x)
main = compile_main("""
    @R.function(pure=False)
    def main(x: R.Tensor(("n", 64), "int32"), d: R.Tensor((), "int32"), c: R.Tensor((), "bool")):
        y = R.floor_divide(R.matmul(R.matmul(x, R.permute_dims(x)), x), d)
        if c:
            z = R.call_packed("identity", (y, x), ty_args=R.Any)
        else:
            z = (y, R.shape_of(y))
        return z
""", {"kind": "llvm", "num-cores": 2})
one, zero, yes, no = np.array(1, "int32"), np.array(0, "int32"), np.array(True), np.array(False)
'''


def printed(code):
    command = [sys.executable, "-c", PRELUDE + code]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_memory_stays_flat_over_100_000_calls_of_which_half_fail():
    grown, failures = printed("""
x, failures = np.ones((2, 64), "int32"), 0
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
for turn in range(26_000):
    if turn == 1_000:
        before = resident()
    for args in ((x, one, no), (x, one, yes), (x, zero, no), (x, x, no)):
        try:
            main(*args)
        except (ZeroDivisionError, ValueError):
            failures += 1
print(resident() - before, failures)
""")
    assert int(failures) == 52_000
    # The smallest leak, of one 32-byte allocation in one kind of call, would be 800 kB.
    assert int(grown) < 400_000


def test_a_call_works_in_a_forked_child():
    assert printed("""
x = np.ones((300, 64), "int32")
main(x, one, no)
import warnings; warnings.simplefilter("ignore", DeprecationWarning)
if (child := os.fork()) == 0:
    os._exit(0 if (main(x, one, no)[0] == 300 * 64).all() else 1)
print(os.waitpid(child, 0)[1], main(x, one, no)[0][0, 0])
""") == ["0", "19200"]
