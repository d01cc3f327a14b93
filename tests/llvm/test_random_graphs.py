"""Seeded random graphs against NumPy, with sizes that divide nothing."""

import numpy as np
import pytest

from random_graphs import Graph


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_gives_numpys_result(seed):
    graph = Graph(seed)
    for array, result in zip(graph.run(graph.llvm), graph.results, strict=True):
        np.testing.assert_allclose(array, graph.values[result], rtol=1e-3, atol=1e-4)
        assert array.shape == graph.values[result].shape
