"""The dtypes of scalars, in the places where a script writes them."""

from tvmscript.ir import dtypes
from tvmscript.printer.document import Doc, call, phrase, string

_NAMED = frozenset(dtypes.NAMED)


def is_named(dtype: str) -> bool:
    """Whether `T.<dtype>` exists."""
    return dtype in _NAMED


def dtype_annotation(dtype: str) -> Doc:
    """The type of a parameter, a result or a `T.let`."""
    return f"T.{dtype}" if dtype == "handle" or is_named(dtype) else new_variable(dtype)


def new_variable(dtype: str) -> Doc:
    """What declares a variable."""
    if dtype == "handle" or is_named(dtype):
        return call(f"T.{dtype}")
    if not dtypes.is_pointer(dtype):
        return call("T.Var", string(""), string(dtype))
    pointee, scope = dtypes.pointer_parts(dtype)
    if pointee == "tensormap":
        return call("T.TensorMap")
    return call("T.handle", string(pointee), string(scope))


def dtype_argument(dtype: str) -> Doc:
    """The dtype that a call is told to give."""
    return phrase(new_variable(dtype), ".ty") if dtypes.is_pointer(dtype) else string(dtype)
