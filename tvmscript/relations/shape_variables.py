"""Tensors whose shape is a variable of unknown sizes, as in `R.Tensor(shape, "float32")`.

A relation sees made-up sizes in its place. A result that has just those sizes has that shape.
"""

from dataclasses import replace

from tvmscript import ir
from tvmscript.relations.lattice import Shaped, sizes_of, with_sizes


class ShapeVariables:
    """The made-up sizes of one call."""

    def __init__(self) -> None:
        self._sizes: dict[ir.Expr, tuple[ir.PrimVar, ...]] = {}
        self._of_unknown_rank: ir.Expr | None = None

    def opened(self, operand: ir.Expr, ty: ir.Type) -> ir.Type:
        """The type that the relation sees for an operand."""
        if not isinstance(ty, Shaped) or sizes_of(ty) is not None:
            return ty
        var = ty.shape_var if isinstance(ty, ir.TensorType) else operand
        if not isinstance(var, ir.Var):
            return ty
        if ty.ndim <= 0:
            self._of_unknown_rank = var if var is operand and ty.ndim < 0 else None
            return ty
        if var not in self._sizes:
            self._sizes[var] = tuple(ir.PrimVar(f"{var.name}[{at}]") for at in range(ty.ndim))
        return with_sizes(ty, self._sizes[var], ty.ndim)

    def closed(self, ty: ir.Type) -> ir.Type:
        """The relation's result, without the made-up sizes."""
        if isinstance(ty, ir.TensorType) and ty.ndim < 0 and self._of_unknown_rank:
            return replace(ty, shape_var=self._of_unknown_rank)
        if not self._sizes:
            return ty
        if isinstance(ty, ir.TupleType):
            return ir.TupleType(tuple(map(self.closed, ty.fields)))
        if not isinstance(ty, Shaped) or not self.occur_in(sizes_of(ty)):
            return ty
        var = next((var for var, sizes in self._sizes.items() if sizes == sizes_of(ty)), None)
        ty = with_sizes(ty, None, ty.ndim)
        return replace(ty, shape_var=var) if isinstance(ty, ir.TensorType) else ty

    def occur_in(self, tree: object) -> bool:
        return any(ir.uses(tree, sizes) for sizes in self._sizes.values())
