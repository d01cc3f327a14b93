"""`llvm` and `interp` agree on seeded random programs. SEEDS=500 in the environment tries more."""

import os

import numpy as np
import pytest

from random_graphs import Graph
from random_nests import Nests

SEEDS = int(os.environ.get("SEEDS", "30"))


@pytest.mark.parametrize("seed", range(1000, 1000 + SEEDS // 3))
def test_random_graphs(seed):
    graph = Graph(seed)
    for got, wanted in zip(graph.run(graph.llvm), graph.run("interp"), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_loop_nests(seed):
    nests = Nests(seed)
    got, wanted = nests.run(nests.llvm), nests.run("interp")
    for name in wanted:
        assert np.array_equal(got[name], wanted[name]), f"{name} on {nests.llvm}:\n{nests.text}"
