"""What TVM has under `T`, `R` and `I` and our IR cannot hold, so that it is refused by name."""

from fnmatch import fnmatchcase

RENAMED = {
    "tvm.script.tir": "import `tirx`",
    "T.block": "write `T.sblock`",
    "T.block_attr": "write `T.sblock_attr`",
    "T.allocate": "write `T.alloc_buffer`",
    "T.LetStmt": "write `x: T.let = value`",
    "T.var": "write `n = T.int32()`",
    "T.buffer_decl": "write `T.decl_buffer`",
    "T.function": "write `T.prim_func`",
    "T.Tensor": "write `T.Buffer`",
    "T.alloc_tensor": "write `T.alloc_buffer`",
    "T.dynamic": "write `TypeVar`",
}

ARGUMENTS = {"T.serial(unroll)", "T.serial(dtype)", "T.bind(var)"}

_PATTERNS = {
    "intrinsics": "T.*_profile_intrinsic T.q_multiply_shift* T.clz T.popcount",
    "nodes built by hand": "T.Call T.Var T.Range T.BufferLoad T.buffer T.buffer_store",
    "a spelling of another TVM version": " ".join(RENAMED) + " T.ret T.realize T.allocate_const",
    "vectors": (
        "T.[Rr]amp T.[Bb]roadcast T.get_active_lane_mask "
        "T.Shuffle T.*[0-9]x[0-9]* T.vscale T.vector* T.boolx*"
    ),
    "narrow dtypes": "T.float8_* T.float6_* T.float4_* T.int4 T.uint4",
    "macros": "T.macro T.inline T.jit T.constexpr T.meta_class R.emit_te",
    "TVM's helpers for GPU kernels": "T.*Pool T.alloc_*_frag T.ExecScope T.ScopeIdDef",
    "ABI operations": "T.tvm_* T.abi_* T.gpu_* T.anylist_* T.TVM* T.ffi_*",
    "pointers": "T.address_of T.Ptr T.ptr T.isnullptr T.*_byte_offset T.void T.type_annotation",
    "casts of bits": "T.reinterpret",
    "packed and external calls": ("T.call_* "),
    "jumps": "T.break_loop T.continue_loop T.Return T.thread_return",
    "attribute statements and hints": "T.attr T.assume T.undef T.likely T.ignore_loop_partition",
    "reducers and index maps": "T.comm_reducer T.Reduce T.iter_var T.Let",
    "strings and dtypes as values": "T.StringImm",
    "devices and targets": "T.target",
}


def feature_of(path: str) -> str | None:
    """The unsupported feature that a name belongs to, if any."""
    for feature, patterns in _PATTERNS.items():
        if any(fnmatchcase(path, pattern) for pattern in patterns.split()):
            return feature
    return None
