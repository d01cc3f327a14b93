"""Devices and meshes: by their place among the module's global infos, or else in full."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from tvmscript import ir
from tvmscript.printer.document import Doc, call, data, list_of, string, tuple_of

_references: ContextVar[Mapping[object, str] | None] = ContextVar("references", default=None)


@contextmanager
def global_infos(infos: Mapping[str, tuple[ir.Node, ...]]) -> Iterator[None]:
    """While printing a module, let types name its devices and meshes."""
    references: dict[object, str] = {}
    for key, entries in infos.items():
        kinds: list[object] = []
        for index, info in enumerate(entries):
            if isinstance(info, ir.DeviceMesh):
                references.setdefault(ir.fingerprint(info), f"{key}[{index}]")
            elif isinstance(info, ir.VDevice) and key == "vdevice":
                kind = info.target.options.get("kind")
                name = f"{kind}:{kinds.count(kind)}:{info.scope}" if kind else f"vdevice:{index}"
                references.setdefault(ir.fingerprint(info), name)
                kinds.append(kind)
    token = _references.set(references)
    try:
        yield
    finally:
        _references.reset(token)


def reference(info: ir.Node) -> Doc:
    """A use of a device or a mesh."""
    name = (_references.get() or {}).get(ir.fingerprint(info))
    return definition(info) if name is None else string(name)


def definition(info: ir.Node) -> Doc:
    match info:
        case ir.VDevice():
            return call(
                "I.vdevice", data(target_data(info.target)), str(info.device_id), string(info.scope)
            )
        case ir.DeviceMesh(shape, devices):
            if isinstance(devices, range):
                ids = call("I.Range", str(devices.start), str(devices.stop))
            else:
                ids = list_of(map(str, devices))
            return call("R.device_mesh", tuple_of(map(str, shape)), ids)
        case ir.Device():
            return call("R.device", device_type=str(info.device_type), index=str(info.index))
        case ir.DummyInfo():
            return "I.dummy_global_info()"
    raise TypeError(f"a {type(info).__name__} cannot be printed as a global info")


def target_data(target: ir.TargetSpec) -> object:
    """A target as a dict, or as a string if it is only a kind or a tag."""
    options = dict(target.options)
    if options.keys() in ({"kind"}, {"tag"}):
        return options.popitem()[1]
    if isinstance(host := options.get("host"), ir.TargetSpec):
        options["host"] = target_data(host)
    return options
