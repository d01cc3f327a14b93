"""Builds parameter lists, lambdas and type parameters."""

from typing import NamedTuple

from tvmscript_grammar import nodes as n
from tvmscript_grammar.rules.common import Parts, end_of, reject, rule
from tvmscript_grammar.tokens import Token


class _Parameter(NamedTuple):
    stars: str
    arg: n.Arg
    default: n.Expression | None
    start: int
    end: int


def no_parameters(position: int) -> n.Arguments:
    """An empty parameter list."""
    return n.Arguments([], [], None, [], [], None, [], start=position, end=position)


def _arg(name: Token, annotation: n.Expression | None) -> n.Arg:
    return n.Arg(name.value, annotation, start=name.start, end=(annotation or name).end)


@rule
def plain_parameter(parts: Parts) -> _Parameter:
    name, _, annotation, _, default = parts
    return _Parameter("", _arg(name, annotation), default, name.start, end_of(parts))


@rule
def lambda_parameter(parts: Parts) -> _Parameter:
    name, _, default = parts
    return _Parameter("", _arg(name, None), default, name.start, end_of(parts))


@rule
def starred_parameter(parts: Parts) -> _Parameter:
    stars, name, *annotation = parts
    arg = _arg(name, annotation[1] if annotation else None)
    return _Parameter(stars.value, arg, None, stars.start, arg.end)


@rule
def parameters(parts: Parts) -> n.Arguments:
    result = no_parameters(parts[0].start)
    result.end = parts[-1].end
    star = None
    for item in parts[::2]:
        marker = item.value if isinstance(item, Token) else item.stars
        if result.kwarg:
            raise reject("nothing can follow the '**' parameter", item)
        if marker == "/":
            if star or result.posonlyargs or not result.args:
                raise reject("'/' can come only once, after a parameter and before '*'", item)
            result.posonlyargs, result.args = result.args, []
        elif marker == "*":
            if star:
                raise reject("'*' can come only once", item)
            star = item
            result.vararg = None if isinstance(item, Token) else item.arg
        elif marker == "**":
            result.kwarg = item.arg
        elif star:
            result.kwonlyargs.append(item.arg)
            result.kw_defaults.append(item.default)
        else:
            _add_positional(result, item)
    if isinstance(star, Token) and not result.kwonlyargs:
        raise reject("a bare '*' needs a named parameter after it", star)
    return result


def _add_positional(result: n.Arguments, parameter: _Parameter) -> None:
    result.args.append(parameter.arg)
    if parameter.default:
        result.defaults.append(parameter.default)
    elif result.defaults:
        raise reject(
            "a parameter without a default cannot follow one with a default", parameter.arg
        )


@rule
def lambda_expression(parts: Parts) -> n.Lambda:
    keyword, args, colon, body = parts
    return n.Lambda(args or no_parameters(colon.start), body, start=keyword.start, end=body.end)


@rule
def type_params(parts: Parts) -> Parts:
    return parts[1:-1:2]


@rule
def type_var(parts: Parts) -> n.TypeVar:
    name, _, bound, _, default = parts
    return n.TypeVar(name.value, bound, default, start=name.start, end=end_of(parts))


@rule
def variadic_type_param(parts: Parts) -> n.TypeParam:
    stars, name, _, default = parts
    kind = n.TypeVarTuple if stars.value == "*" else n.ParamSpec
    return kind(name.value, default, start=stars.start, end=end_of(parts))
