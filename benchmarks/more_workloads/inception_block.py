# from tvm.script import ir as I
# from tvm.script import relax as R

@I.ir_module
class Module:
    @R.function
    def main(x0: R.Tensor((1, 192, 35, 35), dtype="float32"), filter0: R.Tensor((64, 192, 1, 1), dtype="float32"), bias0: R.Tensor((1, 64, 1, 1), dtype="float32"), filter1: R.Tensor((48, 192, 1, 1), dtype="float32"), bias1: R.Tensor((1, 48, 1, 1), dtype="float32"), filter2: R.Tensor((64, 48, 5, 5), dtype="float32"), bias2: R.Tensor((1, 64, 1, 1), dtype="float32"), filter3: R.Tensor((56, 192, 1, 1), dtype="float32"), bias3: R.Tensor((1, 56, 1, 1), dtype="float32"), filter4: R.Tensor((56, 56, 1, 7), dtype="float32"), bias4: R.Tensor((1, 56, 1, 1), dtype="float32"), filter5: R.Tensor((72, 56, 7, 1), dtype="float32"), bias5: R.Tensor((1, 72, 1, 1), dtype="float32"), filter6: R.Tensor((32, 192, 1, 1), dtype="float32"), bias6: R.Tensor((1, 32, 1, 1), dtype="float32")) -> R.Tensor((1, 232, 35, 35), dtype="float32"):
        with R.dataflow():
            lv0: R.Tensor((1, 192, 35, 35), dtype="float32") = R.nn.avg_pool2d(x0, pool_size=[3, 3], strides=[1, 1], padding=[1, 1, 1, 1], dilation=[1, 1], ceil_mode=False, count_include_pad=False, layout="NCHW", out_layout="NCHW")
            lv1: R.Tensor((1, 64, 35, 35), dtype="float32") = R.nn.conv2d(x0, filter0, strides=[1, 1], padding=[0, 0, 0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv2: R.Tensor((1, 64, 35, 35), dtype="float32") = R.add(lv1, bias0)
            lv3: R.Tensor((1, 64, 35, 35), dtype="float32") = R.nn.relu(lv2)
            lv4: R.Tensor((1, 48, 35, 35), dtype="float32") = R.nn.conv2d(x0, filter1, strides=[1, 1], padding=[0, 0, 0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv5: R.Tensor((1, 48, 35, 35), dtype="float32") = R.add(lv4, bias1)
            lv6: R.Tensor((1, 48, 35, 35), dtype="float32") = R.nn.relu(lv5)
            lv7: R.Tensor((1, 64, 35, 35), dtype="float32") = R.nn.conv2d(lv6, filter2, strides=[1, 1], padding=[2, 2, 2, 2], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv8: R.Tensor((1, 64, 35, 35), dtype="float32") = R.add(lv7, bias2)
            lv9: R.Tensor((1, 64, 35, 35), dtype="float32") = R.nn.relu(lv8)
            lv10: R.Tensor((1, 56, 35, 35), dtype="float32") = R.nn.conv2d(x0, filter3, strides=[1, 1], padding=[0, 0, 0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv11: R.Tensor((1, 56, 35, 35), dtype="float32") = R.add(lv10, bias3)
            lv12: R.Tensor((1, 56, 35, 35), dtype="float32") = R.nn.relu(lv11)
            lv13: R.Tensor((1, 56, 35, 35), dtype="float32") = R.nn.conv2d(lv12, filter4, strides=[1, 1], padding=[0, 3, 0, 3], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv14: R.Tensor((1, 56, 35, 35), dtype="float32") = R.add(lv13, bias4)
            lv15: R.Tensor((1, 56, 35, 35), dtype="float32") = R.nn.relu(lv14)
            lv16: R.Tensor((1, 72, 35, 35), dtype="float32") = R.nn.conv2d(lv15, filter5, strides=[1, 1], padding=[3, 0, 3, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv17: R.Tensor((1, 72, 35, 35), dtype="float32") = R.add(lv16, bias5)
            lv18: R.Tensor((1, 72, 35, 35), dtype="float32") = R.nn.relu(lv17)
            lv19: R.Tensor((1, 32, 35, 35), dtype="float32") = R.nn.conv2d(lv0, filter6, strides=[1, 1], padding=[0, 0, 0, 0], dilation=[1, 1], groups=1, data_layout="NCHW", kernel_layout="OIHW", out_layout="NCHW", out_dtype=None)
            lv20: R.Tensor((1, 32, 35, 35), dtype="float32") = R.add(lv19, bias6)
            lv21: R.Tensor((1, 32, 35, 35), dtype="float32") = R.nn.relu(lv20)
            lv22: R.Tensor((1, 232, 35, 35), dtype="float32") = R.concat((lv3, lv9, lv18, lv21), axis=1)
            R.output(lv22)
        return lv22