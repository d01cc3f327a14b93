# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((2, 196, 384), dtype="float32"), gain0: R.Tensor((384,), dtype="float32"), bias0: R.Tensor((384,), dtype="float32"), dense0: R.Tensor((196, 192), dtype="float32"), bias1: R.Tensor((192,), dtype="float32"), dense1: R.Tensor((192, 196), dtype="float32"), bias2: R.Tensor((196,), dtype="float32"), gain1: R.Tensor((384,), dtype="float32"), bias3: R.Tensor((384,), dtype="float32"), dense2: R.Tensor((384, 1536), dtype="float32"), bias4: R.Tensor((1536,), dtype="float32"), dense3: R.Tensor((1536, 384), dtype="float32"), bias5: R.Tensor((384,), dtype="float32")) -> R.Tensor((2, 196, 384), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((2, 196, 384), dtype="float32") = R.nn.layer_norm(x0, gain0, bias0, axes=[-1], epsilon=1e-05, center=True, scale=True)
            lv1: R.Tensor((2, 384, 196), dtype="float32") = R.permute_dims(lv0, axes=[0, 2, 1])
            lv2: R.Tensor((2, 384, 192), dtype="float32") = R.matmul(lv1, dense0, out_dtype=None)
            lv3: R.Tensor((2, 384, 192), dtype="float32") = R.add(lv2, bias1)
            lv4: R.Tensor((2, 384, 192), dtype="float32") = R.nn.gelu(lv3)
            lv5: R.Tensor((2, 384, 196), dtype="float32") = R.matmul(lv4, dense1, out_dtype=None)
            lv6: R.Tensor((2, 384, 196), dtype="float32") = R.add(lv5, bias2)
            lv7: R.Tensor((2, 196, 384), dtype="float32") = R.permute_dims(lv6, axes=[0, 2, 1])
            lv8: R.Tensor((2, 196, 384), dtype="float32") = R.add(x0, lv7)
            lv9: R.Tensor((2, 196, 384), dtype="float32") = R.nn.layer_norm(lv8, gain1, bias3, axes=[-1], epsilon=1e-05, center=True, scale=True)
            lv10: R.Tensor((2, 196, 1536), dtype="float32") = R.matmul(lv9, dense2, out_dtype=None)
            lv11: R.Tensor((2, 196, 1536), dtype="float32") = R.add(lv10, bias4)
            lv12: R.Tensor((2, 196, 1536), dtype="float32") = R.nn.gelu(lv11)
            lv13: R.Tensor((2, 196, 384), dtype="float32") = R.matmul(lv12, dense3, out_dtype=None)
            lv14: R.Tensor((2, 196, 384), dtype="float32") = R.add(lv13, bias5)
            lv15: R.Tensor((2, 196, 384), dtype="float32") = R.add(lv8, lv14)
            R.output(lv15)
        return lv15