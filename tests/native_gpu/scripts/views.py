from tvm.script import tirx as T
from tvm.tirx.layout import Axis


@T.prim_func
def views(A: T.Buffer((8, 16, 4), "float32")):
    T.device_entry()
    w = T.warp_id([4])
    flat = A.view(-1)
    halves = A.view("float16")
    turned = A.permute(2, 0, 1)
    mine = A.tile((1, (-1, 4, 2)))[:, w, :]
    odd = A.sub[3, 1::2]
    mixed = A.rearrange("(a b) c d -> b (c a) d", a=2)
    sbuf = T.alloc_buffer((256, 32), scope="trn.sbuf", layout="PF", allocated_addr=0)
    sbuf[0, 0] = halves[0, 0, 7] + turned[3, 7, 15] + mine[7, 3, 3] + odd[7, 3] + mixed[3, 31, 3]
    cells = T.meta_var(T.TileLayout(T.S[(128, 64) : (1 @ Axis.TLane, 1 @ Axis.TCol)]))
    tensor = T.decl_buffer((128, 64), "float16", scope="tmem", allocated_addr=8, layout=cells)
    T.tile.zero(tensor.sub[:, w * 16 : w * 16 + 16])
    flat[511] = sbuf[0, 0]
