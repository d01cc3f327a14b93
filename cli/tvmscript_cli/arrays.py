"""NumPy's files, read and written without pickle."""

import io
import zipfile
from collections.abc import Mapping

import numpy as np
from numpy.lib import format as npy

from tvmscript.runtime import Array, numpy_dtype
from tvmscript_cli.errors import CommandError
from tvmscript_cli.files import read_bytes


def read_npy(path: str) -> Array:
    """The array in a .npy file."""
    data = read_bytes(path)
    if not data.startswith(npy.MAGIC_PREFIX):
        advice = "write it with `numpy.save`; a .npz file goes to --inputs"
        raise CommandError(f"`{path}` is not a .npy file", help=advice)
    try:
        return _decode(io.BytesIO(data))
    except Exception as error:  # a damaged header fails in many ways
        raise CommandError(f"cannot read `{path}`: {error}") from None


def read_npz(path: str) -> dict[str, Array]:
    """The arrays in a .npz file, by name."""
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
