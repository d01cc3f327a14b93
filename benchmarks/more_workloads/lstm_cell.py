# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((20, 650), dtype="float32"), x1: R.Tensor((20, 1000), dtype="float32"), x2: R.Tensor((20, 1000), dtype="float32"), dense0: R.Tensor((1000, 4000), dtype="float32"), dense1: R.Tensor((650, 4000), dtype="float32"), bias0: R.Tensor((4000,), dtype="float32")) -> R.Tensor((20, 2000), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((20, 4000), dtype="float32") = R.matmul(x1, dense0, out_dtype=None)
            lv1: R.Tensor((20, 4000), dtype="float32") = R.matmul(x0, dense1, out_dtype=None)
            lv2: R.Tensor((20, 4000), dtype="float32") = R.add(lv1, bias0)
            lv3: R.Tensor((20, 4000), dtype="float32") = R.add(lv2, lv0)
            lv4: R.Tuple(R.Tensor((20, 1000), dtype="float32"), R.Tensor((20, 1000), dtype="float32"), R.Tensor((20, 1000), dtype="float32"), R.Tensor((20, 1000), dtype="float32")) = R.split(lv3, indices_or_sections=4, axis=1)
            lv5: R.Tensor((20, 1000), dtype="float32") = lv4[0]
            lv6: R.Tensor((20, 1000), dtype="float32") = lv4[1]
            lv7: R.Tensor((20, 1000), dtype="float32") = lv4[2]
            lv8: R.Tensor((20, 1000), dtype="float32") = lv4[3]
            lv9: R.Tensor((20, 1000), dtype="float32") = R.sigmoid(lv6)
            lv10: R.Tensor((20, 1000), dtype="float32") = R.multiply(lv9, x2)
            lv11: R.Tensor((20, 1000), dtype="float32") = R.sigmoid(lv5)
            lv12: R.Tensor((20, 1000), dtype="float32") = R.tanh(lv7)
            lv13: R.Tensor((20, 1000), dtype="float32") = R.multiply(lv11, lv12)
            lv14: R.Tensor((20, 1000), dtype="float32") = R.add(lv10, lv13)
            lv15: R.Tensor((20, 1000), dtype="float32") = R.sigmoid(lv8)
            lv16: R.Tensor((20, 1000), dtype="float32") = R.tanh(lv14)
            lv17: R.Tensor((20, 1000), dtype="float32") = R.multiply(lv15, lv16)
            lv18: R.Tensor((20, 2000), dtype="float32") = R.concat((lv17, lv14), axis=1)
            R.output(lv18)
        return lv18