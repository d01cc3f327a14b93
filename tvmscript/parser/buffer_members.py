"""The attributes and methods of a buffer."""

from collections.abc import Callable
from functools import partial, reduce
from operator import mul

from tvmscript import ir
from tvmscript.ir import dtypes
from tvmscript.parser.context import Context
from tvmscript.parser.intrinsic_calls import call_intrinsic
from tvmscript.parser.tir_values import stored_indices, tir_dtype
from tvmscript.parser.values import Word, as_int

_ONE = ir.IntImm(1, "int32")


def _access_ptr(
    buffer: ir.Buffer,
    cx: Context,
    access_mask: object,
    ptr_type: object = "handle",
    content_lanes: object = 1,
    offset: object = 0,
    extent: object = None,
) -> ir.PrimExpr:
    if isinstance(access_mask, str) and set(access_mask) <= {"r", "w"}:
        access_mask = ("r" in access_mask) + 2 * ("w" in access_mask)
    mask, lanes = as_int(access_mask, 'a mask such as "rw"'), as_int(content_lanes)
    skipped, start = cx.scalar(offset), cx.builder.elem_offset(buffer)
    sizes = (buffer.strides[0], buffer.shape[0]) if buffer.strides else buffer.shape
    count = reduce(mul, sizes, _ONE) - skipped if sizes else _ONE
    start, element = start + skipped, buffer.dtype
    if lanes > 1:
        start, count, element = start // lanes, count // lanes, dtypes.vector(element, lanes)
    count = count if extent is None else cx.scalar(extent)
    operands = ir.StringImm(element), ir.BufferData(buffer), start, count, mask
    pointee = "void" if ptr_type == "handle" else tir_dtype(ptr_type)
    result = {"ty": ir.PrimType(dtypes.pointer(pointee, buffer.scope))}
    return call_intrinsic(cx, "tirx.tvm_access_ptr", operands, result)


def _lanes_from(cx: Context, buffer: ir.Buffer, begin: object, dtype: str) -> ir.BufferLoad:
    indices = stored_indices(cx, buffer, begin)
    count = dtypes.lanes(dtype) // dtypes.lanes(buffer.dtype)
    if count > 1 and indices and dtypes.lanes(indices[-1].dtype) == 1:
        indices[-1] = ir.ramp(indices[-1], 1, count, cx.builder.loc)
    return cx.builder.load(buffer, indices)


def _vload(buffer: ir.Buffer, cx: Context, begin: object, dtype: object = None) -> ir.BufferLoad:
    return _lanes_from(cx, buffer, begin, buffer.dtype if dtype is None else tir_dtype(dtype))


def _vstore(buffer: ir.Buffer, cx: Context, begin: object, value: object) -> None:
    stored = cx.scalar(value)
    cx.builder.store(buffer, _lanes_from(cx, buffer, begin, stored.dtype).indices, stored)


def _ptr_to(buffer: ir.Buffer, cx: Context, indices: object) -> ir.PrimExpr:
    element = cx.builder.load(buffer, stored_indices(cx, buffer, indices))
    return cx.builder.intrinsic("tirx.address_of", element)


def _method(function: Callable[..., object]) -> Callable[[Context, ir.Buffer], Word]:
    """A function of a buffer, the context and a script's arguments, as a method."""
    name = function.__name__.lstrip("_")
    return lambda cx, buffer: Word(f"{buffer.name}.{name}", partial(function, buffer))


def _native(name: str, cx: Context, buffer: ir.Buffer) -> object:
    """A member that works with layouts."""
    from tvmscript.parser import native

    return native.buffer_member(cx, buffer, name)


BUFFER_MEMBERS: dict[str, Callable[[Context, ir.Buffer], object]] = {
    "shape": lambda cx, buffer: buffer.shape,
    "dtype": lambda cx, buffer: buffer.dtype,
    "strides": lambda cx, buffer: buffer.strides,
    "ty": lambda cx, buffer: buffer,
    "data": lambda cx, buffer: ir.BufferData(buffer, span=cx.builder.loc),
    "elem_offset": lambda cx, buffer: cx.builder.elem_offset(buffer),
    "scope": lambda cx, buffer: Word("scope", lambda cx: buffer.scope),
    **{
        name: partial(_native, name)
        for name in ("layout", "view", "local", "permute", "rearrange", "sub", "tile", "chunk")
    },
    "access_ptr": _method(_access_ptr),
    "vload": _method(_vload),
    "vstore": _method(_vstore),
    "ptr_to": _method(_ptr_to),
}
