"""Types, as annotations."""

from collections.abc import Callable

from tvmscript import ir
from tvmscript.printer.document import Doc, call, call_or_name, list_of, string, tuple_of

SizePrinter = Callable[[ir.PrimExpr], Doc]


def annotation(ty: ir.Type, size: SizePrinter) -> Doc:
    """A Relax type, with each of its sizes as `size` prints it."""
    match ty:
        case ir.TensorType():
            dtype = None if ty.dtype is None else string(ty.dtype)
            if ty.shape is not None:
                return call("R.Tensor", tuple_of(map(size, ty.shape)), dtype=dtype)
            return call_or_name(
                "R.Tensor", dtype=dtype, ndim=str(ty.ndim) if ty.ndim >= 0 else None
            )
        case ir.ShapeType(values=None):
            return call("R.Shape", ndim=str(ty.ndim))
        case ir.ShapeType(values=tuple(values)):
            return call("R.Shape", list_of(map(size, values)))
        case ir.TupleType():
            return call_or_name("R.Tuple", *(annotation(field, size) for field in ty.fields))
        case ir.PrimType():
            return f"T.{ty.dtype}"
        case ir.FuncType(params=None):
            return "R.Callable"
        case ir.FuncType(params=tuple(params)):
            takes = tuple_of(annotation(param, size) for param in params)
            return call("R.Callable", takes, annotation(ty.ret, size), str(ty.is_pure))
        case ir.AnyType() | ir.ErrorType() | ir.IncompleteType():
            return "R.Any"
    raise TypeError(f"a {type(ty).__name__} cannot be printed")


def buffer_call(callee: str, buffer: ir.Buffer, size: SizePrinter, **keywords: Doc) -> Doc:
    """A buffer's shape, dtype and scope, as the arguments of `T.Buffer` or of an allocation."""
    scope = None if buffer.scope == "global" else string(buffer.scope)
    shape = tuple_of(map(size, buffer.shape))
    return call(callee, shape, string(buffer.dtype), **keywords, scope=scope)
