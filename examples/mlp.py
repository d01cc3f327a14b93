# A two-layer perceptron in Relax, for any batch size `n`.
# Try: tvmscript run examples/mlp.py --dim n=4

from typing import TypeVar

from tvm.script import ir as I
from tvm.script import relax as R

n = TypeVar("n")


@I.ir_module
class MLP:
    @R.function
    def main(
        x: R.Tensor((n, 784), "float32"),
        w1: R.Tensor((784, 128), "float32"),
        b1: R.Tensor((128,), "float32"),
        w2: R.Tensor((128, 10), "float32"),
        b2: R.Tensor((10,), "float32"),
    ) -> R.Tensor((n, 10), "float32"):
        with R.dataflow():
            hidden = R.nn.relu(R.add(R.matmul(x, w1), b1))
            logits = R.add(R.matmul(hidden, w2), b2)
            probabilities = R.nn.softmax(logits)
            R.output(probabilities)
        return probabilities
