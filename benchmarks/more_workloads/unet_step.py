# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((1, 96, 27, 35), dtype="float32"), x1: R.Tensor((1, 48, 54, 70), dtype="float32"), filter0: R.Tensor((96, 48, 2, 2), dtype="float32"), filter1: R.Tensor((48, 96, 3, 3), dtype="float32"), bias0: R.Tensor((1, 48, 1, 1), dtype="float32"), gain0: R.Tensor((48,), dtype="float32"), bias1: R.Tensor((48,), dtype="float32"), filter2: R.Tensor((48, 48, 3, 3), dtype="float32"), bias2: R.Tensor((1, 48, 1, 1), dtype="float32"), gain1: R.Tensor((48,), dtype="float32"), bias3: R.Tensor((48,), dtype="float32")) -> R.Tensor((1, 48, 54, 70), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((1, 48, 54, 70), dtype="float32") = R.nn.conv2d_transpose(x0, filter0, strides=[2, 2], padding=[0, 0, 0, 0], output_padding=[0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="IOHW", out_layout="NCHW", out_dtype=None)
            lv1: R.Tensor((1, 96, 54, 70), dtype="float32") = R.concat((lv0, x1), axis=1)
            lv2: R.Tensor((1, 48, 54, 70), dtype="float32") = R.nn.conv2d(lv1, filter1, strides=[1, 1], padding=[1, 1, 1, 1], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv3: R.Tensor((1, 48, 54, 70), dtype="float32") = R.add(lv2, bias0)
            lv4: R.Tensor((1, 48, 54, 70), dtype="float32") = R.nn.group_norm(lv3, gain0, bias1, num_groups=8, channel_axis=1, axes=[2, 3], epsilon=1e-05, center=True, scale=True)
            lv5: R.Tensor((1, 48, 54, 70), dtype="float32") = R.sigmoid(lv4)
            lv6: R.Tensor((1, 48, 54, 70), dtype="float32") = R.multiply(lv4, lv5)
            lv7: R.Tensor((1, 48, 54, 70), dtype="float32") = R.nn.conv2d(lv6, filter2, strides=[1, 1], padding=[1, 1, 1, 1], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv8: R.Tensor((1, 48, 54, 70), dtype="float32") = R.add(lv7, bias2)
            lv9: R.Tensor((1, 48, 54, 70), dtype="float32") = R.nn.group_norm(lv8, gain1, bias3, num_groups=8, channel_axis=1, axes=[2, 3], epsilon=1e-05, center=True, scale=True)
            lv10: R.Tensor((1, 48, 54, 70), dtype="float32") = R.sigmoid(lv9)
            lv11: R.Tensor((1, 48, 54, 70), dtype="float32") = R.multiply(lv9, lv10)
            R.output(lv11)
        return lv11