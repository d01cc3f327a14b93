# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((3001, 777), dtype="float32")) -> R.Tensor((3001, 777), dtype="float32"):
        with R.dataflow():
            lv1: R.Tensor((1, 777), dtype="float32") = R.mean(x0, axis=[0], keepdims=True)
            lv2: R.Tensor((3001, 777), dtype="float32") = R.subtract(x0, lv1)
            lv3: R.Tensor((3001, 777), dtype="float32") = R.multiply(lv2, lv2)
            lv5: R.Tensor((1, 777), dtype="float32") = R.mean(lv3, axis=[0], keepdims=True)
            lv6: R.Tensor((), dtype="float32") = R.const(1e-05, "float32")
            lv7: R.Tensor((1, 777), dtype="float32") = R.add(lv5, lv6)
            lv8: R.Tensor((1, 777), dtype="float32") = R.sqrt(lv7)
            lv9: R.Tensor((3001, 777), dtype="float32") = R.divide(lv2, lv8)
            lv10: R.Tensor((3001, 777), dtype="float32") = R.nn.softmax(lv9, axis=0)
            R.output(lv10)
        return lv10