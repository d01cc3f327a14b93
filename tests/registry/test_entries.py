"""Functions and operators, and the rules for attributes that all entries share."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pytest

from tvmscript.registry import (
    PackedFunc,
    find_op,
    get_global_func,
    get_op,
    list_global_func_names,
    list_ops,
    register_global_func,
    register_op,
    register_target_kind,
    remove_global_func,
)


@pytest.mark.parametrize("register", [register_op, register_target_kind])
def test_attribute_levels(register):
    entry = register("test_levels")
    assert register("test_levels") is entry
    assert entry.get_attr("cost") is None
    assert entry.set_attr("cost", 1).set_attr("cost", 2, plevel=5).get_attr("cost") == 1
    assert entry.set_attr("cost", 3, plevel=11).get_attr("cost") == 3
    with pytest.raises(ValueError, match="already set at plevel 11"):
        entry.set_attr("cost", 4, plevel=11)
    with pytest.raises(ValueError, match="above 0"):
        entry.set_attr("other", 4, plevel=0)
    assert entry.reset_attr("cost").get_attr("cost") is None
    assert entry.set_attr("cost", 5, plevel=1).get_attr("cost") == 5


def test_life_of_a_global_function():
    @register_global_func("test.apply")
    def apply(function, value):
        return function(value)

    assert isinstance(apply, PackedFunc)
    assert get_global_func("test.apply")(PackedFunc(abs), -2) == 2
    assert "test.apply" in list_global_func_names()
    with pytest.raises(ValueError, match="already registered"):
        register_global_func("test.apply", max)
    register_global_func("test.apply", max, override=True)
    assert get_global_func("test.apply")(1, 2) == 2
    with pytest.raises(ValueError, match=r"did you mean `test\.apply`"):
        get_global_func("test.aply")
    remove_global_func("test.apply")
    assert get_global_func("test.apply", allow_missing=True) is None
    with pytest.raises(ValueError, match="no global function"):
        remove_global_func("test.apply")


def test_only_callables_are_registered_and_only_by_name():
    with pytest.raises(TypeError, match="callable"):
        register_global_func("test.number", 3)
    with pytest.raises(TypeError, match="name first"):
        register_global_func(max)
    with pytest.raises(ValueError, match="non-empty"):
        register_op("")


def test_setters_chain_and_describe_the_operator():
    entry = register_op("test.described").describe("Why.").add_argument("x", "Tensor", "What.")
    op = entry.set_support_level(3).op()
    assert op is get_op("test.described")
    assert (op.description, op.support_level, op.num_inputs) == ("Why.", 3, 1)
    assert op.arguments == (("x", "Tensor", "What."),)
    assert (op.attributes, op.make_attrs({})) == ((), None)
    assert "test.described" in list_ops()
    with pytest.raises(ValueError, match="already has an argument"):
        entry.add_argument("x", "Tensor", "Again.")


def test_unknown_operator():
    assert find_op("relax.matmull") is None
    with pytest.raises(ValueError, match=r"did you mean `relax\.matmul`"):
        get_op("relax.matmull")


@dataclass
class AsDataclass:
    axis: int
    order: tuple = field(default_factory=tuple)


class AsNamedTuple(NamedTuple):
    axis: int
    order: tuple = ()


@pytest.mark.parametrize("cls", [AsDataclass, AsNamedTuple])
def test_attribute_types(cls):
    op = register_op(f"test.{cls.__name__}").set_attrs_type(cls).set_attrs_type_key(f"key.{cls}")
    assert [each[:3] for each in op.attributes] == [("axis", None, True), ("order", (), False)]
    assert op.make_attrs({"axis": 1}) == cls(1)
    assert register_op(f"{op.name}.twin").set_attrs_type_key(f"key.{cls}").attrs_type is cls


def test_other_classes_are_no_attribute_types():
    with pytest.raises(TypeError, match="dataclass or a NamedTuple"):
        register_op("test.bad_attrs").set_attrs_type(dict)
