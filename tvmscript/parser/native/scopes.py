"""The words for execution scopes, and for the storage that belongs to them."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from tvmscript import ir
from tvmscript.builder import BodyFrame, layouts
from tvmscript.diagnostics import Rule
from tvmscript.parser.context import Context
from tvmscript.parser.errors import BAD_VALUE
from tvmscript.parser.native.layouts import integer
from tvmscript.parser.values import as_dtype, as_sequence, expect
from tvmscript.parser.vocabulary.table import word

BAD_SCOPE_ID = Rule(
    "E0490", "scope-id", "A scope id has up to three extents, or one for warps and lanes."
)
SCOPE_SIZES = Rule(
    "E0491", "scope-sizes", "The extents of a kernel's scope ids must describe one launch."
)

_KINDS = {
    "cluster_id": ("kernel", "cluster", 3),
    "cta_id": ("kernel", "CTA", 3),
    "cta_id_in_cluster": ("cluster", "CTA", 3),
    "cta_id_in_pair": ("pair", "CTA", 1),
    "warpgroup_id": ("CTA", "warpgroup", 1),
    "warp_id": ("CTA", "warp", 1),
    "warp_id_in_wg": ("warpgroup", "warp", 1),
    "thread_id": ("CTA", "thread", 3),
    "thread_id_in_wg": ("warpgroup", "thread", 1),
    "lane_id": ("warp", "thread", 1),
}
"""For each word: the outer scope, the scope that it numbers, and the most extents it may have."""
_OUTERMOST_FIRST = ("kernel", "cluster", "pair", "CTA", "warpgroup", "warp", "thread")


def _extents(cx: Context, kind: str, given: object) -> tuple[ir.PrimExpr, ...] | None:
    if given is None:
        return None
    extents = tuple(integer(cx, each, "an extent") for each in as_sequence(given, "a list"))
    if not 1 <= len(extents) <= (most := _KINDS[kind][2]):
        wanted = "one extent" if most == 1 else f"1 to {most} extents"
        raise BAD_SCOPE_ID.error(f"`T.{kind}` takes {wanted}, not {len(extents)}")
    return extents


def _declare(cx: Context, kind: str, extents: object, preferred: object, dtype: object) -> object:
    if (var_dtype := as_dtype(dtype)) not in ("int32", "uint32"):
        raise BAD_SCOPE_ID.error(f"a scope id is an int32 or a uint32, not {var_dtype}")
    if preferred is not None and kind != "cta_id_in_cluster":
        raise BAD_SCOPE_ID.error("only `T.cta_id_in_cluster` has a `preferred` size")
    span, sizes = cx.builder.loc, _extents(cx, kind, extents)
    ids = tuple(ir.PrimVar("", var_dtype, span=span) for _ in sizes or [None])
    statement = ir.ScopeIds(kind, sizes, _extents(cx, kind, preferred), ids, span=span)
    if cx.prim_func and cx.prim_func.check_well_formed:
        _check_sizes([*_earlier(cx), statement])
    cx.builder.add(statement)
    return ids[0] if len(ids) == 1 else ids


def _earlier(cx: Context) -> Iterator[ir.ScopeIds]:
    """The declarations that are in scope."""
    for frame in cx.builder.frames:
        if isinstance(frame, BodyFrame):
            yield from (each for each in frame.statements if isinstance(each, ir.ScopeIds))


def _check_sizes(declarations: list[ir.ScopeIds]) -> None:
    """Each constant extent is a ratio between two scopes. All must agree, and be whole."""
    sizes = {scope: {scope: Fraction(1)} for scope in _OUTERMOST_FIRST}
    for each in declarations:
        outer, inner, _ = _KINDS[each.kind]
        count = ir.static(layouts.size_of(each.extents)) if each.extents else None
        if count is None or count < 1:
            continue
        known, added = sizes[outer], sizes[inner]
        if known is added:
            if (implied := known[outer] / known[inner]) != count:
                message = f"a {outer} has {count} {inner}s here, but {implied} by the other ids"
                raise SCOPE_SIZES.error(message)
            continue
        scale = known[outer] / count / added[inner]
        known |= {scope: size * scale for scope, size in added.items()}
        sizes |= dict.fromkeys(added, known)
        ordered = [scope for scope in _OUTERMOST_FIRST if scope in known and scope != "pair"]
        for big, small in pairwise(ordered):
            if (ratio := known[big] / known[small]).denominator != 1:
                raise SCOPE_SIZES.error(f"by these ids, a {big} has {ratio} {small}s")


def _declare_word(kind: str) -> None:
    def plain(cx: Context, extents: object = None, dtype: object = "int32") -> object:
        return _declare(cx, kind, extents, None, dtype)

    def of_ctas(
        cx: Context, extents: object = None, preferred: object = None, dtype: object = "int32"
    ) -> object:
        return _declare(cx, kind, extents, preferred, dtype)

    def in_pair(cx: Context, dtype: object = "int32") -> object:
        return _declare(cx, kind, None, None, dtype)

    word(f"T.{kind}")(in_pair if "pair" in kind else of_ctas if "cta" in kind else plain)


for _kind in _KINDS:
    _declare_word(_kind)


@word("T.scope_id")
def _scope_id(
    cx: Context, extents: object, parent: object, cur: object, dtype: object = "int32"
) -> object:
    for kind, (outer, inner, _) in _KINDS.items():
        if (parent, cur) == (outer.lower(), inner.lower()):
            return _declare(cx, kind, extents, None, dtype)
    raise BAD_SCOPE_ID.error(f"there is no id of a {cur!r} within a {parent!r}")


@word("T.static_assert")
def _static_assert(cx: Context, x: object, message: object = "") -> None:
    if not (x.value if isinstance(x, ir.IntImm) else expect(x, int, "a constant condition")):
        raise BAD_VALUE.error(f"the static assertion fails: {message}".removesuffix(": "))
