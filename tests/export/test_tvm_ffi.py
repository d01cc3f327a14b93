"""Libraries in TVM's own loader."""

import ctypes

import numpy as np
import pytest

import tvmscript
from programs import assert_close, random

tvm_ffi = pytest.importorskip("tvm_ffi", reason="apache-tvm-ffi is not installed")

X = random(2, 3)
array = np.from_dlpack


@pytest.fixture(scope="module")
def module(library):
    return tvm_ffi.load_module(str(library))


@pytest.fixture
def provide():
    yield lambda function: tvm_ffi.register_global_func("export.f", function, override=True)
    tvm_ffi.remove_global_func("export.f")


def test_tensors_tuples_shapes_and_closures(module, weight):
    assert_close(array(module(X)), X @ weight)
    doubled, shape, inner = module.parts(X, 4)
    assert (array(doubled).tolist(), shape, list(inner)) == ((X + X).tolist(), (2, 3), [4])
    assert isinstance(shape, tvm_ffi.Shape)
    add = module.adder(X)
    assert_close(array(add(X * 2)), X * 3)
    assert_close(array(module.apply(add, X)), X * 2)
    assert_close(array(module.apply(lambda x: -array(x), X)), -X)
    module.double(written := X.copy())
    assert_close(written, X * 2)


def test_errors_keep_their_kind(module):
    with pytest.raises(TypeError, match="`x` should have dtype float32, but has float64"):
        module.main(X.astype("float64"))
    with pytest.raises(ValueError, match="C-contiguous"):
        module.main(X[::-1])
    with pytest.raises(ValueError, match=r"no function is registered as `export\.f`"):
        module.calls_out(X)


def test_global_functions_and_their_exceptions(module, provide):
    def fail(*_):
        raise KeyError("mine")

    provide(fail)
    with pytest.raises(KeyError, match="mine"):
        module.calls_out(X)
    provide(lambda x, k: array(x) + k)
    assert_close(array(module.calls_out(X)), 2 * (X + 7))


def test_a_borrowed_tensor_reaches_a_callback_as_an_object(module, library, provide):
    kept, x = [], X.copy()

    def negate(tensor, _):
        kept.append(array(tensor))
        elements = (ctypes.c_float * 6).from_address(kept[0].ctypes.data)
        elements[:] = [-each for each in elements]
        return tensor

    provide(negate)
    shape = (ctypes.c_int64 * 2)(2, 3)
    float32 = 2 | 32 << 8 | 1 << 16
    tensor = (ctypes.c_int64 * 6)(x.ctypes.data, 1, 2 | float32 << 32, ctypes.addressof(shape))
    argument, result = (ctypes.c_int64 * 2)(7, ctypes.addressof(tensor)), (ctypes.c_int64 * 2)()
    same = ctypes.CDLL(str(library))
    assert same["__tvm_ffi_calls_out"](None, argument, 1, result) == 0
    same.TVMScriptRelease(result)
    assert_close(x, -X)
    x[...] = 0
    assert_close(kept[0], -X)


def test_both_loaders_can_have_one_file(module, library, provide, register):
    provide(lambda x, _: x)
    register("export.f", lambda x, _: -x)
    assert_close(tvmscript.load(library)["calls_out"](X), -2 * X)
    assert_close(array(module.calls_out(X)), 2 * X)
