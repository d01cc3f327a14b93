# ruff: noqa: F821 (an annotation such as `v: T.float32[4]` binds its name)
from tvm.script import tirx as T


@T.prim_func
def instructions(A: T.Buffer((64,), "float32"), far: T.uint64):
    T.device_entry()
    tx = T.thread_id([32])
    stage = T.alloc_shared((64,), "float32")
    barrier = T.shared_scalar("uint64")
    done = T.local_scalar("uint32")
    v: T.float32[4]
    half: T.u32[4]
    T.ptx.mbarrier.init.shared.b64(T.address_of(barrier), 1)
    T.ptx["cp.async.cg.shared.global"](stage.ptr_to([tx]), A.ptr_to([tx]), 16, tx < 8)
    T.ptx.cp.async_.wait_group(0)
    T.ptx.mbarrier.try_wait.parity.shared__cta.b64(done, T.address_of(barrier), 0)
    T.ptx.ld.shared.v4.f32(*[v[i] for i in range(4)], T.ptx.addr(stage.data, 16))
    T.ptx.ld.global_.nc.f32(v[0], far, pred=done, preserve_dst=True)
    T.ptx.selp.f32(v[1], v[1], 0.0, T.ptx.pred(done))
    T.ptx.cvt.rn.f16x2.f32(half[0], v[0], v[1])
    T.ptx.mov.b64(done, T.ptx.SINK, far)
    T.ptx["mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"](
        *[v[i] for i in range(4)], half[0], half[1], half[2], 0.0, 0.0, 0.0, 0.0
    )
    A[tx] = T.cuda.__shfl_xor_sync(T.uint32(0xFFFFFFFF), v[0], 1, 32)
    A[tx] = T.cuda.func_call("twice", v[0], source_code="/* ... */\n", return_type="float32")
    T.cuda.wait_until(done, A.data, lambda seen: seen > 0)
    T.cuda.tcgen05.encode_instr_descriptor(
        half.data, d_dtype="float32", a_dtype="float16", b_dtype="float16",
        M=128, N=64, K=16, trans_a=False, trans_b=True,
    )  # fmt: skip
    T.nvshmem.putmem_nbi.warp(A.data, A.data, 4, T.nvshmem.my_pe())
    T.metal.simd_shuffle_up(v[0], 1)
    T.nki.activation(stage[tx], A[tx], "exp", scale=2.0)
