"""How types compare: `R.Any` is the base of all, and each known fact derives a narrower type."""

from collections.abc import Iterable
from dataclasses import replace

from tvmscript import ir
from tvmscript.arith import Analyzer, Truth

Sizes = tuple[ir.PrimExpr, ...]
Shaped = ir.TensorType | ir.ShapeType


def sizes_of(ty: ir.Type) -> Sizes | None:
    """The sizes in a tensor or shape type, if they are known."""
    if isinstance(ty, ir.TensorType):
        return ty.shape
    return ty.values if isinstance(ty, ir.ShapeType) else None


def with_sizes(ty: Shaped, sizes: Sizes | None, ndim: int) -> Shaped:
    if isinstance(ty, ir.TensorType):
        return ir.TensorType(sizes, ty.dtype, ndim, ty.vdevice, ty.sharding)
    return ir.ShapeType(sizes, ndim)


def leaves(types: Iterable[ir.Type]) -> list[ir.Type]:
    """The types, with every tuple replaced by its fields."""
    found = []
    for ty in types:
        found += leaves(ty.fields) if isinstance(ty, ir.TupleType) else [ty]
    return found


def is_known(ty: ir.Type) -> bool:
    """Whether a type leaves no rank, size or dtype open."""
    match ty:
        case ir.TensorType():
            return ty.shape is not None and ty.dtype is not None
        case ir.ShapeType():
            return ty.values is not None
        case ir.TupleType():
            return all(map(is_known, ty.fields))
    return not isinstance(ty, (ir.AnyType, ir.IncompleteType, ir.ErrorType))


def detached(ty: ir.Type) -> ir.Type:
    """An equal type whose open parts are new objects, and so new unknowns to a solver."""
    if is_known(ty):
        return ty
    if isinstance(ty, ir.TupleType):
        return ir.TupleType(tuple(map(detached, ty.fields)))
    return replace(ty) if isinstance(ty, Shaped) else ty


def bind_sizes(params: Iterable[ir.Type], args: Iterable[ir.Type]) -> dict[ir.PrimVar, ir.PrimExpr]:
    """What the arguments make of each variable that is a whole size in a parameter's type."""
    bound: dict[ir.PrimVar, ir.PrimExpr] = {}
    for param, arg in zip(leaves(params), leaves(args), strict=False):
        for size, value in zip(sizes_of(param) or (), sizes_of(arg) or (), strict=False):
            if isinstance(size, ir.PrimVar):
                bound.setdefault(size, value)
    return bound


def _same_size(a: ir.PrimExpr, b: ir.PrimExpr) -> bool:
    if isinstance(a, ir.IntImm) and isinstance(b, ir.IntImm):
        return a.value == b.value
    if ir.fingerprint(a) == ir.fingerprint(b):
        return True
    analyzer = Analyzer()
    analyzer.assume_size(a, b)
    return analyzer.equal(a, b) is Truth.YES


def _same_sizes(a: Sizes | None, b: Sizes | None) -> bool:
    return a is not None and b is not None and len(a) == len(b) and all(map(_same_size, a, b))


def _all_bases(bases: tuple[ir.Type, ...], derived: tuple[ir.Type, ...]) -> bool:
    return len(bases) == len(derived) and all(map(is_base_of, bases, derived))


def is_base_of(base: ir.Type, derived: ir.Type) -> bool:
    """Whether every value of type `derived` is proved to have type `base`."""
    match base, derived:
        case (ir.AnyType() | ir.ErrorType(), _) | (_, ir.ErrorType()):
            return True
        case ir.TensorType(), ir.TensorType() if base.dtype not in (None, derived.dtype):
            return False
        case ir.TensorType(), ir.TensorType():
            return _covers_place(base, derived) and _covers_shape(base, derived)
        case ir.StringType(), ir.StringType():
            return True
        case ir.ShapeType(), ir.ShapeType():
            return _covers_shape(base, derived)
        case ir.PrimType(), ir.PrimType():
            return base.dtype == derived.dtype
        case ir.TupleType(), ir.TupleType():
            return _all_bases(base.fields, derived.fields)
        case ir.FuncType(), ir.FuncType():
            return _can_stand_for(base, derived)
    return base is derived


def same_place(a: ir.Node | None, b: ir.Node | None) -> bool:
    """Whether two devices, meshes or shardings are the same."""
    return a is b or ir.fingerprint(a) == ir.fingerprint(b)


def _covers_place(base: ir.TensorType, derived: ir.TensorType) -> bool:
    is_on_device = base.vdevice is None or same_place(base.vdevice, derived.vdevice)
    return is_on_device and same_place(base.sharding, derived.sharding)


def _covers_shape(base: Shaped, derived: Shaped) -> bool:
    if (sizes := sizes_of(base)) is None:
        if var := getattr(base, "shape_var", None):
            return var is getattr(derived, "shape_var", None)
        return base.ndim in (-1, derived.ndim)
    return _same_sizes(sizes, sizes_of(derived))


def _can_stand_for(base: ir.FuncType, derived: ir.FuncType) -> bool:
    if base.is_pure and not derived.is_pure:
        return False
    if base.params is None or derived.params is None:
        return base.params is None and is_base_of(base.ret, derived.ret)
    params, ret = ir.substitute(
        (derived.params, derived.ret), bind_sizes(derived.params, base.params)
    )
    return _all_bases(params, base.params) and is_base_of(base.ret, ret)


def join(a: ir.Type, b: ir.Type) -> ir.Type:
    """The narrowest type that is a base of both, as for the branches of an `if`."""
    match a, b:
        case (ir.ErrorType(), _) | (_, ir.ErrorType()):
            return ir.ErrorType()
        case ir.TensorType(), ir.TensorType():
            sizes, ndim = _shared_shape(a, b)
            return ir.TensorType(
                sizes,
                a.dtype if a.dtype == b.dtype else None,
                ndim,
                a.vdevice if same_place(a.vdevice, b.vdevice) else None,
                a.sharding if same_place(a.sharding, b.sharding) else None,
                a.shape_var if a.shape_var is b.shape_var else None,
            )
        case ir.ShapeType(), ir.ShapeType():
            return ir.ShapeType(*_shared_shape(a, b))
        case ir.TupleType(), ir.TupleType() if len(a.fields) == len(b.fields):
            return ir.TupleType(tuple(map(join, a.fields, b.fields)))
        case ir.FuncType(), ir.FuncType():
            return _join_functions(a, b)
    return a if is_base_of(a, b) else ir.AnyType()


def _shared_shape(a: Shaped, b: Shaped) -> tuple[Sizes | None, int]:
    sizes = sizes_of(a) if _same_sizes(sizes_of(a), sizes_of(b)) else None
    return sizes, a.ndim if a.ndim == b.ndim else -1


def _join_functions(a: ir.FuncType, b: ir.FuncType) -> ir.FuncType:
    b = ir.substitute(b, bind_sizes(b.params or (), a.params or ()))
    shared = a.params is not None and b.params is not None and _all_bases(b.params, a.params)
    return ir.FuncType(a.params if shared else None, join(a.ret, b.ret), a.is_pure and b.is_pure)
