"""Compiled kernels on disk. The cache is disposable: any fault in it only costs a compile."""

import os
import tempfile
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

MAX_BYTES = 1 << 30
PRUNE_EVERY = 64  # about one write in this many looks at the folder's size
_CHECKSUM_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("CUELIST_CACHE_DIR"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("cuelist")


def read(key: str) -> bytes | None:
    try:
        stored = (folder() / f"{key}.kernel").read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(key, content) else None


def write(key: str, content: bytes) -> None:
    root = folder()
    with suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root) as private:
            draft = Path(private, "draft")
            draft.write_bytes(_checksum(key, content) + content)
            draft.replace(root / f"{key}.kernel")
        if int(key, 16) % PRUNE_EVERY == 0:
            _prune(root)


def _checksum(key: str, content: bytes) -> bytes:
    return sha256(key.encode() + content).digest()


def _prune(root: Path) -> None:
    entries = [(path.stat(), path) for path in root.glob("*.kernel")]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink()
