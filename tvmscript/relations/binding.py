"""From the arguments that a script gives an operator to a call in canonical form.

Some of an operator's attributes take part. "type_arguments" names the parameters, after the
operands, that take types. "defaults" gives values to the operands that a script may leave out; one
whose default and value are None is not in the call. "prepare" is `prepare(given) -> changes`, on
the script's arguments by name. "normalize" is `normalize(operands, attrs) -> (operands, attrs)`,
for canonical forms that depend on several arguments.

If "variadic" is set, the last operand stands for any number. If the script's order is not the
call's, "arrange" takes the script's arguments and gives the operands, and `spell(*operands)` gives
the positional and keyword arguments back. The type argument "ty_args" is a list, and optional.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tvmscript import ir
from tvmscript.diagnostics import Rule, ScriptError, Span, did_you_mean
from tvmscript.registry import Attribute, Op, find_op, list_ops
from tvmscript.relations.wording import counted, op_spelling, show

UNKNOWN_OPERATOR = Rule("E0301", "unknown-operator", "An operator must be registered to be called.")
WRONG_ARGUMENTS = Rule(
    "E0302", "wrong-arguments", "A call gives each required argument once, and no unknown ones."
)
BAD_ARGUMENT = Rule(
    "E0303", "bad-argument", "Each operand and attribute of an operator takes certain values only."
)


def lookup(name: str, span: Span | None = None) -> Op:
    if (op := find_op(name)) is None:
        advice = did_you_mean(op_spelling(name), map(op_spelling, list_ops()))
        raise UNKNOWN_OPERATOR.error(f"there is no operator {op_spelling(name)}", span, help=advice)
    return op


def check_operand_count(op: Op, count: int, span: Span | None = None) -> None:
    optional = list((op.get_attr("defaults") or {}).values()).count(None)
    if op.num_inputs != -1 and not op.num_inputs - optional <= count <= op.num_inputs:
        raise _wrong(op, f"takes {counted(op.num_inputs, 'operand')}, not {count}").at(span)


def bind_call(
    op: Op | str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[tuple[ir.Expr, ...], dict[str, Any], tuple[ir.Type, ...]]:
    """The operands, attributes and type arguments of `R.op(*args, **kwargs)`."""
    op = lookup(op) if isinstance(op, str) else op
    if arrange := op.get_attr("arrange"):
        try:
            args, kwargs = arrange(*args, **kwargs), {}
        except TypeError as error:
            raise _wrong(op, str(error).partition("() ")[2]) from None
    kinds = operand_kinds(op, len(args))
    type_names = op.get_attr("type_arguments") or ()
    given = _by_name(op, [*kinds, *type_names], args, kwargs)
    if prepare := op.get_attr("prepare"):
        given |= prepare(given)
    for name, default in (op.get_attr("defaults") or {}).items():
        if default is None and given[name] is None:
            del kinds[name]
    operands = tuple(_operand(op, name, kind, given[name]) for name, kind in kinds.items())
    attrs = {each.name: _attribute(op, each, given) for each in op.attributes}
    if normalize := op.get_attr("normalize"):
        operands, attrs = normalize(operands, attrs)
    return operands, attrs, tuple(t for name in type_names for t in _types(op, name, given[name]))


def operand_kinds(op: Op, given: int) -> dict[str, str]:
    """The name and kind of each operand of a call that is given so many arguments."""
    named, rest = op.arguments, ""
    if op.get_attr("variadic"):
        named, rest = named[:-1], named[-1].type
    count = max(given, len(named)) if op.num_inputs == -1 else op.num_inputs
    kinds = {each.name: each.type for each in named[:count]}
    return kinds | {f"operand {place + 1}": rest for place in range(len(kinds), count)}


def _by_name(
    op: Op, leading: list[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    names = leading + [each.name for each in op.attributes]
    if len(args) > len(names):
        limit = "at most " if op.attributes else ""
        raise _wrong(op, f"takes {limit}{counted(len(names), 'argument')}, not {len(args)}")
    given = dict(zip(names, args, strict=False))
    for name, value in kwargs.items():
        if name not in names:
            raise _wrong(op, f"has no parameter `{name}`", did_you_mean(name, names))
        if name in given:
            raise _wrong(op, f"is given `{name}` twice")
        given[name] = value
    given = {"ty_args": None} | (op.get_attr("defaults") or {}) | given
    required = leading + [each.name for each in op.attributes if each.required]
    if missing := [f"`{name}`" for name in required if name not in given]:
        raise _wrong(op, f"is missing {' and '.join(missing)}")
    return given


def _operand(op: Op, name: str, kind: str, value: Any) -> ir.Expr:
    match value:
        case list() | tuple() if kind in ("Shape", "Shape or Tuple"):
            return ir.ShapeExpr(tuple(_size(op, name, size) for size in value))
        case ir.Tuple() if kind == "Shape":
            return _operand(op, name, kind, value.fields)
        case list() | tuple():
            return ir.Tuple(tuple(_operand(op, name, "Field", field) for field in value))
        case ir.Expr() if kind == "Tuple" and not isinstance(ir.type_of(value), ir.TupleType):
            return ir.Tuple((value,))
        case ir.Expr():
            return value
        case str() if kind.startswith("Function"):
            return ir.ExternFunc(value)
        case str() if kind in ("String", "Value", "Field"):
            return ir.StringValue(value)
        case int() if not _fits(value):
            raise _bad(op, name, "a number that fits in int64", value)
        case float() if kind.startswith("Scalar") or kind in ("Value", "Field"):
            return ir.const(value, "float64")
        case int() if kind in ("Value", "Field"):
            return ir.scalar(int(value))  # as in TVM, even a bool
        case int() if kind.startswith("Scalar"):
            return ir.scalar(value)
        case int() | float():
            return ir.scalar(value, "int32")
    raise _bad(op, name, "a value of the program, such as a tensor", value)


def _fits(number: int) -> bool:
    return -(2**63) <= number < 2**63


def _size(op: Op, name: str, size: Any) -> ir.PrimExpr:
    if type(size) is int and not _fits(size):
        raise _bad(op, name, "made of numbers that fit in int64", size)
    if type(size) is int or (isinstance(size, ir.PrimExpr) and ir.dtypes.is_integer(size.dtype)):
        return ir.cast(size, ir.dtypes.INDEX)
    raise _bad(op, name, "made of integers", size)


def _attribute(op: Op, attribute: Attribute, given: Mapping[str, Any]) -> Any:
    value = given.get(attribute.name, attribute.default)
    if value is None and attribute.default is None and not attribute.required:
        return None
    try:
        return attribute.convert(value)
    except (ValueError, OverflowError) as error:
        raise _bad(op, attribute.name, str(error), value) from None


def _types(op: Op, name: str, value: Any) -> tuple[ir.Type, ...]:
    """The types in "ty_args" one by one. Under any other name, several are one tuple type."""
    if name == "ty_args" and value is None:
        return ()
    types = tuple(value) if isinstance(value, (list, tuple)) else (value,)
    if not all(isinstance(each, ir.Type) for each in types):
        raise _bad(op, name, "a type or a list of types", value)
    return types if name == "ty_args" or len(types) == 1 else (ir.TupleType(types),)


def _wrong(op: Op, complaint: str, advice: str | None = None) -> ScriptError:
    return WRONG_ARGUMENTS.error(f"{op_spelling(op.name)} {complaint}", help=advice)


def _bad(op: Op, name: str, expected: str, value: object) -> ScriptError:
    message = f"{op_spelling(op.name)}: `{name}` must be {expected}, not {show(value)}"
    choices = ir.dtypes.NUMERIC if "dtype" in name else re.findall(r'"(\w+)"', expected)
    advice = did_you_mean(value, choices) if isinstance(value, str) else None
    return BAD_ARGUMENT.error(message, help=advice).about(value)
