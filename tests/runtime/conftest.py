import pytest

import tvmscript


@pytest.fixture(scope="session")
def kernels_only():
    """A target kind with the kernels of `llvm`, whose host program therefore runs in Python."""
    build = tvmscript.get_global_func("target.build.llvm")
    tvmscript.register_target_kind("kernels-only")
    tvmscript.register_global_func(
        "target.build.kernels-only", lambda module, _: build(module, tvmscript.Target("llvm"))
    )
    return "kernels-only"


@pytest.fixture(scope="module", params=["llvm", "python-host", "interp"])
def target(request):
    return (
        request.getfixturevalue("kernels_only") if request.param == "python-host" else request.param
    )


@pytest.fixture
def register():
    """Registers global functions for one test."""
    names = []

    def add(name, function):
        names.append(name)
        return tvmscript.register_global_func(name, function)

    yield add
    for name in names:
        tvmscript.remove_global_func(name)
