"""What a piece of TIR does beside computing values: it writes, calls and fails."""

from collections.abc import Mapping

from tvmscript import ir
from tvmscript.registry import get_op

DIVISIONS = {ir.BinaryOp.DIV, ir.BinaryOp.MOD, ir.BinaryOp.FLOOR_DIV, ir.BinaryOp.FLOOR_MOD}


def may_divide_by_zero(node: ir.Node) -> bool:
    """Whether this very node is an integer division by something that may be zero."""
    if not isinstance(node, ir.Binary) or node.op not in DIVISIONS:
        return False
    return not ir.dtypes.is_float(node.dtype) and not ir.static(node.b)


def has_effects(node: ir.Node) -> bool:
    """Whether this very node is a call that may do more than compute a value from its operands."""
    if not isinstance(node, ir.PrimCall):
        return False
    return not isinstance(node.op, str) or get_op(node.op).get_attr("FPurity") is False


def view_roots(tree: object) -> dict[ir.Buffer, ir.Buffer]:
    """For each view that a tree declares, the buffer that owns its memory."""
    roots: dict[ir.Buffer, ir.Buffer] = {}
    for view in ir.find(tree, ir.DeclBuffer):
        roots[view.buffer] = roots.get(view.source, view.source)
    return roots


def function_calls(tree: object) -> list[tuple[str, ir.PrimCall]]:
    """The calls of other TIR functions in a tree, each with its callee's name."""
    calls = ir.find(tree, ir.PrimCall)
    return [(call.op.name, call) for call in calls if isinstance(call.op, ir.GlobalVar)]


def written_params(
    function: ir.PrimFunc, functions: Mapping[str, ir.PrimFunc]
) -> tuple[ir.Buffer, ...]:
    """The parameters that a function may write, itself or through its callees in `functions`."""
    written: set[object] = {store.buffer for store in ir.find(function.body, ir.BufferStore)}
    for name, call in function_calls(function.body):
        callee = functions[name]
        targets = written_params(callee, functions)
        written.update(a for p, a in zip(callee.params, call.args, strict=True) if p in targets)
    written.update([root for view, root in view_roots(function.body).items() if view in written])
    return tuple(p for p in function.params if isinstance(p, ir.Buffer) and p in written)
