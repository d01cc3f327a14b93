# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((1, 75, 512), dtype="float32"), x1: R.Tensor((1, 8, 50, 64), dtype="float32"), x2: R.Tensor((1, 8, 50, 64), dtype="float32"), gain0: R.Tensor((512,), dtype="float32"), bias0: R.Tensor((512,), dtype="float32"), dense0: R.Tensor((512, 1536), dtype="float32"), bias1: R.Tensor((1536,), dtype="float32"), dense1: R.Tensor((512, 512), dtype="float32"), bias2: R.Tensor((512,), dtype="float32"), gain1: R.Tensor((512,), dtype="float32"), bias3: R.Tensor((512,), dtype="float32"), dense2: R.Tensor((512, 2048), dtype="float32"), bias4: R.Tensor((2048,), dtype="float32"), dense3: R.Tensor((2048, 512), dtype="float32"), bias5: R.Tensor((512,), dtype="float32")) -> R.Tensor((1, 75, 512), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((1, 75, 512), dtype="float32") = R.nn.layer_norm(x0, gain0, bias0, axes=[-1], epsilon=1e-05, center=True, scale=True)
            lv1: R.Tensor((1, 75, 1536), dtype="float32") = R.matmul(lv0, dense0, out_dtype=None)
            lv2: R.Tensor((1, 75, 1536), dtype="float32") = R.add(lv1, bias1)
            lv3: R.Tuple(R.Tensor((1, 75, 512), dtype="float32"), R.Tensor((1, 75, 512), dtype="float32"), R.Tensor((1, 75, 512), dtype="float32")) = R.split(lv2, indices_or_sections=3, axis=2)
            lv4: R.Tensor((1, 75, 512), dtype="float32") = lv3[0]
            lv5: R.Tensor((1, 75, 512), dtype="float32") = lv3[1]
            lv6: R.Tensor((1, 75, 512), dtype="float32") = lv3[2]
            lv8: R.Tensor((1, 75, 8, 64), dtype="float32") = R.reshape(lv4, R.shape([1, 75, 8, 64]))
            lv9: R.Tensor((1, 8, 75, 64), dtype="float32") = R.permute_dims(lv8, axes=[0, 2, 1, 3])
            lv11: R.Tensor((1, 75, 8, 64), dtype="float32") = R.reshape(lv5, R.shape([1, 75, 8, 64]))
            lv12: R.Tensor((1, 8, 75, 64), dtype="float32") = R.permute_dims(lv11, axes=[0, 2, 1, 3])
            lv14: R.Tensor((1, 75, 8, 64), dtype="float32") = R.reshape(lv6, R.shape([1, 75, 8, 64]))
            lv15: R.Tensor((1, 8, 75, 64), dtype="float32") = R.permute_dims(lv14, axes=[0, 2, 1, 3])
            lv16: R.Tensor((1, 8, 125, 64), dtype="float32") = R.concat((x1, lv12), axis=2)
            lv17: R.Tensor((1, 8, 125, 64), dtype="float32") = R.concat((x2, lv15), axis=2)
            lv18: R.Tensor((1, 8, 64, 125), dtype="float32") = R.permute_dims(lv16, axes=[0, 1, 3, 2])
            lv19: R.Tensor((1, 8, 75, 125), dtype="float32") = R.matmul(lv9, lv18, out_dtype=None)
            lv20: R.Tensor((), dtype="float32") = R.const(0.125, "float32")
            lv21: R.Tensor((1, 8, 75, 125), dtype="float32") = R.multiply(lv19, lv20)
            lv23: R.Tensor((75, 125), dtype="bool") = R.ones(R.shape([75, 125]), dtype="bool")
            lv25: R.Tensor((75, 125), dtype="bool") = R.tril(lv23, 50)
            lv26: R.Tensor((), dtype="float32") = R.const(-1000000000.0, "float32")
            lv27: R.Tensor((1, 8, 75, 125), dtype="float32") = R.where(lv25, lv21, lv26)
            lv28: R.Tensor((1, 8, 75, 125), dtype="float32") = R.nn.softmax(lv27, axis=-1)
            lv29: R.Tensor((1, 8, 75, 64), dtype="float32") = R.matmul(lv28, lv17, out_dtype=None)
            lv30: R.Tensor((1, 75, 8, 64), dtype="float32") = R.permute_dims(lv29, axes=[0, 2, 1, 3])
            lv32: R.Tensor((1, 75, 512), dtype="float32") = R.reshape(lv30, R.shape([1, 75, 512]))
            lv33: R.Tensor((1, 75, 512), dtype="float32") = R.matmul(lv32, dense1, out_dtype=None)
            lv34: R.Tensor((1, 75, 512), dtype="float32") = R.add(lv33, bias2)
            lv35: R.Tensor((1, 75, 512), dtype="float32") = R.add(x0, lv34)
            lv36: R.Tensor((1, 75, 512), dtype="float32") = R.nn.layer_norm(lv35, gain1, bias3, axes=[-1], epsilon=1e-05, center=True, scale=True)
            lv37: R.Tensor((1, 75, 2048), dtype="float32") = R.matmul(lv36, dense2, out_dtype=None)
            lv38: R.Tensor((1, 75, 2048), dtype="float32") = R.add(lv37, bias4)
            lv39: R.Tensor((1, 75, 2048), dtype="float32") = R.nn.gelu(lv38)
            lv40: R.Tensor((1, 75, 512), dtype="float32") = R.matmul(lv39, dense3, out_dtype=None)
            lv41: R.Tensor((1, 75, 512), dtype="float32") = R.add(lv40, bias5)
            lv42: R.Tensor((1, 75, 512), dtype="float32") = R.add(lv35, lv41)
            R.output(lv42)
        return lv42