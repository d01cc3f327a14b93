"""Builds the patterns of `case`."""

from tvmscript_grammar import nodes as n
from tvmscript_grammar.rules.common import Parts, group, reject, rule
from tvmscript_grammar.rules.expressions import binary
from tvmscript_grammar.tokens import Token


def _captured(name: str) -> str | None:
    return None if name == "_" else name


def _not_wildcard(name: Token) -> str:
    if name.value == "_":
        raise reject("expected a name other than '_'", name)
    return name.value


def _check_reference(reference: n.Expression) -> None:
    while isinstance(reference, n.Attribute):
        reference = reference.value
    if isinstance(reference, n.Name) and reference.id == "_":
        raise reject("expected a name other than '_'", reference)


def unstarred_pattern(pattern: n.Pattern) -> n.Pattern:
    """Return `pattern`, which stands alone and so cannot be part of a sequence."""
    if isinstance(pattern, n.MatchStar):
        raise reject("a starred pattern on its own needs a ',' after it", pattern)
    return pattern


@rule
def star_pattern(parts: Parts) -> n.MatchStar:
    return n.MatchStar(_captured(parts[1].value), start=parts[0].start, end=parts[1].end)


@rule
def as_pattern(parts: Parts) -> n.MatchAs:
    pattern, _, name = parts
    return n.MatchAs(pattern, _not_wildcard(name), start=pattern.start, end=name.end)


@rule
def or_pattern(parts: Parts) -> n.MatchOr:
    return n.MatchOr(parts[::2], start=parts[0].start, end=parts[-1].end)


@rule
def complex_literal(parts: Parts) -> n.BinOp:
    left, _, imaginary = parts
    real = left.operand if isinstance(left, n.UnaryOp) else left
    if isinstance(getattr(real, "value", None), complex):
        raise reject("expected a real number", real)
    if not isinstance(imaginary.value, complex):
        raise reject("expected an imaginary number", imaginary)
    return binary(parts)


@rule
def literal_pattern(parts: Parts) -> n.Pattern:
    literal = parts[0]
    if isinstance(literal, n.Constant) and isinstance(literal.value, bool | None):
        return n.MatchSingleton(literal.value, start=literal.start, end=literal.end)
    return n.MatchValue(literal, start=literal.start, end=literal.end)


@rule
def reference_pattern(parts: Parts) -> n.Pattern:
    reference = parts[0]
    if isinstance(reference, n.Name):
        return n.MatchAs(None, _captured(reference.id), start=reference.start, end=reference.end)
    _check_reference(reference)
    return n.MatchValue(reference, start=reference.start, end=reference.end)


@rule
def group_pattern(parts: Parts) -> n.Node:
    opener, patterns, closer = parts
    if len(patterns) > 1:
        return sequence_pattern(parts)
    return group([opener, unstarred_pattern(patterns[0]), closer])


@rule
def sequence_pattern(parts: Parts) -> n.MatchSequence:
    patterns = parts[1] if len(parts) > 2 else []
    return n.MatchSequence(patterns, start=parts[0].start, end=parts[-1].end)


@rule
def key_pattern(parts: Parts) -> Parts:
    if isinstance(parts[0], n.Name):
        raise reject("expected a literal or a dotted name as the key", parts[0])
    return parts


@rule
def mapping_pattern(parts: Parts) -> n.MatchMapping:
    mapping = n.MatchMapping([], [], None, start=parts[0].start, end=parts[-1].end)
    for key, *_, value in parts[1:-1:2]:
        if mapping.rest:
            raise reject("nothing can follow '**' in a pattern", key)
        if isinstance(key, Token):
            mapping.rest = _not_wildcard(value)
        else:
            mapping.keys.append(key)
            mapping.patterns.append(value)
    return mapping


@rule
def class_argument(parts: Parts) -> Parts:
    return parts


@rule
def class_pattern(parts: Parts) -> n.MatchClass:
    _check_reference(parts[0])
    result = n.MatchClass(parts[0], [], [], [], start=parts[0].start, end=parts[-1].end)
    for label, _, pattern in parts[2:-1:2]:
        if label:
            result.kwd_attrs.append(label.value)
            result.kwd_patterns.append(pattern)
        elif result.kwd_attrs:
            raise reject("a positional pattern cannot follow a keyword pattern", pattern)
        else:
            result.patterns.append(pattern)
    return result
