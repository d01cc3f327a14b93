from tvm.script import tirx as T
from tvm.script.tirx import tile as Tx
from tvm.tirx.layout import Axis, ComposeLayout, R, S, TileLayout

SWIZZLED = ComposeLayout(3, 3, 3, TileLayout(S[64, 64]))
FRAGMENT = TileLayout(S[(2, 32, 64) : (1 @ Axis.warpid, 1 @ Axis.laneid, 1)])


@T.prim_func
def product(
    A: T.Buffer((256, 256), "float16"),
    B: T.Buffer((256, 256), "float16"),
    C: T.Buffer((256, 256), "float32", layout=None),
):
    T.device_entry()
    bx, by = T.cta_id([4, 4])
    T.warp_id([2])
    lane = T.lane_id([32], dtype="uint32")
    tx = T.thread_id()
    a = T.alloc_shared((64, 64), "float16", layout=SWIZZLED)
    b = T.alloc_shared((64, 64), "float16", layout=SWIZZLED)
    acc = T.alloc_local((64, 64), layout=FRAGMENT)
    top = T.alloc_local((64,), layout=TileLayout(S[64 : 1 @ Axis.tx] + R[2:64] + 3 @ Axis.bx + 1))
    Tx.cta.zero(acc)
    for k in range(4):
        Tx.cta.copy(a, A[bx * 64 : bx * 64 + 64, k * 64 : k * 64 + 64])
        Tx.cta.copy_async(b, B.chunk((4, 4))[k, by], dispatch="tma_auto", stages=[1, 2])
        T.cuda.cta_sync()
        Tx.cta.gemm(acc, a, b, acc, beta=1.0, workspace={"scratch": a})
    Tx.wg.max(top, acc, axes=1)
    Tx.warp.exp(acc, scale=0.5)
    Tx.select(acc, acc, 0.0, lambda i, j: i >= j)
    Tx.unary_reduce(acc, top, acc, "exp", "sum")
    Tx.fill(acc[0, 3:4], 1.0)
    row = acc.local()
    row[tx] = T.cuda.warp_sum(row[lane])
    Tx.cta.copy(C[bx * 64 : bx * 64 + 64, by * 64 : by * 64 + 64], acc)
