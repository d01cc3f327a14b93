"""Where tensors live: virtual devices, and meshes of devices that share a tensor."""

from __future__ import annotations

import re

from tvmscript.diagnostics import Rule
from tvmscript.ir.node import Node, node
from tvmscript.ir.statements import TargetSpec

BAD_SHARDING = Rule(
    "E0222",
    "bad-sharding",
    "A placement says for each axis of a mesh either `R`, for copies, or `S[k]`, to split axis k.",
)


@node
class VDevice(Node):
    """A virtual device: a target, one of its devices, and a kind of memory there."""

    target: TargetSpec
    device_id: int = 0
    scope: str = "global"


@node
class DeviceMesh(Node):
    """Devices arranged in a grid. `devices` is a range if the script gives it as one."""

    shape: tuple[int, ...]
    devices: tuple[int, ...] | range


@node
class Sharding(Node):
    """For each axis of a mesh, the tensor's axis that is split along it, or None for copies."""

    mesh: DeviceMesh
    axes: tuple[int | None, ...]


@node
class DummyInfo(Node):
    """`I.dummy_global_info()`: a module's global info that says nothing."""


@node
class Device(Node):
    """A physical device, by DLPack's number for its kind."""

    device_type: int
    index: int = 0


def placement_axes(text: object) -> tuple[int | None, ...]:
    """The `axes` of a sharding that is written as "S[0], R"."""
    if not isinstance(text, str) or not re.fullmatch(r"([\s,]*(R|S\[[0-9]{1,4}\]))*\s*", text):
        raise BAD_SHARDING.error(f"{text!r} is not a placement", help='write one like "S[0], R"')
    return tuple(int(axis) if axis else None for axis in re.findall(r"R|S\[(\d+)\]", text))


def placement_text(axes: tuple[int | None, ...]) -> str:
    """The inverse of `placement_axes`."""
    return ", ".join("R" if axis is None else f"S[{axis}]" for axis in axes)


def sharding(mesh: DeviceMesh, axes: tuple[int | None, ...], ndim: int) -> Sharding:
    """A sharding that must suit its mesh, and a tensor of rank `ndim`."""
    if len(axes) != len(mesh.shape):
        raise BAD_SHARDING.error(
            f"the mesh has {len(mesh.shape)} axes, but the placement {len(axes)}"
        )
    for axis in axes:
        if axis is not None and 0 <= ndim <= axis:
            raise BAD_SHARDING.error(f"a tensor of rank {ndim} has no axis {axis} to split")
    return Sharding(mesh, axes)
