"""Nodes behave as frozen dataclasses."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import pytest

from tvmscript import ir


def test_a_node_cannot_be_changed():
    one = ir.IntImm(1, "int32")
    with pytest.raises(FrozenInstanceError):
        one.value = 2
    with pytest.raises(FrozenInstanceError):
        del one.value


@pytest.mark.parametrize("clone", [replace, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_node_can_be_copied(clone):
    ty = ir.TensorType((2, 3), "float32")
    assert repr(clone(ty)) == repr(ty)
    assert clone(ty).ndim == 2


def test_each_node_has_its_own_default_dict():
    first, second = ir.IRModule({}), ir.IRModule({})
    assert first.attrs == {}
    assert first.attrs is not second.attrs
