"""Buffers, as the arguments of `T.Buffer`, of a match or of an allocation."""

from collections.abc import Callable

from tvmscript import ir
from tvmscript.printer.document import Doc, call, list_of, string, tuple_of


def buffer_call(
    callee: str,
    buffer: ir.Buffer,
    size: Callable[[ir.PrimExpr], Doc],
    *leading: Doc,
    offset: ir.PrimExpr | None = None,
    **keywords: Doc | None,
) -> Doc:
    """A call that makes a buffer. `offset` is that of a view."""
    zero = ir.IntImm(0, buffer.shape[0].dtype if buffer.shape else "int32")
    offset = next(each for each in (offset, buffer.elem_offset, zero) if each is not None)
    has_factor = buffer.offset_factor != 1
    # With a factor, the default offset is a new variable.
    is_default = not has_factor and ir.static(offset) == 0 and offset.dtype == zero.dtype
    return call(
        callee,
        *leading,
        tuple_of(map(size, buffer.shape)),
        string(buffer.dtype),
        **keywords,
        strides=tuple_of(map(size, buffer.strides)) if buffer.strides else None,
        elem_offset=None if is_default else size(offset),
        scope=None if buffer.scope == "global" else string(buffer.scope),
        align=None if buffer.align == 64 else str(buffer.align),
        offset_factor=str(buffer.offset_factor) if has_factor else None,
        layout=None if buffer.layout is None else _layout(buffer.layout, size),
        allocated_addr=_address([size(part) for part in buffer.allocated_addr]),
    )


def _address(parts: list[Doc]) -> Doc | None:
    """A lone part has no brackets, as TVM's `T.decl_buffer` takes no list."""
    return list_of(parts) if len(parts) > 1 else next(iter(parts), None)


def _layout(layout: ir.Node, size: Callable[[ir.PrimExpr], Doc]) -> Doc:
    from tvmscript.printer import native

    return native.layout(layout, size)


def needs_match(param: ir.Node) -> bool:
    """Whether a parameter is a buffer with variables that no annotation can introduce."""
    if not isinstance(param, ir.Buffer):
        return False
    return bool(ir.find((param.strides, param.elem_offset, param.layout), ir.PrimVar))
