# Relax calls a TIR kernel: how far each of `n` points is from the nearest of 8 centres.
# Try: tvmscript print examples/distances.py --stage fused

from __future__ import annotations

from typing import TypeVar

from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

n = TypeVar("n")


@I.ir_module
class Distances:
    @T.prim_func(private=True, s_tir=True)
    def squared_distances(
        points: T.Buffer((n, 64), "float32"),
        centres: T.Buffer((8, 64), "float32"),
        out: T.Buffer((n, 8), "float32"),
    ):
        for i, j, k in T.grid(n, 8, 64):
            with T.sblock("sum"):
                p, c, d = T.axis.remap("SSR", [i, j, k])
                with T.init():
                    out[p, c] = T.float32(0)
                out[p, c] += (points[p, d] - centres[c, d]) * (points[p, d] - centres[c, d])

    @R.function
    def main(
        points: R.Tensor((n, 64), "float32"), centres: R.Tensor((8, 64), "float32")
    ) -> R.Tensor((n,), "float32"):
        cls = Distances
        with R.dataflow():
            squares = R.call_tir(
                cls.squared_distances, (points, centres), out_ty=R.Tensor((n, 8), "float32")
            )
            nearest = R.sqrt(R.min(squares, axis=1))
            R.output(nearest)
        return nearest
