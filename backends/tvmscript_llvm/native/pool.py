"""The thread pool, as LLVM IR that needs only the C library. `pool.ll` tells how it works."""

from importlib.resources import files

from .machine import Machine

PARALLEL_FOR = "tvmscript_parallel_for"
"""Calls `void task(ptr closure, i64 begin, i64 end)` on ranges that cover `[0, count)` once.

It uses at most `threads` threads, the caller included, and returns when all ranges are done.
"""

PARALLEL_FOR_DECLARATION = (
    f"declare void @{PARALLEL_FOR}(ptr %task, ptr %closure, i64 %count, i32 %threads)"
)

_SPIN_HINTS = {
    "x86_64": "call void @llvm.x86.sse2.pause()",
    "aarch64": "call void @llvm.aarch64.isb(i32 15)",
}

_SERIAL_POOL = f"""
define void @{PARALLEL_FOR}(ptr %task, ptr %closure, i64 %count, i32 %threads) nounwind {{
  %any = icmp sgt i64 %count, 0
  br i1 %any, label %run, label %done
run:
  call void %task(ptr %closure, i64 0, i64 %count)
  br label %done
done:
  ret void
}}
"""


def pool_ir(machine: Machine) -> str:
    """A module, without `target` lines, that defines `PARALLEL_FOR`. Threads need Linux."""
    if "linux" not in machine.triple:
        return _SERIAL_POOL
    text = files(__package__).joinpath("pool.ll").read_text("utf-8")
    return text.replace("SPIN_HINT", _SPIN_HINTS[machine.architecture])
