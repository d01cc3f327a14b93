"""Where the result of an operator lives. It follows the operands, so relations leave it out.

An operator with the attribute "places_result" has a relation that says so itself.
"""

from collections.abc import Sequence
from dataclasses import replace

from tvmscript import ir
from tvmscript.diagnostics import Rule
from tvmscript.registry import Op
from tvmscript.relations.lattice import is_base_of, leaves, same_place
from tvmscript.relations.wording import op_spelling

DEVICES_DIFFER = Rule(
    "E0220",
    "devices-differ",
    "The operands of arithmetic are on one virtual device, or are distributed over one mesh.",
)

_ARITHMETIC = (("x1", "x2"), ("data", "weight"))
"""The operands that must share a device. TVM lets others differ, such as a table and indices."""


def place_result(op: Op, attrs: ir.Attrs, operands: Sequence[ir.Type], result: ir.Type) -> ir.Type:
    """`result`, on the device or the mesh of the operands."""
    tensors = [ty for ty in leaves(operands) if isinstance(ty, ir.TensorType)]
    if not any(ty.vdevice or ty.sharding for ty in tensors) or op.get_attr("places_result"):
        return result
    device = _shared_device(op, tensors)

    def placed(ty: ir.Type) -> ir.Type:
        if isinstance(ty, ir.TupleType):
            return ir.TupleType(tuple(map(placed, ty.fields)))
        if not isinstance(ty, ir.TensorType):
            return ty
        return replace(ty, vdevice=device, sharding=_sharding(op, attrs, tensors, ty))

    return placed(result)


def _shared_device(op: Op, tensors: Sequence[ir.TensorType]) -> ir.VDevice | None:
    devices = [ty.vdevice for ty in tensors if ty.vdevice]
    # Memory scopes of one device may mix.
    if all(same_place(replace(each, scope=devices[0].scope), devices[0]) for each in devices):
        return next(iter(devices), None)
    if tuple(each.name for each in op.arguments) not in _ARITHMETIC:
        return None
    raise DEVICES_DIFFER.error(
        f"{op_spelling(op.name)}: the operands are on different devices",
        help="move one with `R.to_vdevice`",
    )


def _sharding(
    op: Op, attrs: ir.Attrs, tensors: Sequence[ir.TensorType], result: ir.TensorType
) -> ir.Sharding | None:
    """A split of an operand's axis carries over if the result has that axis too."""
    mesh = next((ty.sharding.mesh for ty in tensors if ty.sharding), None)
    if mesh is None:
        return None
    axes: list[int | None] = [None] * len(mesh.shape)
    for place, ty in enumerate(tensors):
        if not ty.sharding or not same_place(ty.sharding.mesh, mesh):
            message = f"{op_spelling(op.name)}: the operands are not all distributed over one mesh"
            raise DEVICES_DIFFER.error(message)
        for along, axis in enumerate(ty.sharding.axes):
            if axis is not None and axes[along] is None:
                axes[along] = _result_axis(op.name, attrs, place, ty, axis, result)
    return ir.Sharding(mesh, tuple(axes))


def _result_axis(
    name: str, attrs: ir.Attrs, place: int, ty: ir.TensorType, axis: int, result: ir.TensorType
) -> int | None:
    """What an axis of the operand at `place` becomes in the result."""
    if ty.shape is None or result.shape is None or axis >= ty.ndim:
        return None
    if name == "relax.permute_dims":
        order = attrs["axes"] or range(ty.ndim)[::-1]
        return [each % ty.ndim for each in order].index(axis)
    if name == "relax.reshape":
        # As in TVM, the first axis of either shape keeps no split.
        tail = ir.product(ty.shape[axis:])
        ends = (
            at for at in range(result.ndim)[:0:-1] if _same(ir.product(result.shape[at:]), tail)
        )
        return next(ends, None) if axis else None
    if "keepdims" in attrs:
        reduced = attrs["axis"] if attrs["axis"] is not None else range(ty.ndim)
        gone = {each % ty.ndim for each in ((reduced,) if isinstance(reduced, int) else reduced)}
        shift = 0 if attrs["keepdims"] else sum(each < axis for each in gone)
        return None if axis in gone else axis - shift
    if name == "relax.matmul" and axis == max(ty.ndim - 1 - place, 0):
        return None
    aligned = axis + result.ndim - ty.ndim
    return aligned if aligned >= 0 and _same(result.shape[aligned], ty.shape[axis]) else None


def _same(a: ir.PrimExpr, b: ir.PrimExpr) -> bool:
    return is_base_of(ir.ShapeType((a,)), ir.ShapeType((b,)))
