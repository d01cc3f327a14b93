from pathlib import Path

import pytest

import tvmscript

WORKLOADS = sorted((Path(__file__).parents[1] / "benchmarks" / "workloads").glob("*.py"))


@pytest.mark.parametrize("path", WORKLOADS, ids=lambda path: path.stem)
def test_a_workload_round_trips(path):
    module = tvmscript.parse(path.read_text("utf-8"))
    again = tvmscript.parse(module.script())
    assert tvmscript.structural_equal(module, again)
    assert again.script() == module.script()
