"""Kernels and schedules on disk. The cache is disposable: any fault in it only costs time.

An entry appears by an atomic rename and has a checksum, so processes can share the folder, and it
can be deleted at any time.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from threading import get_ident
from typing import NamedTuple

PRUNE_EVERY = 128  # about one write in this many looks at the size of its folder
SMALLEST_ENTRY = 16 << 10  # what a file counts as at least, which bounds the number of files too
_CHECKSUM_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("CUELIST_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("cuelist")


class DiskCache(NamedTuple):
    """One kind of entry, in a folder of its own. A key is a digest in hexadecimal."""

    name: str
    max_bytes: int

    def read(self, key: str) -> bytes | None:
        try:
            stored = Path(folder(), self.name, key).read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return content if checksum == _checksum(key, content) else None

    def write(self, key: str, content: bytes) -> None:
        root = folder() / self.name
        with suppress(OSError):
            root.mkdir(parents=True, exist_ok=True)
            draft = root / f"{key}.{os.getpid()}.{get_ident()}"
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(root / key)
            if int(key, 16) % PRUNE_EVERY == 0:
                self._prune(root)

    def _prune(self, root: Path) -> None:
        """Removes the oldest entries, and with them any draft that a killed process has left."""
        entries = []
        for path in root.glob("[0-9a-f]" * 64 + "*"):
            with suppress(FileNotFoundError):  # another process is pruning too
                entries.append((path.stat(), path))
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            total += max(status.st_size, SMALLEST_ENTRY)
            if total > self.max_bytes:
                path.unlink(missing_ok=True)


KERNELS = DiskCache("kernels", 1 << 30)
SCHEDULES = DiskCache("schedules", 128 << 20)


def _checksum(key: str, content: bytes) -> bytes:
    return sha256(key.encode() + content).digest()
