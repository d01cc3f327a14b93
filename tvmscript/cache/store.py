"""Entries on disk. Each is one file: a checksum, and then parts that start with their lengths."""

import os
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

MOST_BYTES = 256 << 20
"""What all entries together may take."""

_CHECKSUM_BYTES = sha256().digest_size
_LENGTH_BYTES = 8


def read(key: str) -> list[bytes] | None:
    """The parts that were written under a key; None if they are gone or damaged."""
    try:
        path = _folder() / key
        data = path.read_bytes()
    except (OSError, RuntimeError):  # RuntimeError: there is no home folder.
        return None
    body = memoryview(data)[_CHECKSUM_BYTES:]
    if data[:_CHECKSUM_BYTES] != _checksum(key, body):
        return None
    with suppress(OSError):
        os.utime(path)  # The entry that has gone unused for longest is the first to go.
    parts = []
    while body:
        end = _LENGTH_BYTES + int.from_bytes(body[:_LENGTH_BYTES])
        parts.append(bytes(body[_LENGTH_BYTES:end]))
        body = body[end:]
    return parts


def write(key: str, parts: Sequence[bytes]) -> None:
    """Keep some parts under a key, whole or not at all. A folder that refuses is no error."""
    if sum(map(len, parts)) > MOST_BYTES // 2:
        return
    body = b"".join(len(part).to_bytes(_LENGTH_BYTES) + part for part in parts)
    with suppress(OSError, RuntimeError):
        folder = _folder()
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder / f"{os.urandom(8).hex()}.partial"
        try:
            draft.write_bytes(_checksum(key, body) + body)
            draft.replace(folder / key)
        finally:
            draft.unlink(missing_ok=True)
        _evict(folder)


def _folder() -> Path:
    # Entries are native code, so they must not come from a shared or a relative place.
    root = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (root if root.is_absolute() else Path.home() / ".cache") / "tvmscript" / "code"


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    checksum = sha256(key.encode())
    checksum.update(body)
    return checksum.digest()


def _evict(folder: Path) -> None:
    files = []
    with os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # Another process got there first.
                status = entry.stat()
                files.append((status.st_mtime_ns, status.st_size, entry.name))
    room = MOST_BYTES
    for _, size, name in sorted(files, reverse=True):
        if (room := room - size) < 0:
            (folder / name).unlink(missing_ok=True)
