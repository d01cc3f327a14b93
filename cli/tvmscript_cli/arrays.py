"""NumPy's files and safetensors, read and written without pickle."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np
import safetensors
from numpy.lib import format as npy

from tvmscript.runtime import Array, numpy_dtype
from tvmscript_cli.errors import CommandError, suggest
from tvmscript_cli.files import read_bytes

SAFETENSORS = ".safetensors"
_SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def read_array(path: str, name: str) -> Array:
    """The array in a .npy file, or of a .safetensors file, the only one or that of this name."""
    if not path.endswith(SAFETENSORS):
        return _read_npy(path)
    arrays = _read_safetensors(path)
    if len(arrays) == 1:
        return arrays.popitem()[1]
    if name not in arrays:
        problem = f"`{path}` has no tensor `{name}`"
        raise CommandError(problem, help=suggest(name, arrays, "tensors"))
    return arrays[name]


def read_arrays(path: str) -> dict[str, Array]:
    """The arrays in a .safetensors or .npz file, by name."""
    return _read_safetensors(path) if path.endswith(SAFETENSORS) else _read_npz(path)


def _read_safetensors(path: str) -> dict[str, Array]:
    data = read_bytes(path)
    try:
        tensors = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise CommandError(f"cannot read `{path}`: {error}") from None
    arrays = {}
    for name, tensor in sorted(tensors.items()):
        subject = f"`{name}` in `{path}`"
        if (dtype := _SAFETENSORS_DTYPES.get(tensor["dtype"])) is None:
            raise CommandError(f"cannot read {subject}: its dtype {tensor['dtype']} is unsupported")
        try:
            arrays[name] = np.frombuffer(tensor["data"], numpy_dtype(dtype)).reshape(
                tensor["shape"]
            )
        except ValueError as error:
            raise CommandError(f"cannot read {subject}: {error}") from None
    return arrays


def _read_npy(path: str) -> Array:
    data = read_bytes(path)
    if not data.startswith(npy.MAGIC_PREFIX):
        advice = "write it with `numpy.save`; a .npz file goes to --inputs"
        raise CommandError(f"`{path}` is not a .npy file", help=advice)
    try:
        return _decode(io.BytesIO(data))
    except Exception as error:  # a damaged header fails in many ways
        raise CommandError(f"cannot read `{path}`: {error}") from None


def _read_npz(path: str) -> dict[str, Array]:
    file = io.BytesIO(read_bytes(path))
    if not zipfile.is_zipfile(file):
        advice = "write it with `numpy.savez`; a .npy file goes to --input NAME=FILE"
        raise CommandError(f"`{path}` is not a .npz file", help=advice)
    arrays, subject = {}, f"`{path}`"
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.namelist():
                subject = f"`{member}` in `{path}`"
                arrays[member.removesuffix(".npy")] = _decode(io.BytesIO(archive.read(member)))
    except Exception as error:  # so does a damaged archive
        raise CommandError(f"cannot read {subject}: {error}") from None
    return arrays


def _decode(file: io.BytesIO) -> Array:
    array: Array = npy.read_array(file, allow_pickle=False)
    if array.dtype == np.dtype("V2"):  # what NumPy's files make of bfloat16
        return array.view(numpy_dtype("bfloat16"))
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def encode_npy(array: Array) -> bytes:
    """An array as a .npy file."""
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def encode_npz(arrays: Mapping[str, Array]) -> bytes:
    """Arrays as a .npz file. `numpy.savez` would take the name `file` for its own argument."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), encode_npy(array))
    return file.getvalue()
