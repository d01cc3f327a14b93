"""Target kinds, and every way to write a target."""

import re

import pytest

from tvmscript.registry import (
    Target,
    list_target_kind_options,
    list_target_kinds,
    register_target_kind,
)

TOY = (
    register_target_kind("toy")
    .set_default_device_type(12)
    .set_default_keys(["toy", "cpu"])
    .add_attr_option("lanes", int, default=4, doc="How wide it is.")
    .add_attr_option("mattr", list[str])
    .add_attr_option("fast", bool)
    .add_attr_option("clock", float)
)
FULL = {"kind": "toy", "lanes": 8, "mattr": ["+a", "-b"], "fast": True, "clock": 2}


@pytest.mark.parametrize(
    "spelling",
    [
        FULL,
        Target(FULL),
        str(Target(FULL)),
        '{"kind": "toy", "lanes": 8, "mattr": ["+a", "-b"], "fast": true, "clock": 2.0}',
        "toy -lanes=8 -mattr=+a,-b -fast -clock=2",
        "toy --lanes 8 -mattr='+a,-b' -fast=1 -clock 2.0",
    ],
)
def test_spellings(spelling):
    target = Target(spelling)
    assert (target.kind, target.keys) == (TOY, ["toy", "cpu"])
    assert target.attrs == {"lanes": 8, "mattr": ["+a", "-b"], "fast": True, "clock": 2.0}
    assert {target} == {Target(FULL)}


def test_defaults_keys_and_host():
    assert Target("toy").attrs == {"lanes": 4}
    assert Target("toy -device=board").keys == ["board", "toy", "cpu"]
    assert Target("toy -keys=mine").keys == ["mine"]
    hosted = Target({"kind": "toy", "host": "toy -lanes=2", "feature.x": 1})
    assert hosted.attrs["host"].attrs["lanes"] == 2
    assert Target(str(hosted)) == hosted != Target("toy")


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("tooy", "did you mean `toy`"),
        ("", "no target kind"),
        (None, "a kind's name"),
        ({"lanes": 1}, '"kind"'),
        ({"kind": "toy", "lane": 1}, "did you mean `lanes`"),
        ({"kind": "toy", "lanes": "2"}, "has type int"),
        ({"kind": "toy", "lanes": True}, "has type int"),
        ({"kind": "toy", "mattr": "+a"}, "has type list[str]"),
        ({"kind": "toy", "mattr": [1]}, "has type list[str]"),
        ("{'kind': 'toy'}", "cannot read"),
        ("toy -model='open", "cannot read"),
        ("toy -lanes=many", "has type int"),
        ("toy -fast=perhaps", "has type bool"),
        ("toy -lanes", "needs a value"),
        ("toy -lanes=1 -lanes=2", "twice"),
        ("toy lanes=1", "-key=value"),
    ],
)
def test_bad_targets(spelling, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        Target(spelling)


def test_canonicalizer_sees_defaults():
    kind = register_target_kind("rounded").add_attr_option("lanes", int, default=3)
    kind.set_target_canonicalizer(lambda options: {**options, "lanes": options["lanes"] // 2 * 2})
    assert Target("rounded").attrs["lanes"] == 2
    assert Target("rounded -lanes=9").attrs["lanes"] == 8


def test_listing():
    assert "toy" in list_target_kinds()
    options = list_target_kind_options("toy")
    assert options.items() >= {"lanes": "int", "mattr": "list[str]", "host": "Target"}.items()


def test_bad_options():
    with pytest.raises(ValueError, match="already has an option"):
        TOY.add_attr_option("lanes", int)
    with pytest.raises(ValueError, match="has type int"):
        TOY.add_attr_option("depth", int, default="deep")
