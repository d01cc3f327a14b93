"""A whole LLVM module, with an entry point for each public function."""

from typing import NamedTuple

from tvmscript import ir
from tvmscript_llvm.codegen.function import write_function
from tvmscript_llvm.codegen.unit import Failure, Unit
from tvmscript_llvm.codegen.values import POINTER, register_type
from tvmscript_llvm.native import Machine

_TRAILER = """
attributes #0 = { nounwind }
!0 = !{!"branch_weights", i32 1, i32 4000}
"""


class Code(NamedTuple):
    """LLVM IR without `target` lines.

    An entry point is `i32 (ptr)`. It takes an array of 8-byte slots, each a buffer's address or a
    scalar as it is in memory. It returns 0, or a place in `failures` counted from 1.
    """

    text: str
    entry_points: dict[str, str]
    failures: list[Failure]


def generate(module: ir.IRModule, machine: Machine) -> Code:
    """The code of a scheduled module."""
    unit, entry_points = Unit(machine), {}
    for name, function in module.functions.items():
        assert isinstance(function, ir.PrimFunc)
        write_function(unit, function)
        if not function.is_private:
            symbol = entry_points[name] = unit.symbol(("entry", name), f"{name}_entry")
            unit.definitions[symbol] = _entry_point(symbol, unit.symbol(name, name), function)
    return Code("\n".join(unit.definitions.values()) + _TRAILER, entry_points, unit.failures)


def _entry_point(symbol: str, callee: str, function: ir.PrimFunc) -> str:
    lines, passed = ["%status = alloca i32", "store i32 0, ptr %status"], ["ptr %status"]
    for place, param in enumerate(function.params):
        held = register_type(POINTER if isinstance(param, ir.Buffer) else param.dtype)
        lines.append(f"%slot{place} = getelementptr i64, ptr %slots, i64 {place}")
        lines.append(f"%p{place} = load {held}, ptr %slot{place}")
        passed.append(f"{held} %p{place}")
    lines += [f"call void @{callee}({', '.join(passed)})", "%result = load i32, ptr %status"]
    body = "".join(f"  {line}\n" for line in lines)
    return f"define i32 @{symbol}(ptr %slots) #0 {{\n{body}  ret i32 %result\n}}\n"
