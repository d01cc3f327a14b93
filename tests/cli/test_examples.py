"""Each example gives NumPy's results."""

import numpy as np


def normal(**shapes):
    random = np.random.default_rng(0)
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def test_mlp(cli, examples):
    a = normal(x=(5, 784), w1=(784, 128), b1=128, w2=(128, 10), b2=10)
    x = a.pop("x") / 300
    np.save("x.npy", x)
    np.savez("w.npz", **a)
    ran = cli("run", examples / "mlp.py", "--input", "x=x.npy", "--params", "w.npz", "-o", "o.npz")
    assert ran.status == 0
    assert "random" not in ran.err
    scores = np.exp(np.maximum(x @ a["w1"] + a["b1"], 0) @ a["w2"] + a["b2"])
    expected = scores / scores.sum(1, keepdims=True)
    np.testing.assert_allclose(np.load("o.npz")["output"], expected, rtol=1e-3)


def test_distances(cli, examples):
    a = normal(points=(21, 64), centres=(8, 64))
    np.savez("a.npz", **a)
    assert cli("run", examples / "distances.py", "--inputs", "a.npz", "-o", "o.npy").status == 0
    expected = np.linalg.norm(a["points"][:, None] - a["centres"], axis=2).min(1)
    np.testing.assert_allclose(np.load("o.npy"), expected, rtol=1e-5)


def test_saxpy(cli, examples):
    a = normal(x=37, y=37)
    np.savez("a.npz", alpha=9.0, **a)
    options = ["--inputs", "a.npz", "--input", "alpha=0.5", "-o", "o.npz"]
    assert cli("run", examples / "saxpy.py", *options).status == 0
    assert list(np.load("o.npz")) == ["y"]
    np.testing.assert_allclose(np.load("o.npz")["y"], 0.5 * a["x"] + a["y"], rtol=1e-6)
