"""A script that uses the plug-in beside it. Either install that, or name it:

pip install examples/plugin
tvmscript run examples/plugin/neighbours.py --target traced
tvmscript run examples/plugin/neighbours.py --plugin examples/plugin/tvmscript_demo.py
"""

from tvm.script import relax as R


@R.function(pure=False)
def main(points: R.Tensor((5, 3), "float32"), centres: R.Tensor((4, 3), "float32")):
    distances = R.demo.cdist(points, centres)
    ranks = R.call_packed("demo.rank", distances, ty_args=R.Tensor((5, 4), "int64"))
    return distances, ranks
