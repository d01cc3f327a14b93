# A plain TIR function, which updates `y` in place.
# Try: tvmscript run examples/saxpy.py --input alpha=0.5 --dim n=1000

from __future__ import annotations

from typing import TypeVar

from tvm.script import tirx as T

n = TypeVar("n")


@T.prim_func
def saxpy(alpha: T.float32, x: T.Buffer((n,), "float32"), y: T.Buffer((n,), "float32")):
    for i in range(n):
        y[i] = alpha * x[i] + y[i]
