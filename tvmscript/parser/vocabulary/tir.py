"""The words for TIR's loops, blocks and buffers."""

from collections.abc import Sequence
from dataclasses import replace

from tvmscript import ir
from tvmscript.builder import BlockFrame, BodyFrame, ForFrame, PrimFuncFrame
from tvmscript.diagnostics import did_you_mean
from tvmscript.parser.context import Context
from tvmscript.parser.errors import BAD_VALUE, unsupported
from tvmscript.parser.values import (
    BufferType,
    Data,
    Let,
    Loops,
    Remap,
    Unnamed,
    as_attrs,
    as_dtype,
    as_sequence,
    expect,
    wrong_value,
)
from tvmscript.parser.vocabulary.definitions import add_attrs
from tvmscript.parser.vocabulary.table import WORDS, word
from tvmscript.parser.vocabulary.types import as_size

WORDS["T.let"] = Let()


def _loop(
    cx: Context, kind: ir.LoopKind, bounds: Sequence[object], thread: str | None, attrs: object
) -> Loops:
    start = cx.scalar(bounds[0], "a bound")
    stop, step = (None if each is None else cx.scalar(each, "a bound") for each in bounds[1:])
    annotations = None if attrs is None else as_attrs(attrs)

    def frame(names: Sequence[str]) -> ForFrame:
        return cx.builder.loop(
            start, stop, step, name=names[0], kind=kind, thread=thread, attrs=annotations
        )

    return Loops(1, frame)


def _declare_loop(kind: ir.LoopKind) -> None:
    @word(f"T.{kind}")
    def loop(
        cx: Context,
        start: object,
        stop: object = None,
        *,
        annotations: object = None,
        step: object = None,
    ) -> Loops:
        return _loop(cx, kind, (start, stop, step), None, annotations)


for _kind in set(ir.LoopKind) - {ir.LoopKind.THREAD_BINDING}:
    _declare_loop(_kind)


def range_loop(
    cx: Context,
    start: object,
    stop: object = None,
    step: object = None,
    *,
    annotations: object = None,
) -> Loops:
    """What `range` means in the head of a TIR loop."""
    return _loop(cx, ir.LoopKind.SERIAL, (start, stop, step), None, annotations)


@word("T.thread_binding")
def _thread_binding(
    cx: Context,
    start: object,
    stop: object = None,
    thread: object = None,
    *,
    annotations: object = None,
) -> Loops:
    if thread is None and isinstance(stop, str):
        stop, thread = None, stop
    tag = expect(thread, str, 'a thread, such as "threadIdx.x"')
    return _loop(cx, ir.LoopKind.THREAD_BINDING, (start, stop, None), tag, annotations)


@word("T.grid")
def _grid(cx: Context, first: object, *rest: object) -> Loops:
    extents = [cx.scalar(extent, "an extent") for extent in (first, *rest)]
    return Loops(len(extents), lambda names: cx.builder.grid(*extents, names=names))


@word("T.sblock")
def _sblock(cx: Context, name: object = "", no_realize: object = False) -> BlockFrame:
    if no_realize is not False:
        raise unsupported("a block with `no_realize`")
    return cx.builder.block(expect(name, str, "a block's name"))


@word("T.init")
def _init(cx: Context) -> BodyFrame:
    return cx.builder.innermost(BlockFrame, "`T.init`").init()


@word("T.where")
def _where(cx: Context, predicate: object) -> None:
    cx.builder.innermost(BlockFrame, "`T.where`").where(cx.scalar(predicate))


@word("T.sblock_attr")
def _sblock_attr(cx: Context, attrs: object) -> None:
    add_attrs(cx.builder.nearest(BlockFrame, "`T.sblock_attr`").attrs, attrs)


def _regions(args: Sequence[object]) -> list[ir.BufferRegion | ir.BufferLoad]:
    if len(args) == 1 and isinstance(args[0], (tuple, list)):
        args = args[0]
    regions = []
    for arg in args:
        if not isinstance(arg, (ir.BufferRegion, ir.BufferLoad)):
            raise wrong_value("a part of a buffer, such as `A[i, 0:4]`", arg)
        regions.append(arg)
    return regions


@word("T.reads")
def _reads(cx: Context, *regions: object) -> None:
    cx.builder.innermost(BlockFrame, "`T.reads`").reads(*_regions(regions))


@word("T.writes")
def _writes(cx: Context, *regions: object) -> None:
    cx.builder.innermost(BlockFrame, "`T.writes`").writes(*_regions(regions))


def _declare_axis(kind: ir.AxisKind, *aliases: str) -> None:
    @word(f"T.axis.{kind}", *aliases)
    def axis(cx: Context, dom: object, binding: object) -> Unnamed:
        block, value = cx.builder.innermost(BlockFrame, "an axis"), cx.scalar(binding)
        if isinstance(dom, (tuple, list)) and len(dom) == 2:
            bounds = cx.scalar(dom[0]), cx.scalar(dom[1])
            return Unnamed(lambda name: block.axis(kind, bounds, value, name))
        extent = cx.scalar(dom, "an extent, or a start and a stop")
        return Unnamed(lambda name: block.axis(kind, extent, value, name))


_declare_axis(ir.AxisKind.SPATIAL, "T.axis.S")
_declare_axis(ir.AxisKind.REDUCE, "T.axis.R")
_declare_axis(ir.AxisKind.SCAN)
_declare_axis(ir.AxisKind.OPAQUE)


@word("T.axis.remap")
def _remap(cx: Context, kinds: object, bindings: object) -> Remap:
    loop_vars = [cx.scalar(var) for var in as_sequence(bindings, "a list of loop variables")]
    return Remap(expect(kinds, str, "a string of S and R"), loop_vars)


@word("T.evaluate")
def evaluate(cx: Context, value: object) -> None:
    """Make a statement of a scalar or of a call."""
    cx.builder.evaluate(
        value if isinstance(value, ir.PrimCall) else cx.scalar(value, "a statement")
    )


@word("T.bind", "T.Bind")
def _bind(cx: Context, expr: object) -> Unnamed:
    value = cx.scalar(expr)
    return Unnamed(lambda name: cx.builder.let(name, value))


@word("T.handle", bare=ir.PrimType("handle"))
def _handle(cx: Context, *pointee: object, **storage: object) -> None:
    raise unsupported("a pointer")


_LAYOUT_DEFAULTS: dict[str, tuple[object, ...]] = {
    "data": (None,),
    "strides": (None, (), []),
    "elem_offset": (None,),
    "byte_offset": (None,),
    "align": (-1, 0),
    "offset_factor": (0,),
    "layout": (None, "default"),
    "allocated_addr": (None,),
    "annotations": (None, {}),
}


def _buffer(
    cx: Context, shape: object, dtype: object, scope: object, layout: dict[str, object]
) -> ir.Buffer:
    """A buffer that has no name yet. Ours are compact, so `layout` may hold only defaults."""
    for option, value in layout.items():
        if option not in _LAYOUT_DEFAULTS:
            advice = did_you_mean(option, ["shape", "dtype", "scope", *_LAYOUT_DEFAULTS])
            raise BAD_VALUE.error(f"a buffer has no option `{option}`", help=advice)
        if value not in _LAYOUT_DEFAULTS[option]:
            raise unsupported(f"a buffer with `{option}`")
    several = shape if isinstance(shape, (tuple, list)) else (shape,)
    sizes = [as_size(cx, size, "int32") for size in several]
    return cx.builder.buffer("", sizes, as_dtype(dtype), expect(scope, str, "a scope"))


@word("T.Buffer")
def _buffer_type(
    cx: Context,
    /,
    shape: object,
    dtype: object = "float32",
    *,
    scope: object = "global",
    **layout: object,
) -> BufferType:
    return BufferType(_buffer(cx, shape, dtype, scope, layout))


@word("T.match_buffer")
def _match_buffer(
    cx: Context,
    /,
    param: object,
    shape: object = None,
    dtype: object = "float32",
    *,
    scope: object = "global",
    **layout: object,
) -> Unnamed:
    if isinstance(param, (ir.BufferRegion, ir.BufferLoad)):
        raise unsupported("`T.match_buffer` on a region")
    params = cx.builder.innermost(PrimFuncFrame, "`T.match_buffer`").params
    if not (isinstance(param, ir.PrimVar) and param.dtype == "handle" and param in params):
        raise wrong_value("a `T.handle` parameter that is not matched yet", param)
    buffer, position = _buffer(cx, shape, dtype, scope, layout), params.index(param)

    def declare(name: str) -> object:
        params[position] = replace(buffer, name=name)
        return params[position]

    return Unnamed(declare)


def _declare_allocation(path: str, default_scope: str, *, owned: bool = False) -> None:
    @word(path)
    def allocate(
        cx: Context,
        /,
        shape: object,
        dtype: object = "float32",
        *,
        scope: object = default_scope,
        **layout: object,
    ) -> Unnamed:
        buffer = _buffer(cx, shape, dtype, scope, layout)
        hold = cx.builder.block_alloc if owned else cx.builder.alloc
        return Unnamed(lambda name: hold(replace(buffer, name=name)))


_declare_allocation("T.alloc_buffer", "global")
_declare_allocation("T.alloc_local", "local")
_declare_allocation("T.alloc_shared", "shared")
_declare_allocation("T.sblock_alloc_buffer", "global", owned=True)


@word("T.decl_buffer")
def _decl_buffer(
    cx: Context,
    /,
    shape: object,
    dtype: object = "float32",
    data: object = None,
    *,
    elem_offset: object = None,
    scope: object = "global",
    **layout: object,
) -> Unnamed:
    if data is None:
        fresh = _buffer(cx, shape, dtype, scope, layout | {"elem_offset": elem_offset})
        return Unnamed(lambda name: cx.builder.alloc(replace(fresh, name=name)))
    if not isinstance(data, Data):
        raise unsupported("a buffer over anything but another buffer's `data`")
    view = _buffer(cx, shape, dtype, scope, layout)
    offset = 0 if elem_offset is None else cx.scalar(elem_offset)
    return Unnamed(lambda name: cx.builder.view(replace(view, name=name), data.buffer, offset))
