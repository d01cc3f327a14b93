"""A whole LLVM module, with an entry point for each public function."""

from typing import NamedTuple

from tvmscript import ir
from tvmscript.diagnostics import Span
from tvmscript.lowering import Program
from tvmscript_llvm.codegen.function import write_function
from tvmscript_llvm.codegen.routines import (
    CONSTANTS,
    IDLE_WORKSPACE,
    RAISE_STATUS,
    routine_symbol,
    write_routine,
)
from tvmscript_llvm.codegen.unit import Failure, Unit
from tvmscript_llvm.codegen.values import POINTER, held_dtype, register_type
from tvmscript_llvm.native import Machine

_TRAILER = """
attributes #0 = { nounwind }
!0 = !{!"branch_weights", i32 1, i32 4000}
"""


class Code(NamedTuple):
    """LLVM IR without `target` lines.

    An entry point is `i32 (ptr)`. It takes an array of 8-byte slots, each a buffer's address or a
    scalar as it is in memory. It returns 0, a place in `failures` counted from 1, or -1 after
    raising. `routines` has the symbol of each public packed function.
    """

    text: str
    entry_points: dict[str, str]
    routines: dict[str, str]
    failures: list[Failure]
    externs: dict[str, Span | None]


def generate(module: ir.IRModule, machine: Machine, program: Program | None = None) -> Code:
    """The code of a scheduled module, and of the host `program` that it was lowered from."""
    functions = {name: f for name, f in module.functions.items() if isinstance(f, ir.PrimFunc)}
    unit, entry_points = Unit(machine, functions), {}
    for name in program.public if program else ():
        unit.packed_symbols[name] = routine_symbol(unit, name)
    for name, function in functions.items():
        write_function(unit, function)
        if not function.is_private and (program is None or name not in program.segments):
            symbol = entry_points[name] = unit.symbol(("entry", name), f"{name}_entry")
            unit.definitions[symbol] = _entry_point(symbol, unit.symbol(name, name), function)
    if program is not None:
        for routine in program.routines.values():
            write_routine(unit, program, routine)
        unit.definitions[RAISE_STATUS] = _host_globals(unit, program)
    text = "\n".join(unit.definitions.values()) + _TRAILER
    return Code(text, entry_points, unit.packed_symbols, unit.failures, unit.externs)


def _host_globals(unit: Unit, program: Program) -> str:
    """The host's variables, and the function that raises the failure that a status stands for."""
    constants = sum(len(segment.constants) for segment in program.segments.values())
    texts = [unit.text(text) for each in unit.failures for text in (each.kind, each.text)]
    fail = unit.declare("tvmscript_fail", "i32", "ptr", "ptr", *["i64"] * 6)
    return f"""@{CONSTANTS} = global [{constants + 1} x ptr] zeroinitializer
@{IDLE_WORKSPACE} = global ptr null
@failures = private constant [{len(texts)} x ptr] [{", ".join(map(str, texts))}]

define internal i32 @{RAISE_STATUS}(i32 %status) #0 {{
  %unreported = icmp sgt i32 %status, 0
  br i1 %unreported, label %raise, label %done, !prof !0
raise:
  %place = sub i32 %status, 1
  %kind_at = getelementptr [2 x ptr], ptr @failures, i32 %place, i32 0
  %text_at = getelementptr [2 x ptr], ptr @failures, i32 %place, i32 1
  %kind = load ptr, ptr %kind_at
  %text = load i64, ptr %text_at
  %raised = {fail}(ptr %kind, {unit.text("%s")}, i64 %text{", i64 0" * 5})
  ret i32 %raised
done:
  ret i32 %status
}}
"""


def _entry_point(symbol: str, callee: str, function: ir.PrimFunc) -> str:
    lines, passed = ["%status = alloca i32", "store i32 0, ptr %status"], ["ptr %status"]
    for place, param in enumerate(function.params):
        held = register_type(POINTER if isinstance(param, ir.Buffer) else held_dtype(param.dtype))
        lines.append(f"%slot{place} = getelementptr i64, ptr %slots, i64 {place}")
        lines.append(f"%p{place} = load {held}, ptr %slot{place}")
        passed.append(f"{held} %p{place}")
    lines += [f"call void @{callee}({', '.join(passed)})", "%result = load i32, ptr %status"]
    body = "".join(f"  {line}\n" for line in lines)
    return f"define i32 @{symbol}(ptr %slots) #0 {{\n{body}  ret i32 %result\n}}\n"
