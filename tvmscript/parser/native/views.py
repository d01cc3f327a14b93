"""A buffer's methods that declare another buffer over its memory: `A.view(2, 4)`, `A.sub[1]`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth
from tvmscript.builder import layouts
from tvmscript.builder.layouts import Group, Layout
from tvmscript.diagnostics import Rule
from tvmscript.parser.context import Context
from tvmscript.parser.native.layouts import integer, layout_of, stated_layout
from tvmscript.parser.tir_values import part_of, tir_dtype
from tvmscript.parser.values import Custom, Word, as_int, as_sequence, expect

BAD_VIEW = Rule("E0481", "view", "A view must fit the shape and the layout of its buffer.")

_WHOLE = slice(None)
_AXIS_GROUP = re.compile(r"\(([^)]*)\)|(\S+)")


def at_address(cx: Context, buffer: ir.Buffer) -> ir.Buffer:
    """Declare a buffer in tensor memory, which has an address in columns and no pointer."""
    if len(buffer.allocated_addr) != 1:
        raise BAD_VIEW.error("a buffer in tensor memory has one `allocated_addr`")
    start = cx.builder.elem_offset(buffer)
    cx.builder.add(ir.DeclBuffer(buffer.allocated_addr[0], start, buffer, span=cx.builder.loc))
    return buffer


def _has_address(buffer: ir.Buffer) -> bool:
    return buffer.scope == "tmem" and bool(buffer.allocated_addr)


def _declare(
    cx: Context,
    source: ir.Buffer,
    shape: Sequence[ir.PrimExpr],
    layout: object,
    dtype: str | None = None,
    offset: ir.PrimExpr | None = None,
) -> ir.Buffer:
    """A view without a name, which an assignment may give it."""
    view = replace(
        source,
        name="",
        shape=tuple(shape),
        dtype=dtype or source.dtype,
        elem_offset=None,
        layout=stated_layout(cx, layout, shape, source.scope),
        allocated_addr=source.allocated_addr if _has_address(source) else (),
        span=cx.builder.loc,
    )
    if _has_address(source):
        return at_address(cx, view)
    start = cx.builder.elem_offset(source) if offset is None else offset
    return cx.builder.view(view, source, start)


def _view(buffer: ir.Buffer, cx: Context, /, *args: object, layout: object = None) -> ir.Buffer:
    if len(args) == 1 and isinstance(args[0], (str, Word)) and layout is None:
        return _retyped(cx, buffer, tir_dtype(args[0]))
    shape = [integer(cx, size, "a size") for size in args]
    open_sizes = [at for at, size in enumerate(shape) if ir.static(size) == -1]
    if len(open_sizes) > 1:
        raise BAD_VIEW.error("only one size of a view can be -1")
    for at in open_sizes:
        shape[at] = layouts.size_of(buffer.shape) // layouts.size_of(shape[:at] + shape[at + 1 :])
    return _declare(cx, buffer, shape, layout_of(cx, buffer) if layout is None else layout)


def _retyped(cx: Context, buffer: ir.Buffer, dtype: str) -> ir.Buffer:
    old, new = ir.dtypes.bits(buffer.dtype), ir.dtypes.bits(dtype)
    if not buffer.shape or max(old, new) % min(old, new):
        raise BAD_VIEW.error(f"`{buffer.name}` cannot be read as elements of {dtype}")

    def scaled(count: ir.PrimExpr) -> ir.PrimExpr:
        return count // (new // old) if new > old else count * (old // new)

    shape = [*buffer.shape[:-1], scaled(buffer.shape[-1])]
    layout = layouts.repacked(layout_of(cx, buffer), old, new)
    return _declare(cx, buffer, shape, layout, dtype, scaled(cx.builder.elem_offset(buffer)))


def _required_layout(cx: Context, buffer: ir.Buffer) -> Layout:
    layout = layout_of(cx, buffer)
    if not layouts.tile_of(layout).shard:
        raise BAD_VIEW.error(f"this view needs a layout, and `{buffer.name}` has none")
    return layout


def _local(buffer: ir.Buffer, cx: Context, /, *args: object, layout: object = None) -> ir.Buffer:
    """The elements that one thread holds."""
    shape = [integer(cx, size, "a size") for size in args]
    if not shape or layout is None:
        size = layouts.storage_size(_required_layout(cx, buffer), with_gaps=layout is None)
        shape = shape or [size]
        if Analyzer().equal(layouts.size_of(shape), size) is Truth.NO:
            raise BAD_VIEW.error(f"a thread holds {size.script()} elements of `{buffer.name}`")
    return _declare(cx, buffer, shape, "default" if layout is None else layout)


def _grouped(cx: Context, buffer: ir.Buffer) -> list[Group]:
    return layouts.groups(layouts.tile_of(_required_layout(cx, buffer)), buffer.shape)


def _regrouped(
    cx: Context,
    buffer: ir.Buffer,
    shape: Sequence[ir.PrimExpr],
    groups: Sequence[Group],
    shift: ir.PrimExpr | None = None,
) -> ir.Buffer:
    """A view with other digits, which starts `shift` elements further on."""
    layout, offset = layout_of(cx, buffer), cx.builder.elem_offset(buffer)
    tile = replace(layouts.tile_of(layout), shard=tuple(d for group in groups for d in group))
    if shift is not None and _has_address(buffer):
        buffer = replace(buffer, allocated_addr=(_moved_address(buffer, shift),))
    elif shift is not None and _disturbs_swizzle(layout, shift):
        moved = tile.offset["m"] + shift if "m" in tile.offset else shift
        tile = replace(tile, offset=dict(sorted({**tile.offset, "m": moved}.items())))
    elif shift is not None:
        offset = offset + shift
    return _declare(cx, buffer, shape, layouts.with_tile(layout, tile), offset=offset)


def _moved_address(buffer: ir.Buffer, shift: ir.PrimExpr) -> ir.PrimExpr:
    """The address of an element in tensor memory, whose columns are 32 bits wide."""
    analyzer, bits = Analyzer(), shift * ir.dtypes.bits(buffer.dtype)
    if analyzer.divisible(bits, 32) is not Truth.YES:
        raise BAD_VIEW.error("a view of tensor memory must start at a whole column")
    return buffer.allocated_addr[0] + ir.cast(analyzer.simplify(bits // 32), shift.dtype)


def _require_columns(buffer: ir.Buffer, digits: Group, start: ir.PrimExpr) -> None:
    if _has_address(buffer) and ir.static(start) != 0 and any(d.axis != "TCol" for d in digits):
        raise BAD_VIEW.error("a view of tensor memory can move only along `Axis.TCol`")


def _disturbs_swizzle(layout: Layout, shift: ir.PrimExpr) -> bool:
    if not isinstance(layout, ir.ComposeLayout) or not layout.swizzle_len:
        return False
    return Analyzer().divisible(shift, layouts.swizzle_period(layout)) is not Truth.YES


def _permute(buffer: ir.Buffer, cx: Context, /, *dims: object) -> ir.Buffer:
    order, rank = [as_int(dim) for dim in dims], len(buffer.shape)
    if sorted(order) != list(range(rank)):
        raise BAD_VIEW.error(f"{order} is not an order of {rank} dimensions")
    groups = _grouped(cx, buffer)
    return _regrouped(cx, buffer, [buffer.shape[at] for at in order], [groups[at] for at in order])


def _rearrange(buffer: ir.Buffer, cx: Context, /, *args: object, **sizes: object) -> ir.Buffer:
    """Split, reorder and merge dimensions by a pattern such as "(a b) c -> a c b"."""
    pattern = args[0] if len(args) == 1 else sizes.pop("pattern", None)
    sides = expect(pattern, str, 'one pattern, such as "(a b) -> b a"').partition("->")[::2]
    before, after = ([(a or b).split() for a, b in _AXIS_GROUP.findall(side)] for side in sides)
    old, new = ([name for group in side for name in group] for side in (before, after))
    if len(before) != len(buffer.shape) or sorted(set(old)) != sorted(new) or len(old) != len(new):
        message = f"the pattern must name {len(buffer.shape)} dimensions, and each axis once a side"
        raise BAD_VIEW.error(message)
    known = {name: as_int(size) for name, size in sizes.items()}
    for group, size in zip(before, map(as_int, buffer.shape), strict=True):
        unknown = [name for name in group if name not in known]
        stated = prod(known.get(name, 1) for name in group)
        if len(unknown) > 1 or stated < 1 or size % stated or (not unknown and stated != size):
            raise BAD_VIEW.error(f"the sizes given do not split {size} into ({' '.join(group)})")
        known |= dict.fromkeys(unknown, size // stated)
    split = _view(buffer, cx, *(known[name] for name in old))
    reordered = _permute(split, cx, *map(old.index, new))
    return _view(reordered, cx, *(prod(known[name] for name in group) for group in after))


def _require_within(start: ir.PrimExpr, count: int | None, size: ir.PrimExpr) -> None:
    first, limit = ir.static(start), ir.static(size)
    if count is not None and count < 1:
        raise BAD_VIEW.error("a view cannot be empty")
    if first is not None and (first < 0 or (limit is not None and first + (count or 1) > limit)):
        raise BAD_VIEW.error(f"the view does not lie within a dimension of {size.script()}")


def _picked(cx: Context, buffer: ir.Buffer, dim: int, pick: object) -> ir.Buffer:
    """The view without a dimension, which is fixed at one index."""
    index = integer(cx, pick, "an index")
    _require_within(index, 1, buffer.shape[dim])
    groups, shape = _grouped(cx, buffer), list(buffer.shape)
    _require_columns(buffer, groups[dim], index)
    del shape[dim]
    return _regrouped(cx, buffer, shape, groups, layouts.offset_in(groups.pop(dim), index))


def _narrowed(cx: Context, buffer: ir.Buffer, dim: int, part: slice) -> ir.Buffer:
    size = buffer.shape[dim]
    start = integer(cx, 0 if part.start is None else part.start)
    if part.step is not None and (step := as_int(part.step)) != 1:
        if step < 1 or part.stop is not None or as_int(size) % step:
            raise BAD_VIEW.error("a slice with a step has no stop, and the step divides the size")
        split = _view(buffer, cx, *buffer.shape[:dim], size // step, step, *buffer.shape[dim + 1 :])
        return _picked(cx, split, dim + 1, start)
    length = (size if part.stop is None else integer(cx, part.stop)) - start
    _require_within(start, ir.static(length), size)
    groups, shape = _grouped(cx, buffer), list(buffer.shape)
    outer, *rest = groups[dim]
    _require_columns(buffer, [outer], start)
    inner = layouts.size_of([digit.extent for digit in rest])
    if rest and (ir.static(start % inner), ir.static(length % inner)) != (0, 0):
        raise BAD_VIEW.error(f"the layout allows only slices in multiples of {inner.script()}")
    groups[dim], shape[dim] = [replace(outer, extent=length // inner), *rest], length
    return _regrouped(cx, buffer, shape, groups, start // inner * outer.stride)


class _Indexed(Custom):
    """What a method gives that is then indexed."""

    def __init__(self, path: str, pick: Callable[[Context, Sequence[object]], object]) -> None:
        super().__init__(path)
        self._pick = pick

    def item(self, cx: Context, index: object) -> object:
        return self._pick(cx, index if isinstance(index, tuple) else (index,))


def _sub(buffer: ir.Buffer, cx: Context, picks: Sequence[object]) -> ir.Buffer:
    if len(picks) > len(buffer.shape):
        raise BAD_VIEW.error(f"`{buffer.name}` has only {len(buffer.shape)} dimensions")
    dim = 0
    for pick in picks:
        if not isinstance(pick, slice):
            buffer = _picked(cx, buffer, dim, pick)
            continue
        if pick not in (_WHOLE, slice(None, None, 1)):
            buffer = _narrowed(cx, buffer, dim, pick)
        dim += 1
    return buffer


def _tile(buffer: ir.Buffer, cx: Context, /, *specs: object) -> _Indexed:
    """`A.tile((dim, factors), ...)`, to be indexed with an index or a `:` for each factor."""
    splits: dict[int, Sequence[object]] = {}
    rank = len(buffer.shape)
    for spec in [specs] if specs and isinstance(specs[0], int) else specs:
        match spec:
            case (int(dim), [*factors]) if -rank <= dim < rank and dim % rank not in splits:
                splits[dim % rank] = factors
            case _:
                raise BAD_VIEW.error("`tile` takes pairs of a dimension and its factors")
    return _Indexed("tile(...)", partial(_pick_tiles, buffer, splits))


def _pick_tiles(
    buffer: ir.Buffer, splits: dict[int, Sequence[object]], cx: Context, picks: Sequence[object]
) -> ir.Buffer:
    if len(picks) != (count := sum(map(len, splits.values()))):
        raise BAD_VIEW.error(f"there are {count} factors, and {len(picks)} indices")
    remaining = iter(picks)
    shares = {dim: [next(remaining) for _ in factors] for dim, factors in splits.items()}
    for dim in sorted(splits, reverse=True):
        buffer = _view(buffer, cx, *buffer.shape[:dim], *splits[dim], *buffer.shape[dim + 1 :])
        for place, pick in reversed(list(enumerate(shares[dim]))):
            if pick != _WHOLE:
                buffer = _picked(cx, buffer, dim + place, pick)
        if (kept := shares[dim].count(_WHOLE)) > 1:
            buffer = _view(buffer, cx, *buffer.shape[:dim], -1, *buffer.shape[dim + kept :])
    return buffer


def _chunk(buffer: ir.Buffer, cx: Context, /, spec: object) -> _Indexed:
    """`A.chunk(counts)`, to be indexed for a region: one of so many equal parts of a dimension."""
    counts = [None if each is None else as_int(each) for each in as_sequence(spec, "a list")]
    if len(counts) != len(buffer.shape) or any(each is not None and each < 1 for each in counts):
        raise BAD_VIEW.error("`chunk` takes a positive count, or None, for each dimension")

    def pick_region(cx: Context, picks: Sequence[object]) -> ir.BufferRegion:
        indices = [*picks, *[_WHOLE] * (len(counts) - len(picks))]
        for dim, count in enumerate(counts):
            if count is not None and dim < len(picks):
                index, size = integer(cx, picks[dim], "an index"), buffer.shape[dim] // count
                indices[dim] = slice(index * size, (index + 1) * size)
        return part_of(cx, buffer, indices)

    return _Indexed("chunk(...)", pick_region)


_METHODS: dict[str, Callable[..., object]] = {
    "view": _view,
    "local": _local,
    "permute": _permute,
    "rearrange": _rearrange,
    "tile": _tile,
    "chunk": _chunk,
}


def buffer_member(cx: Context, buffer: ir.Buffer, name: str) -> object:
    """`buffer.name`, for "layout", "sub" and the methods."""
    if name == "layout":
        layout = layout_of(cx, buffer)
        return layout if layouts.tile_of(layout).shard else None
    if name == "sub":
        return _Indexed(f"{buffer.name}.sub", partial(_sub, buffer))
    return Word(f"{buffer.name}.{name}", partial(_METHODS[name], buffer))
