"""The rules by which a test gets the mark `slow`, which `make quick` leaves out.

A test that no rule covers, and that takes more than about two seconds, carries the mark itself.
"""

import re
from functools import cache
from pathlib import Path
from types import CodeType

TESTS = Path(__file__).parents[1]

# These compile kernels, or run whole programs and pages.
SLOW_FOLDERS = [TESTS / name for name in ("examples", "kernels", "project", "tools")]
IMPORTS_A_LARGE_LIBRARY = re.compile(r"^(import|from) (dask|torch|transformers)\b", re.MULTILINE)
# A test that uses one of these starts a process.
SLOW_WORDS = {"emulator", "run_script", "subprocess"}


@cache
def is_slow_file(path):
    if not path.match("test_*.py"):
        return False
    in_slow_folder = any(path.is_relative_to(folder) for folder in SLOW_FOLDERS)
    return in_slow_folder or bool(IMPORTS_A_LARGE_LIBRARY.search(path.read_text("utf-8")))


def is_slow(item):
    if "emulator" in item.name or item.get_closest_marker("gpu") or is_slow_file(item.path):
        return True
    return hasattr(item, "function") and not SLOW_WORDS.isdisjoint(_words(item.function.__code__))


def _words(code):
    """The names and constants in a function, and in the functions and comprehensions within it."""
    yield from code.co_names
    for constant in code.co_consts:
        yield from _words(constant) if isinstance(constant, CodeType) else [constant]
