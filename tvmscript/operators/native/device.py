"""Calls of device functions: `T.cuda`, `T.nvshmem`, `T.nki`, `T.metal` and their like.

An entry is `parameters -> result`, and a description. The result is a dtype, or a parameter whose
dtype it has or names. The parameters that are written with their names become attributes.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from tvmscript import ir
from tvmscript.diagnostics import Span
from tvmscript.operators.native.device_table import CALLS, REDUCTIONS
from tvmscript.operators.native.signature import BAD_ARGUMENT, Signature, declare

_SIGNATURES = {name: Signature(text.partition("->")[0]) for name, (text, _) in CALLS.items()}


def _call(
    name: str, args: Sequence[object], kwargs: Mapping[str, object], span: Span | None
) -> ir.PrimCall:
    signature = _SIGNATURES[name]
    values = signature.operands(f"T.{name}", *_place_dtype(name, list(args), dict(kwargs)), span)
    operands: list[ir.PrimExpr | ir.Buffer] = []
    attrs: dict[str, object] = {}
    for parameter in signature.parameters:
        if (value := values.get(parameter.name)) is None:
            continue
        if not parameter.is_named:
            operands += value if parameter.is_variadic else [value]
        elif _plain(value) != "" or parameter.default is not None:
            attrs[parameter.name] = _plain(value)
    return ir.PrimCall(f"tirx.{name}", tuple(operands), _result(name, values), attrs, span=span)


def _plain(value: object) -> object:
    """An attribute, in which strings and plain integers are Python's."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    is_plain = isinstance(value, ir.IntImm) and value.dtype == "int32"
    return getattr(value, "value", None) if is_plain or isinstance(value, ir.StringImm) else value


def _place_dtype(
    name: str, args: list[object], kwargs: dict[str, object]
) -> tuple[list[object], dict[str, object]]:
    """As in TVM, `dtype=` is the first argument if that is a dtype, and is ignored otherwise."""
    parameters = _SIGNATURES[name].parameters
    names = [each.name for each in parameters]
    if names[:1] == ["dtype"]:
        if "dtype" in kwargs:
            args.insert(0, kwargs.pop("dtype"))
        elif len(args) == len(names) - 1 and isinstance(parameters[0].default, str):
            args.insert(0, parameters[0].default)
    elif "dtype" not in names:
        kwargs.pop("dtype", None)
    if name == "ptx_legacy.mma" and args and ir.dtypes.is_number(str(args[0])):
        del args[0]
    return args, kwargs


def _result(name: str, values: Mapping[str, Any]) -> str:
    result = CALLS[name][0].partition("->")[2].strip() or "void"
    if name == "cuda.ldg" and "dst" in values:
        return "void"
    match source := values.get(result):
        case None:
            return result
        case ir.StringImm(dtype):
            return "void" if dtype in ("void", "") else ir.dtypes.validate(dtype)
        case ir.IntImm(32 | 64 as bits) if result == "bits":
            return f"int{bits}"
    if result == "bits":
        raise BAD_ARGUMENT.error(f"`bits` of `T.{name}` is 32 or 64")
    return str(source.dtype)


def _reduction(
    scope: str, op: str, args: Sequence[object], kwargs: Mapping[str, object], span: Span | None
) -> ir.PrimCall:
    """`T.cuda.warp_sum(x)` is `T.cuda.warp_reduce(x, "sum")`."""
    given = Signature(REDUCTIONS[scope]).bind(f"T.cuda.{scope}_{op}", args, kwargs)
    return _call(f"cuda.{scope}_reduce", (), given | {"op": op}, span)


for _name, (_, _description) in CALLS.items():
    declare(f"tirx.{_name}", _description, _SIGNATURES[_name], partial(_call, _name))
for _scope, _parameters in REDUCTIONS.items():
    for _op in ("sum", "max", "min"):
        _about = f"The {_op} over a {_scope}."
        _build = partial(_reduction, _scope, _op)
        declare(f"tirx.cuda.{_scope}_{_op}", _about, Signature(_parameters), _build)
