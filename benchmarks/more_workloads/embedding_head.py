# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((61, 9), dtype="float32"), table0: R.Tensor((10007, 200), dtype="float32"), dense0: R.Tensor((200, 10007), dtype="float32"), bias0: R.Tensor((10007,), dtype="float32")) -> R.Tensor((61, 10007), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((61, 9), dtype="float32") = R.abs(x0)
            lv1: R.Tensor((), dtype="float32") = R.const(2501.75, "float32")
            lv2: R.Tensor((61, 9), dtype="float32") = R.multiply(lv0, lv1)
            lv3: R.Tensor((), dtype="float32") = R.const(10006.0, "float32")
            lv4: R.Tensor((61, 9), dtype="float32") = R.minimum(lv2, lv3)
            lv5: R.Tensor((61, 9), dtype="int64") = R.astype(lv4, dtype="int64")
            lv6: R.Tensor((61, 9, 200), dtype="float32") = R.take(table0, lv5, axis=0, mode="fast")
            lv8: R.Tensor((61, 1, 200), dtype="float32") = R.mean(lv6, axis=[1], keepdims=True)
            lv10: R.Tensor((61, 200), dtype="float32") = R.reshape(lv8, R.shape([61, 200]))
            lv11: R.Tensor((61, 10007), dtype="float32") = R.matmul(lv10, dense0, out_dtype=None)
            lv12: R.Tensor((61, 10007), dtype="float32") = R.add(lv11, bias0)
            lv13: R.Tensor((61, 10007), dtype="float32") = R.nn.log_softmax(lv12, axis=-1)
            R.output(lv13)
        return lv13