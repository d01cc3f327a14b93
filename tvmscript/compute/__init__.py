"""Compute rules: how an operator describes its result as loop nests.

A rule is the operator's "compute" attribute, called as `rule(out, attrs, *operands)`. `out` is the
result's type, with every size known unless it depends on data.
 A tensor operand is a `Tensor`, a scalar a `PrimExpr`, and a
shape or tuple a Python tuple. The rule returns a `Tensor`, or a tuple of them.
"""

from tvmscript.compute.procedures import empty, measure, procedure, require
from tvmscript.compute.tensor import Index, Tensor, reduce, tabulate

__all__ = ["Index", "Tensor", "empty", "measure", "procedure", "reduce", "require", "tabulate"]
