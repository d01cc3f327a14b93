"""Running a host program in Python, for backends that make only its kernels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from tvmscript import ir
from tvmscript.arith import evaluate
from tvmscript.ir import dtypes
from tvmscript.lowering import Program, host
from tvmscript.registry import get_global_func
from tvmscript.runtime.arguments import (
    as_fields,
    as_number,
    as_shape,
    check_tensor,
    require_writable,
    separate,
    wrong_size,
)
from tvmscript.runtime.arrays import (
    Array,
    allocate,
    as_array,
    compact_copy,
    is_compact,
    numpy_dtype,
)
from tvmscript.runtime.compiled import CompiledModule
from tvmscript.runtime.constants import Kernels, load_constants
from tvmscript.runtime.errors import exception, placed


def execute_in_python(
    program: Program, kernels: Kernels, params: Mapping[str, Array]
) -> CompiledModule:
    executor = _Executor(program, kernels, params)
    return CompiledModule({name: partial(executor.call, name) for name in program.public})


class _Executor:
    def __init__(self, program: Program, kernels: Kernels, params: Mapping[str, Array]) -> None:
        self.program = program
        self.kernels = kernels
        self.constants = {
            name: dict(zip(each.constants, load_constants(each, kernels, params), strict=True))
            for name, each in program.segments.items()
        }

    def call(self, name: str, *args: object) -> Any:
        routine = self.program.routines[name]
        if routine.is_raw:
            raise ValueError(f"`{name}` has the packed calling convention, which needs `llvm`")
        if len(args) != len(routine.params):
            raise TypeError(f"{routine.wrong_count}{len(args) - routine.captured}")
        return _Frame(self, dict(zip(routine.params, args, strict=True))).block(routine.body)


class _Frame:
    def __init__(self, executor: _Executor, values: dict[Any, Any]) -> None:
        self.executor = executor
        self.values = values

    def block(self, block: host.Block) -> object:
        for instruction in block.instructions:
            if isinstance(instruction, host.Take):
                self._take(instruction, self.values[instruction.source])
            else:
                self._execute(instruction)
        return None if block.result is None else self._operand(block.result)

    def _execute(self, instruction: host.Instruction) -> None:
        values = self.values
        match instruction:
            case host.Let(value, var):
                values[var] = self._scalar(value)
            case host.Check(test, message, error) if not self._scalar(test):
                parts = (p if isinstance(p, str) else str(self._scalar(p)) for p in message)
                raise exception(error, placed("".join(parts), instruction.span))
            case host.Separate(written, others):
                for buffer in written:
                    require_writable(values[buffer], f"`{buffer.name}`")
                for other in separate(written, others, values.__getitem__):
                    values[other] = compact_copy(values[other])
            case host.Allocate(buffer):
                self._allocate(buffer)
            case host.Run(name):
                segment = self.executor.program.segments[name]
                for buffer in ir.find((segment.fresh, segment.workspace), ir.Buffer):
                    self._allocate(buffer)
                known = values | self.executor.constants[name]
                self.executor.kernels[name](*(known[param] for param in segment.run.params))
            case host.Invoke(callee, args, result):
                values[result] = self._operand(callee)(*map(self._operand, args))
            case host.Branch(condition, if_true, if_false, result):
                values[result] = self.block(if_true if self._scalar(condition) else if_false)

    def _operand(self, operand: ir.Expr) -> Any:
        match operand:
            case ir.Tuple(parts) | ir.ShapeExpr(parts):
                return tuple(map(self._operand, parts))
            case ir.StringValue(text) | ir.DtypeValue(text):
                return text
            case ir.Call():
                return None
            case ir.ExternFunc(name):
                return get_global_func(name)
            case host.Closure(name, captures):
                return partial(self.executor.call, name, *map(self._operand, captures))
            case ir.PrimExpr():
                return self._scalar(operand)
        return self.values[operand]

    def _scalar(self, expr: ir.PrimExpr) -> Any:
        if all(part.dtype == dtypes.INDEX for part in ir.find(expr, ir.PrimExpr)) and not ir.find(
            expr, ir.Buffer
        ):
            return evaluate(expr, self.values)
        result = ir.rewrite(expr, self._fold)
        if not isinstance(result, (ir.IntImm, ir.FloatImm)):
            raise ArithmeticError(f"`{expr.script()}` has no value for these arguments")
        return bool(result.value) if expr.dtype == "bool" else result.value

    def _fold(self, node: ir.Node) -> ir.Node | None:
        match node:
            case ir.PrimVar():
                return ir.const(self.values[node], node.dtype)
            case ir.BufferLoad(buffer, indices):
                return ir.const(self.values[buffer][tuple(map(ir.static, indices))], node.dtype)
            case ir.Binary(op, a, b):
                return ir.binary(op, a, b)
            case ir.Cast(value, dtype):
                return ir.cast(value, dtype)
            case ir.Not(value):
                return ir.invert(value)
            case ir.Select(condition, a, b):
                return ir.select(condition, a, b, lazy=True)
        return None

    def _allocate(self, buffer: ir.Buffer) -> None:
        shape = tuple(map(self._scalar, buffer.shape))
        self.values[buffer] = allocate(shape, numpy_dtype(buffer.dtype))

    def _take(self, take: host.Take, value: Any) -> None:
        subject, values = take.subject, self.values
        match take:
            case host.TakeTensor():
                self._take_tensor(take, as_array(value, subject))
            case host.TakeScalar(var=var):
                values[var] = as_number(value, subject, var.dtype)
            case host.TakeShape(sizes=sizes):
                values.update(zip(sizes, as_shape(value, subject, len(sizes)), strict=True))
            case host.TakeTuple(fields=fields):
                values.update(zip(fields, as_fields(value, subject, len(fields)), strict=True))

    def _take_tensor(self, take: host.TakeTensor, array: Array) -> None:
        subject, sizes = take.subject, take.sizes
        rank = None if sizes is None else len(sizes)
        check_tensor(subject, array.dtype.name, array.ndim, take.dtype, rank)
        for place, (size, given) in enumerate(zip(sizes or (), array.shape, strict=False)):
            if not isinstance(size, ir.IntImm):
                self.values[size] = given
            elif size.value != given:
                raise wrong_size(f"dimension {place} of {subject}", size.value, given)
        if take.is_written:
            require_writable(array, subject)
        if not is_compact(array):
            array = compact_copy(array)
            array.flags.writeable = False  # Writing to a copy would be lost.
        self.values[take.buffer] = array
