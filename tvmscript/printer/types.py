"""Types, as annotations."""

from collections.abc import Callable

from tvmscript import ir
from tvmscript.printer.devices import reference
from tvmscript.printer.document import Doc, call, call_or_name, list_of, string, tuple_of
from tvmscript.printer.dtypes import dtype_annotation

SizePrinter = Callable[[ir.PrimExpr], Doc]


def annotation(ty: ir.Type, size: SizePrinter) -> Doc:
    """A Relax type, with each of its sizes as `size` prints it."""
    match ty:
        case ir.TensorType():
            return _tensor(ty, size)
        case ir.StringType():
            return "I.StringType()"
        case ir.ShapeType(values=None):
            return call("R.Shape", ndim=str(ty.ndim))
        case ir.ShapeType(values=tuple(values)):
            return call("R.Shape", list_of(map(size, values)))
        case ir.TupleType():
            return call_or_name("R.Tuple", *(annotation(field, size) for field in ty.fields))
        case ir.PrimType():
            return dtype_annotation(ty.dtype)
        case ir.FuncType(params=None):
            ret = None if isinstance(ty.ret, ir.AnyType) else annotation(ty.ret, size)
            return call_or_name("R.Callable", ret=ret, purity="True" if ty.is_pure else None)
        case ir.FuncType(params=tuple(params)):
            takes = tuple_of(annotation(param, size) for param in params)
            return call("R.Callable", takes, annotation(ty.ret, size), str(ty.is_pure))
        case ir.AnyType() | ir.ErrorType() | ir.IncompleteType():
            return "R.Any"
    raise TypeError(f"a {type(ty).__name__} cannot be printed")


def _tensor(ty: ir.TensorType, size: SizePrinter) -> Doc:
    dtype = None if ty.dtype is None else string(ty.dtype)
    shape = [] if ty.shape is None else [tuple_of(map(size, ty.shape))]
    if ty.shape_var:
        shape = [size(ty.shape_var)]  # type: ignore[arg-type]
    ndim = str(ty.ndim) if ty.ndim >= 0 and not shape else None
    if ty.sharding:
        mesh, placement = reference(ty.sharding.mesh), string(ir.placement_text(ty.sharding.axes))
        return call("R.DTensor", *shape or ["None"], dtype or "None", mesh, placement, ndim=ndim)
    vdevice = reference(ty.vdevice) if ty.vdevice else None
    return call_or_name("R.Tensor", *shape, dtype=dtype, ndim=ndim, vdevice=vdevice)
