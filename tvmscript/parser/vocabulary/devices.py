"""The words for devices, for meshes of them, and for the module's lists of both."""

import math
import re
from typing import TypeVar

from tvmscript import ir
from tvmscript.builder import ModuleFrame
from tvmscript.diagnostics import Rule, did_you_mean
from tvmscript.parser.context import Context
from tvmscript.parser.errors import BAD_VALUE, Silenced
from tvmscript.parser.values import as_int, as_sequence, expect
from tvmscript.parser.vocabulary.scopes import as_target
from tvmscript.parser.vocabulary.table import word

UNKNOWN_INFO = Rule(
    "E0150",
    "unknown-global-info",
    "A device or a mesh that is named by a string must be among the module's global infos.",
)

_N = TypeVar("_N", bound=ir.Node)

_DEVICE_TYPES = {
    "cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "vpi": 9, "rocm": 10,
    "ext_dev": 12, "webgpu": 15, "hexagon": 16,
}  # fmt: skip


@word("I.module_global_infos")
def _global_infos(cx: Context, global_infos: object) -> None:
    module = cx.builder.innermost(ModuleFrame, "`I.module_global_infos`")
    if module.global_infos:
        raise BAD_VALUE.error("the module's global infos are already set")
    for key, infos in expect(global_infos, dict, "a dict of lists").items():
        module.global_infos[expect(key, str, "a string key")] = tuple(
            expect(info, ir.Node, "a device or a mesh") for info in as_sequence(infos, "a list")
        )


@word("I.dummy_global_info")
def _dummy(cx: Context) -> ir.DummyInfo:
    return ir.DummyInfo(span=cx.builder.loc)


def _infos(cx: Context, key: str, kind: type[_N]) -> list[_N]:
    infos = cx.builder.nearest(ModuleFrame, "a name for a global info").global_infos.get(key, ())
    if not infos and cx.may_lack_infos:
        raise Silenced
    return [info for info in infos if isinstance(info, kind)]


def _choose(infos: list[_N], index: int, written: str, key: str) -> _N:
    if not 0 <= index < len(infos):
        advice = f'list it in `I.module_global_infos({{"{key}": [...]}})`'
        raise UNKNOWN_INFO.error(f"the module has no {written!r}", help=advice)
    return infos[index]


@word("I.vdevice")
def _vdevice(
    cx: Context, target: object, vdevice_id: object = 0, memory_scope: object = "global"
) -> ir.VDevice:
    scope = expect(memory_scope, str, "a memory scope")
    return ir.VDevice(as_target(cx, target), as_int(vdevice_id), scope, span=cx.builder.loc)


@word("I.lookup_vdevice")
def _lookup_vdevice(cx: Context, target_kind: object, device_index: object = 0) -> ir.VDevice:
    kind, index = expect(target_kind, str, "a target's kind"), as_int(device_index)
    devices = _infos(cx, "vdevice", ir.VDevice)
    of_kind = [each for each in devices if kind in ("vdevice", each.target.options.get("kind"))]
    return _choose(of_kind, index, f"{kind}:{index}", "vdevice")


def as_vdevice(cx: Context, value: object) -> ir.VDevice:
    """A virtual device. "cuda:1" is the module's second CUDA one, and "vdevice:1" its second."""
    if isinstance(value, str) and (
        parts := re.fullmatch(r"([^:]+)(?::([0-9]{1,9})(:.*)?)?", value)
    ):
        return _lookup_vdevice(cx, parts[1], int(parts[2] or 0))
    return expect(value, ir.VDevice, 'a virtual device, such as "cuda:0"')


@word("R.to_vdevice")
def _to_vdevice(cx: Context, data: object, dst_vdevice: object) -> ir.Call:
    return cx.builder.call("relax.to_vdevice", data, as_vdevice(cx, dst_vdevice))


@word("R.device", "tvm.device")
def _device(cx: Context, device_type: object, index: object = 0) -> ir.Device:
    if isinstance(device_type, str):
        if device_type not in _DEVICE_TYPES:
            advice = did_you_mean(device_type, _DEVICE_TYPES)
            raise BAD_VALUE.error(f"{device_type!r} is not a kind of device", help=advice)
        device_type = _DEVICE_TYPES[device_type]
    return ir.Device(as_int(device_type), as_int(index), span=cx.builder.loc)


def _device_word(kind: str) -> None:
    word(f"R.{kind}", f"tvm.{kind}")(lambda cx, dev_id=0: _device(cx, kind, dev_id))


for _kind in _DEVICE_TYPES:
    _device_word(_kind)


@word("I.Range", "R.dist.Range")
def _range(cx: Context, begin: object, end: object = None) -> range:
    return range(as_int(begin)) if end is None else range(as_int(begin), as_int(end))


@word("R.device_mesh", "R.dist.device_mesh")
def _device_mesh(cx: Context, shape: object, device_ids: object) -> ir.DeviceMesh:
    sizes = tuple(map(as_int, as_sequence(shape, "a shape")))
    ids = as_sequence(device_ids, "a range or a list of devices")
    devices = ids if isinstance(ids, range) and ids.step == 1 else tuple(map(as_int, ids))
    count = devices.stop - devices.start if isinstance(devices, range) else len(devices)
    if count != math.prod(sizes):
        raise BAD_VALUE.error(f"a mesh of shape {sizes} cannot be made of {count} devices")
    return ir.DeviceMesh(sizes, devices, span=cx.builder.loc)


def as_mesh(cx: Context, value: object) -> ir.DeviceMesh:
    """A mesh. "mesh[1]" is the second of the module's global infos under "mesh"."""
    if isinstance(value, str) and (parts := re.fullmatch(r"(.+)\[([0-9]{1,9})\]", value)):
        return _choose(_infos(cx, parts[1], ir.DeviceMesh), int(parts[2]), value, parts[1])
    return expect(value, ir.DeviceMesh, 'a mesh of devices, such as "mesh[0]"')


def _distributing_word(name: str) -> None:
    @word(f"R.dist.{name}")
    def call(cx: Context, value: object, device_mesh: object, placement: object) -> ir.Call:
        return cx.builder.call(f"relax.dist.{name}", value, as_mesh(cx, device_mesh), placement)


_distributing_word("annotate_sharding")
_distributing_word("redistribute")
