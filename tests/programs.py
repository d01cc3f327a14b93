"""Small scripts for the compiler's tests, and NumPy references that several of them need."""

from textwrap import dedent, indent

import numpy as np

import tvmscript


def random(*shape, dtype="float32", seed=0):
    rng = np.random.default_rng([seed, *shape])
    if np.dtype(dtype).kind in "iu":
        return rng.integers(0 if dtype[0] == "u" else -9, 10, shape).astype(dtype)
    return np.asarray(rng.standard_normal(shape)).astype(dtype)


def relax_text(body, shapes=None, **arrays):
    """A function of these arrays. `shapes` overrides some of their shapes, with symbolic sizes."""
    params = ", ".join(
        f'{name}: R.Tensor({(shapes or {}).get(name, array.shape)}, "{array.dtype}")'
        for name, array in arrays.items()
    )
    return f"@R.function\ndef main({params}):\n{indent(dedent(body).strip(), '    ')}\n"


def run_relax(body, *, weights=(), shapes=None, target="llvm", **arrays):
    """Compile a function of these arrays, with those named in `weights` bound, and call it."""
    module = tvmscript.parse(relax_text(body, shapes, **arrays))
    built = tvmscript.compile(module, target, params={name: arrays[name] for name in weights})
    return built["main"](*(array for name, array in arrays.items() if name not in weights))


def tir_text(params, body):
    return (
        f"@T.prim_func(s_tir=True)\ndef main({params}):\n{indent(dedent(body).strip(), '    ')}\n"
    )


def compile_main(text, target="llvm", **options):
    return tvmscript.compile(tvmscript.parse(dedent(text)), target, **options)["main"]


def assert_close(got, wanted, tolerance=2e-5):
    assert got.shape == wanted.shape
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * scale)


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _windows(x, size, stride, padding, fill):
    margins = ((0, 0), (0, 0), (padding, padding), (padding, padding))
    padded = np.pad(x, margins, constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, size, (2, 3))[:, :, ::stride, ::stride]


def conv2d(x, w, stride=1, padding=0, groups=1):
    parts = zip(
        np.split(_windows(x, w.shape[2:], stride, padding, 0), groups, 1),
        np.split(w, groups),
        strict=True,
    )
    return np.concatenate(
        [np.einsum("ncyxij,ocij->noyx", a, b, optimize=True) for a, b in parts], 1
    )


def max_pool2d(x, size, stride, padding):
    return _windows(x, (size, size), stride, padding, -np.inf).max((4, 5))
