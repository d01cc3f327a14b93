"""The code of TIR statements."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from tvmscript import ir, loops
from tvmscript.ir import BinaryOp, LoopKind, dtypes
from tvmscript.lowering import ALIGNMENT, NO_ALIAS
from tvmscript_llvm.codegen import access
from tvmscript_llvm.codegen.arithmetic import STATUS, Arithmetic
from tvmscript_llvm.codegen.expressions import Expressions, Ranges
from tvmscript_llvm.codegen.unit import Failure, Unit
from tvmscript_llvm.codegen.values import POINTER, Value, lane_list, literal
from tvmscript_llvm.codegen.writer import EVERYTHING, Writer
from tvmscript_llvm.native import PARALLEL_FOR, PARALLEL_FOR_DECLARATION
from tvmscript_llvm.vectors import WORTH_SHARING, can_vectorise, lanes_for

_STACK_BYTES = 160 << 10
_MOST_UNROLLED = 512


def write_function(unit: Unit, function: ir.PrimFunc) -> None:
    """Add a lowered function without blocks to the unit. Its buffers are passed as pointers."""
    buffers = [param for param in function.params if isinstance(param, ir.Buffer)]
    roots: dict[ir.Buffer, Hashable] = dict.fromkeys(buffers, "parameters")
    if function.attrs.get(NO_ALIAS):
        roots.clear()
    roots |= {view: roots.get(root, root) for view, root in loops.view_roots(function.body).items()}
    code = _Function(unit, function.name, Ranges(buffers), lambda buffer: roots.get(buffer, buffer))
    params = [
        Value(f"%p{place}", POINTER if isinstance(param, ir.Buffer) else param.dtype)
        for place, param in enumerate(function.params)
    ]
    code.values.symbols.update(zip(function.params, params, strict=True))
    code.body(function.body)
    code.finish(unit.symbol(function.name, function.name), [STATUS, *params])


class _Function:
    def __init__(
        self, unit: Unit, name: str, ranges: Ranges, memory_of: Callable[[ir.Buffer], Hashable]
    ) -> None:
        self.unit = unit
        self.name = name
        self.writer = Writer()
        self.ops = Arithmetic(unit, self.writer)
        self.values = Expressions(self.ops, ranges, memory_of)
        self.is_task = False
        self._stack_left = _STACK_BYTES
        self._unrolled = 1
        self._heap_slots: list[Value] = []

    def finish(self, symbol: str, params: Sequence[Value]) -> None:
        cleanup = [line for slot in self._heap_slots for line in self._release(slot)]
        self.unit.definitions[symbol] = self.writer.finish(symbol, params, cleanup)

    def body(self, body: ir.Body) -> None:
        owned = len(self._heap_slots)
        for statement in body:
            self._statement(statement)
        for slot in self._heap_slots[owned:]:
            for line in self._release(slot):
                self.writer.line(line)

    def _statement(self, statement: ir.Stmt) -> None:
        values, ops = self.values, self.ops
        match statement:
            case ir.BufferStore(buffer, indices, value):
                stored = ops.cast(values.value(value), buffer.dtype)
                access.store(ops, values.address(ir.BufferLoad(buffer, indices)), stored)
            case ir.Bind(value, var):
                values.symbols[var] = ops.cast(values.value(value), var.dtype)
            case ir.AllocBuffer(buffer):
                values.symbols[buffer] = self._allocate(buffer)
            case ir.DeclBuffer(source, offset, view):
                start = values.index(offset)
                values.symbols[view] = access.advance(
                    ops, values.symbols[source], view.dtype, start
                )
            case ir.IfThenElse(condition, then_body, else_body):
                self._if(values.value(condition), then_body, else_body)
            case ir.For():
                self._for(statement)
            case ir.While(condition, body):
                writes = self._writes(statement)
                self.writer.repeat(lambda: values.value(condition), writes, lambda: self.body(body))
            case ir.Assert(condition, message, kind):
                failure = Failure(kind, message, statement.span)
                ops.fail_if(ops.invert(values.value(condition)), failure)
            case ir.Evaluate(ir.PrimCall(ir.GlobalVar(name), args)):
                self._call(name, args)
            case ir.Evaluate(value):
                values.value(value)
            case _:
                raise AssertionError(f"{type(statement).__name__} is not in the lowered form")

    def _writes(self, statement: ir.Stmt) -> set[Hashable]:
        """The memory that a statement writes. No load may pass a check or a call either."""
        writes: set[Hashable] = set()
        for part in ir.walk(statement):
            if isinstance(part, (ir.BufferStore, ir.AllocBuffer)):
                writes.add(self.values.memory_of(part.buffer))
            elif isinstance(part, (ir.Assert, ir.GlobalVar)):
                writes.add(EVERYTHING)
        return writes

    def _if(self, condition: Value, then_body: ir.Body, else_body: ir.Body) -> None:
        if condition.lanes == 1:
            self.writer.branch(
                condition, lambda: self.body(then_body), lambda: self.body(else_body)
            )
            return
        self.values.where(condition, lambda: self.body(then_body))
        if else_body:
            self.values.where(self.ops.invert(condition), lambda: self.body(else_body))

    def _call(self, name: str, args: tuple[ir.PrimExpr | ir.Buffer, ...]) -> None:
        values = self.values
        passed = [values.symbols[a] if isinstance(a, ir.Buffer) else values.value(a) for a in args]
        operands = ", ".join(map(str, (STATUS, *passed)))
        self.writer.line(f"call void @{self.unit.symbol(name, name)}({operands})")
        self._pass_on_failure()

    def _pass_on_failure(self) -> None:
        self.writer.wrote([EVERYTHING])
        status = self.writer.here(f"load atomic i32, {STATUS} monotonic, align 4", "int32")
        self.writer.leave_if(self.ops.cast(status, "bool"))

    def _allocate(self, buffer: ir.Buffer) -> Value:
        ops = self.ops
        size = literal(dtypes.size_of(buffer.dtype))
        for extent in buffer.shape:
            length = ops.binary(BinaryOp.MAX, self.values.index(extent), literal(0))
            size = ops.binary(BinaryOp.MUL, size, length)
        if size.integer is not None and 0 <= size.integer <= self._stack_left:
            self._stack_left -= size.integer
            return self.writer.alloca(f"[{size.integer} x i8]", ALIGNMENT)
        # `aligned_alloc` wants a multiple of the alignment, and may refuse zero.
        padded = ops.binary(BinaryOp.BIT_OR, size, literal(ALIGNMENT - 1))
        padded = ops.binary(BinaryOp.ADD, padded, literal(1))
        allocate = self.unit.declare("aligned_alloc", "ptr", "i64", "i64")
        pointer = self.writer.here(f"{allocate}({literal(ALIGNMENT)}, {padded})", POINTER)
        self._heap_slots.append(self.writer.alloca("ptr", initial="null"))
        self.writer.line(f"store {pointer}, {self._heap_slots[-1]}")
        failure = Failure("MemoryError", f"no memory for the buffer `{buffer.name}`", buffer.span)
        ops.fail_if(self.writer.here(f"icmp eq {pointer}, null", "bool"), failure)
        return pointer

    def _release(self, slot: Value) -> list[str]:
        """Free what a slot holds, which may be nothing."""
        held, free = self.writer.fresh("%held"), self.unit.declare("free", "void", "ptr")
        return [f"{held} = load ptr, {slot}", f"{free}(ptr {held})", f"store ptr null, {slot}"]

    def _for(self, loop: ir.For) -> None:
        values = self.values
        outer = values.ranges
        start, trips, step = self._bounds(loop)
        values.ranges = outer.within(loop)
        if loop.kind is LoopKind.VECTORIZED and values.lanes is None and can_vectorise(loop):
            self._vectorise(loop, start, trips)
        elif loop.kind is LoopKind.PARALLEL and self.unit.machine.cores > 1 and not self.is_task:
            self._fork(loop, start, trips, step)
        elif trips.integer is not None and (
            trips.integer == 1 or self._unrolls(loop, trips.integer)
        ):
            outer_copies, self._unrolled = self._unrolled, self._unrolled * trips.integer
            for trip in range(trips.integer):
                self._iteration(loop, start, step)(literal(trip))
            self._unrolled = outer_copies
        else:
            self.writer.count(
                literal(0), trips, self._writes(loop), self._iteration(loop, start, step)
            )
        values.ranges = outer

    def _unrolls(self, loop: ir.For, trips: int) -> bool:
        return loop.kind is LoopKind.UNROLLED and self._unrolled * trips <= _MOST_UNROLLED

    def _bounds(self, loop: ir.For) -> tuple[Value, Value, Value]:
        """A loop's first value, number of trips, and step."""
        values = self.values
        if loop.step is None:
            return values.index(loop.start), values.index(loop.extent), literal(1)
        ops, step = self.ops, values.index(loop.step)
        back = ops.binary(BinaryOp.SUB, literal(0), values.index(loop.extent))
        whole_steps_back = ops.binary(BinaryOp.FLOOR_DIV, back, step, loop.span)
        return (
            values.index(loop.start),
            ops.binary(BinaryOp.SUB, literal(0), whole_steps_back),
            step,
        )

    def _iteration(self, loop: ir.For, start: Value, step: Value) -> Callable[[Value], None]:
        def run(trip: Value) -> None:
            ops = self.ops
            position = ops.binary(BinaryOp.ADD, start, ops.binary(BinaryOp.MUL, trip, step))
            self.values.symbols[loop.var] = ops.cast(position, loop.var.dtype)
            self.body(loop.body)

        return run

    def _vectorise(self, loop: ir.For, start: Value, trips: Value) -> None:
        """Whole vectors, then a narrower one if the length is known and a masked one if not."""
        ops, values = self.ops, self.values
        width = lanes_for(loop, self.unit.machine)
        trips = ops.binary(BinaryOp.MAX, trips, literal(0))
        whole = ops.binary(BinaryOp.FLOOR_DIV, trips, literal(width))
        rest = ops.binary(BinaryOp.FLOOR_MOD, trips, literal(width))

        def run(vector: Value, count: int = width) -> None:
            first = ops.binary(
                BinaryOp.ADD, start, ops.binary(BinaryOp.MUL, vector, literal(width))
            )
            with values.vectorised(loop.var, first, count):
                self.body(loop.body)

        if whole.integer is not None and whole.integer <= 1:
            for vector in range(whole.integer):
                run(literal(vector))
        else:
            self.writer.count(literal(0), whole, self._writes(loop), run)
        if rest.integer is None and width > 1:
            flags = ops.binary(
                BinaryOp.LT, lane_list(range(width), "int32"), ops.cast(rest, "int32")
            )
            values.where(flags, lambda: run(whole))
        elif rest.integer:
            run(whole, rest.integer)

    def _fork(self, loop: ir.For, start: Value, trips: Value, step: Value) -> None:
        """Move a loop's body to a function of its own, and have the thread pool call that."""
        values, writer, unit = self.values, self.writer, self.unit
        buffers = ir.find(loop, ir.Buffer)
        used = (*buffers, *ir.find((loop, [buffer.shape for buffer in buffers]), ir.PrimVar))
        bound_inside = {getattr(n, f) for n in ir.walk(loop) for f in n.binding_fields}
        symbols = [symbol for symbol in used if symbol not in bound_inside]

        task = _Function(unit, self.name, values.ranges, values.memory_of)
        task.is_task = True
        shared = [STATUS, start, step, *(values.symbols[symbol] for symbol in symbols)]
        closure = writer.alloca(f"[{len(shared)} x i64]")
        params = [Value("%closure", POINTER), Value("%begin", "int64"), Value("%end", "int64")]
        received = []
        for place, value in enumerate(shared):
            if not value.text.startswith("%"):
                received.append(value)
                continue
            slot = access.advance(self.ops, closure, "int64", literal(place))
            writer.line(f"store {value}, {slot}")
            slot = access.advance(task.ops, params[0], "int64", literal(place))
            name = STATUS.text if value is STATUS else f"%shared{place}"
            task.writer.line(f"{name} = load {value.type}, {slot}")
            received.append(Value(name, value.dtype))
        task.values.symbols.update(zip(symbols, received[3:], strict=True))
        iteration = task._iteration(loop, received[1], received[2])
        task.writer.count(params[1], params[2], task._writes(loop), iteration)
        symbol = unit.symbol(task, f"{self.name}_task")
        task.finish(symbol, params)

        worth_it = values.value(ir.scalar(loop.attrs.get(WORTH_SHARING, True)))
        threads = self.ops.select(
            worth_it, literal(unit.machine.cores, "int32"), literal(1, "int32")
        )
        unit.definitions[PARALLEL_FOR] = PARALLEL_FOR_DECLARATION
        writer.line(f"call void @{PARALLEL_FOR}(ptr @{symbol}, {closure}, {trips}, {threads})")
        self._pass_on_failure()
