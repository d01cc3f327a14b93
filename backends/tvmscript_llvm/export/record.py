"""What a library says of itself, in an ELF note that can be read without running anything.

The note's owner is `tvmscript`, and its type is the format's number. In format 1 it holds a SHA-256
of what is loaded, or zeros if someone else linked the library, and then a `Record` as JSON.
"""

import hashlib
import json
import struct
from collections.abc import Iterator
from typing import NamedTuple

FORMAT = 1

_OWNER = b"tvmscript\0"
_UNSEALED = bytes(hashlib.sha256().digest_size)
_ELF_64_LITTLE = b"\x7fELF\x02\x01"
_FILE_HEADER = struct.Struct("<16xH14xQ16xH6x")  # kind, where the segments are listed, how many
_SEGMENT = struct.Struct("<I4xQ16xQ8xQ")  # kind, offset, size in the file, alignment
_NOTE = struct.Struct("<III")  # size of the owner, size of the contents, type
_OBJECT_FILE = 1
_LOADED, _NOTES = 1, 4


class Record(NamedTuple):
    """The machine that a library was made for, the features that it needs, and its functions."""

    triple: str
    cpu: str
    features: list[str]
    functions: list[str]


class _Segment(NamedTuple):
    kind: int
    start: int
    size: int
    alignment: int


def note(record: Record) -> bytes:
    """The bytes of the note's section, not yet sealed."""
    contents = _UNSEALED + json.dumps(record._asdict()).encode()
    parts = _NOTE.pack(len(_OWNER), len(contents), FORMAT), _OWNER, contents
    return b"".join(part.ljust(_round_up(len(part), 4), b"\0") for part in parts)


def seal(image: bytearray) -> None:
    """Put the checksum into a library that has just been linked."""
    ((_, start, _),) = _notes(image)
    image[start : start + len(_UNSEALED)] = _digest(image, start)


def read_record(image: bytes) -> Record:
    """The record of a sound library of this format. Anything else is a ValueError."""
    if not image.startswith(_ELF_64_LITTLE):
        raise ValueError("it is not a shared library for 64-bit Linux")
    try:
        return _read(image)
    except (struct.error, OverflowError, TypeError, UnicodeError, json.JSONDecodeError):
        raise ValueError("it is damaged or cut short") from None


def _read(image: bytes) -> Record:
    if _FILE_HEADER.unpack_from(image)[0] == _OBJECT_FILE:
        raise ValueError("it is an object file; export a .so, or link it with `cc -shared`")
    if any(each.start + each.size > len(image) for each in _segments(image)):
        raise ValueError("it is damaged or cut short")
    notes = list(_notes(image))
    if not notes:
        raise ValueError("it is not a library that tvmscript exported")
    if len(notes) > 1:
        raise ValueError("it was linked from several exported objects, not from one")
    ((version, start, end),) = notes
    if version != FORMAT:
        raise ValueError(
            f"it has format {version}, but this tvmscript reads format {FORMAT}; "
            "upgrade tvmscript, or export it again"
        )
    stored = image[start : start + len(_UNSEALED)]
    if stored not in (_UNSEALED, _digest(image, start)):
        raise ValueError("it is damaged: its checksum does not match")
    return Record(**json.loads(image[start + len(stored) : end]))


def _segments(image: bytes | bytearray) -> list[_Segment]:
    _, table, count = _FILE_HEADER.unpack_from(image)
    return [_Segment(*_SEGMENT.unpack_from(image, table + n * _SEGMENT.size)) for n in range(count)]


def _notes(image: bytes | bytearray) -> Iterator[tuple[int, int, int]]:
    """The format of each of our notes, and where its contents start and end."""
    for segment in _segments(image):
        at, step = segment.start, 8 if segment.alignment == 8 else 4
        while segment.kind == _NOTES and at < segment.start + segment.size:
            owner_size, size, version = _NOTE.unpack_from(image, at)
            owner = at + _NOTE.size
            start = _round_up(owner + owner_size, step)
            if image[owner : owner + owner_size] == _OWNER:
                yield version, start, start + size
            at = _round_up(start + size, step)


def _digest(image: bytes | bytearray, place: int) -> bytes:
    """A hash of what is loaded, but for its own place and the file header, which `strip` edits."""
    digest, view = hashlib.sha256(), memoryview(image)
    for segment in _segments(image):
        if segment.kind == _LOADED:
            start, end = max(segment.start, _FILE_HEADER.size), segment.start + segment.size
            digest.update(view[start : min(end, place)])
            digest.update(view[max(start, place + len(_UNSEALED)) : end])
    return digest.digest()


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step
