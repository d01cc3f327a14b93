"""Python and compiled code calling each other through the function registry."""

import gc
import weakref

import numpy as np
import pytest

from programs import assert_close, compile_main, random, relax_text

X = random(2, 3)

CALLS_OUT = """
    @R.function(pure=False)
    def main(x: R.Tensor((2, 3), "float32")):
        y = R.call_packed("test.f", x, x + x, R.shape([4]), 7, ty_args=R.Tensor((3, 2), "float32"))
        return R.exp(y)
"""


@pytest.fixture(scope="module")
def calls_out(target):
    return compile_main(CALLS_OUT, target)


def test_a_callback_gets_values_that_it_may_keep(calls_out, register):
    seen = []
    register("test.f", lambda *args: (seen.extend(args), args[1].T)[1])
    assert_close(calls_out(X.copy()), np.exp(2 * X.T))
    calls_out(X * 0)
    np.testing.assert_array_equal(seen[:2], [X, X + X])
    assert seen[2:4] == [(4,), 7]


def test_a_callbacks_result_is_checked(calls_out, register):
    register("test.f", lambda x, *_: x)
    with pytest.raises(ValueError, match=r"dimension . of `y` should be ., but is ."):
        calls_out(X)


class OwnError(Exception):
    pass


@pytest.mark.parametrize("kind", [OwnError, KeyboardInterrupt])
def test_an_exception_crosses_compiled_frames_as_itself(calls_out, register, kind):
    error = kind("mine", 3)

    def fail(*_):
        raise error

    register("test.f", fail)
    with pytest.raises(kind) as raised:
        calls_out(X)
    assert raised.value is error


def test_an_unregistered_function_is_named(calls_out):
    with pytest.raises(ValueError, match=r"test\.f"):
        calls_out(X)


def test_a_compiled_function_can_be_registered(calls_out, register, target):
    text = """
        @R.function
        def main(a: R.Tensor((2, 3), "float32"), b: R.Any, s: R.Shape(ndim=1), k: T.int64):
            return R.permute_dims(a)
    """
    register("test.f", compile_main(text, target))
    assert_close(calls_out(X), np.exp(X.T))


def test_a_callback_writes_its_destination(target, register):
    register("test.into", lambda x, out: np.negative(x, out=out))
    body = 'return R.call_dps_packed("test.into", (x,), out_ty=R.Tensor((2, 3), "float32")) * x'
    assert_close(compile_main(relax_text(body, x=X), target)(X), -X * X)


def test_functions_are_arguments_in_both_directions(target, register):
    main = compile_main(
        """
        @R.function(pure=False)
        def main(
            f: R.Callable((R.Tensor((2, 3), "float32"),), R.Tensor((2, 3), "float32")),
            x: R.Tensor((2, 3), "float32"),
        ):
            @R.function
            def twice(a: R.Tensor((2, 3), "float32")):
                return f(f(a))

            return R.call_packed("test.apply", twice, x, ty_args=R.Tensor((2, 3), "float32"))
        """,
        target,
    )
    register("test.apply", lambda function, value: function(value + 1))
    assert_close(main(np.sin, X), np.sin(np.sin(X + 1)))
    with pytest.raises(TypeError, match="call"):
        main(3, X)


def test_a_call_keeps_nothing_that_it_was_given(calls_out, register):
    made = []

    def make(*_):
        array = np.zeros((3, 2), "float32")
        made.append(weakref.ref(array))
        return array

    register("test.f", make)
    x = np.asfortranarray(X)
    made.append(weakref.ref(x))
    calls_out(x)
    del x
    gc.collect()
    assert [each() for each in made] == [None, None]
