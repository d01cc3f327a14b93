"""Where tensors live: virtual devices, and meshes of devices that share a tensor."""

from __future__ import annotations

from tvmscript.ir.node import Attrs, Node, node


@node
class VDevice(Node):
    """A virtual device. `target` holds the options of a target as data, with its "kind"."""

    target: Attrs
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
