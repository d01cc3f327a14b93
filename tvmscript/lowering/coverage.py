"""The part of TIR that backends cannot compile yet, which is refused rather than misread."""

from tvmscript import ir
from tvmscript.lowering.errors import NOT_COMPILED
from tvmscript.registry import get_op

_COMPILED = (
    ir.PrimVar, ir.IntImm, ir.FloatImm, ir.Cast, ir.Binary, ir.Not, ir.Select, ir.PrimCall,
    ir.GlobalVar, ir.Buffer, ir.BufferLoad, ir.BufferStore, ir.Bind, ir.AllocBuffer, ir.DeclBuffer,
    ir.Evaluate, ir.Assert, ir.IfThenElse, ir.While, ir.For,
    ir.Block, ir.BlockAxis, ir.Range, ir.BufferRegion,
)  # fmt: skip


def require_compilable(function: ir.PrimFunc) -> None:
    """Raise at the first construct in a function that has no code generation."""
    for part in ir.walk((function.params, function.body)):
        if what := _obstacle(part):
            raise NOT_COMPILED.error(f"{what} cannot be compiled", part.span or function.span)


def _obstacle(part: ir.Node) -> str | None:
    if not isinstance(part, _COMPILED):
        return f"TIR's `{type(part).__name__}`"
    if isinstance(part, ir.Buffer) and not part.is_compact:
        return "a buffer with strides, an offset or a layout"
    if isinstance(part, ir.PrimCall) and isinstance(part.op, str):
        if "Builtin" in get_op(part.op).relations:
            return f"`T.{part.op.removeprefix('tirx.')}`"
    elif isinstance(part, ir.PrimCall):
        return None if part.dtype == "void" else "a call that has a value"
    if isinstance(part, (ir.PrimExpr, ir.Buffer)) and part.dtype not in ir.dtypes.NUMERIC:
        return f"a value of type {part.dtype}"
    return None
