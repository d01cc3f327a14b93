"""A plug-in: the operator `R.demo.cdist`, the function `demo.rank` and the target kind `traced`.

Importing this module registers them. Once it is installed, its entry point has that done.
"""

import sys
from dataclasses import dataclass

import tvmscript
from tvmscript import compute, ir


@dataclass
class CdistAttrs:
    squared: bool = False


def cdist_relation(types, num_inputs, attrs, reporter):
    x, y, result = types
    if not all(isinstance(each, ir.TensorType) and len(each.shape or ()) == 2 for each in (x, y)):
        return False
    reporter.assert_eq(x.shape[1], y.shape[1])
    reporter.assign(result, ir.TensorType((x.shape[0], y.shape[0]), x.dtype))
    return True


def cdist_rule(out, attrs, x, y):
    def square(pair, along):
        gap = x[pair[0], along[0]] - y[pair[1], along[0]]
        return gap * gap

    sums = compute.reduce("sum", out.shape, [x.shape[1]], square)
    if attrs.squared:
        return sums
    return compute.tabulate(out.shape, lambda i, j: ir.intrinsic("sqrt", sums[i, j]))


(
    tvmscript.register_op("relax.demo.cdist")
    .describe("The distance from each row of x to each row of y.")
    .add_argument("x", "Tensor", "A matrix.")
    .add_argument("y", "Tensor", "A matrix with as many columns.")
    .set_attrs_type(CdistAttrs)
    .add_type_rel("Cdist", cdist_relation)
    .set_attr("compute", cdist_rule)
)


@tvmscript.register_global_func("demo.rank")
def rank(scores):
    """Each element's place in its row, from the smallest."""
    return scores.argsort().argsort()


tvmscript.register_target_kind("traced").set_default_device_type(1).add_attr_option(
    "prefix", str, default="ran", doc="What each line of the trace starts with."
)


@tvmscript.register_global_func("target.build.traced")
def build(module, target):
    """A backend maps each public function of a lowered module to something that can be called.

    This one takes the kernels of `llvm`, and tells of each call.
    """

    def traced(name, kernel):
        def call(*args):
            kernel(*args)
            print(target.attrs["prefix"], name, file=sys.stderr)

        return call

    kernels = tvmscript.get_global_func("target.build.llvm")(module, tvmscript.Target("llvm"))
    return {name: traced(name, kernel) for name, kernel in kernels.items()}
