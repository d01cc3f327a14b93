# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((600, 37, 53), dtype="float32"), x1: R.Tensor((600, 29, 53), dtype="float32"), x2: R.Tensor((600, 37, 43), dtype="float32")) -> R.Tensor((600, 29, 43), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((600, 53, 29), dtype="float32") = R.permute_dims(x1, axes=[0, 2, 1])
            lv1: R.Tensor((600, 37, 29), dtype="float32") = R.matmul(x0, lv0, out_dtype=None)
            lv2: R.Tensor((600, 29, 37), dtype="float32") = R.permute_dims(lv1, axes=[0, 2, 1])
            lv3: R.Tensor((600, 29, 43), dtype="float32") = R.matmul(lv2, x2, out_dtype=None)
            R.output(lv3)
        return lv3