"""Keeps the full planner's schedules on disk, so that a later process need not plan again.

A schedule is a pure function of the program, the device and the planner's own code. The key holds
all three, so a stored schedule is always the one that planning would give.
"""

import io
import pickle
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from cuelist.engine.disk_cache import SCHEDULES
from cuelist.engine.ir.program import Program
from cuelist.engine.ir.schedule import Schedule
from cuelist.engine.ir.target import Target

_FOREIGN_CLASSES = {("numpy", "dtype"), ("ml_dtypes", "bfloat16")}


@cache
def planner_digest() -> str:
    """Returns a hash of the Python source of the engine and the operations."""
    package, digest = Path(__file__).parents[2], sha256()
    for path in sorted([*(package / "engine").rglob("*.py"), *(package / "ops").rglob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def key_of(program: Program, target: Target, is_nested: bool) -> str:
    """Returns the name under which this program's schedule is stored."""
    # Steps recur within a program and are slow to print, so each is printed once.
    texts = {word: repr(word) for word in dict.fromkeys(program.code)}
    code = " ".join(map(texts.__getitem__, program.code))
    facts = f"{planner_digest()} {target} {is_nested} {program.kept} {code}"
    return sha256(facts.encode()).hexdigest()


def load(key: str) -> Schedule | None:
    """Returns the stored schedule, or None if it is missing or cannot be read."""
    stored = SCHEDULES.read(key)
    if stored is None:
        return None
    try:
        schedule: Schedule = _DataUnpickler(io.BytesIO(stored)).load()
    except Exception:  # another version of Python or of NumPy may have written it
        return None
    return schedule


def store(key: str, schedule: Schedule) -> None:
    SCHEDULES.write(key, pickle.dumps(schedule))


class _DataUnpickler(pickle.Unpickler):
    """Loads only the data classes of a schedule, so a file in a shared folder can run no code."""

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.startswith(("cuelist.engine.ir.", "cuelist.engine.layout"))
        if (is_ours and "." not in name) or (module, name) in _FOREIGN_CLASSES:
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a schedule")
