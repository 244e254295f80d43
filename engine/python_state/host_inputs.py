"""Sources that give the host a new value each time: random generators, iterators, clocks, files."""

import gc
import random
import sys
from collections.abc import Iterator, Set
from contextlib import contextmanager
from itertools import count
from operator import length_hint
from threading import get_ident
from traceback import walk_stack
from types import FrameType, GeneratorType
from typing import Any

import numpy as np

from cuelist.engine.python_state.user_code import is_library, package_of

# Listening to calls slows a trace, so it is done only for code that names one of these.
_CLOCKS = {"time", "perf_counter", "monotonic", "process_time", "thread_time", "clock_gettime"}
_CLOCKS |= {f"{name}_ns" for name in _CLOCKS} | {"now", "utcnow", "today", "localtime", "gmtime"}
_FILES = {"open", "input", "load", "loadtxt", "fromfile", "read_text", "read_bytes", "read_csv"}
_ENTROPY = {"default_rng", "Random", "SystemRandom", "SeedSequence", "RandomState"}
_ENTROPY |= {"Generator", "urandom", "secrets", "uuid4"}
# These packages read clocks and files for their own purposes, which no result depends on.
_UNRELATED = {"importlib", "_frozen_importlib", "logging", "warnings", "tempfile", "threading"}
_UNRELATED |= {"cuelist", "tqdm", "ipykernel"}


def is_generator(kind: type) -> bool:
    package = package_of(kind.__module__)
    if package in ("numpy", "torch") and kind.__name__ in ("Generator", "RandomState"):
        return True
    is_loaded = "numpy.random" in sys.modules  # NumPy imports it only on demand
    return issubclass(kind, random.Random) or (
        is_loaded and issubclass(kind, np.random.BitGenerator)
    )


def global_generators() -> list[tuple[str, Any]]:
    """Returns the hidden generators of `random`, `np.random` and PyTorch, each with a label."""
    found: list[tuple[str, Any]] = [("random", random.getstate.__self__)]  # type: ignore[attr-defined]
    if "numpy.random" in sys.modules:
        found.append(("np.random", np.random.get_state.__self__))  # type: ignore[attr-defined]
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        found.append(("torch", generator))
    return found


def has_other_user_threads() -> bool:
    """Whether another thread runs the user's code, or belongs to a pool that may have."""
    frames = sys._current_frames()
    del frames[get_ident()]
    spaces = [frame.f_globals for top in frames.values() for frame, _ in walk_stack(top)]
    return any(
        package_of(space.get("__name__")) in ("concurrent", "multiprocessing")
        or not is_library(space)
        for space in spaces
    )


def generator_state(generator: Any) -> object:
    """Returns a value that compares unequal once the generator has been drawn from."""
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else generator.getstate()
    if package_of(type(generator).__module__) == "torch":
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.RandomState):
        return _comparable(generator.get_state(legacy=False))
    bits = getattr(generator, "bit_generator", generator)
    return _comparable(bits.state), getattr(getattr(bits, "seed_seq", 0), "n_children_spawned", 0)


def _comparable(state: Any) -> object:
    if isinstance(state, dict):
        return [_comparable(value) for value in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state


def iterator_state(iterator: Any, depth: int = 4) -> tuple[Any, ...]:
    """Returns what can be seen of an iterator's position. Some advance with no change in this."""
    if type(iterator) is count:
        return (repr(iterator),)
    state: list[Any] = [length_hint(iterator)]
    if isinstance(iterator, GeneratorType):
        state.append(iterator.gi_frame and iterator.gi_frame.f_lasti)
    parts = gc.get_referents(iterator)
    if type(iterator) in (map, zip):  # they keep their sources in a tuple
        parts = [item for part in parts if type(part) is tuple for item in part]
    for part in parts:
        if depth and hasattr(type(part), "__next__"):
            state.append(iterator_state(part, depth - 1))
        elif type(part) is not FrameType:
            state.append(part)
    return tuple(state)


class Listener:
    """Notices when this thread reads a clock, a file or the system's entropy.

    Those reads change no state that could be compared afterwards, so this is a profiling hook that
    sees each call of a C function. `clock`, `file` and `entropy` describe what was read, if any.
    """

    def __init__(self, names: Set[str]) -> None:
        self.clock = self.file = self.entropy = ""
        self._is_needed = not names.isdisjoint(_CLOCKS | _FILES | _ENTROPY)
        self._outer: Any = None

    @contextmanager
    def listening(self) -> Iterator[None]:
        outer = sys.getprofile()
        if not self._is_needed:
            yield
        elif outer is not None and not isinstance(outer, Listener):
            self.file = "what a profiler hides"  # a thread has one hook, and the profiler keeps it
            yield
        else:
            self._outer = outer
            sys.setprofile(self)
            try:
                yield
            finally:
                sys.setprofile(outer)

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call":
            return
        if self._outer:
            self._outer(frame, event, function)
        name = function.__name__
        if name in _CLOCKS and _is_for_the_user(frame):
            self.clock = f"the clock {name}()"
        elif name in ("open", "input") and _is_for_the_user(frame):
            self.file = "a file"
        elif name == "urandom" or (name == "seed" and frame.f_locals.get("a", 0) is None):
            self.entropy = "a generator with no seed" if _is_for_the_user(frame) else self.entropy


def _is_for_the_user(frame: FrameType | None) -> bool:
    """Whether a call was made for the user's code, and not for a package such as `logging`."""
    has_user_frame = False
    while frame:
        package = package_of(frame.f_globals.get("__name__"))
        if package in _UNRELATED:
            return package == "cuelist" and has_user_frame
        has_user_frame |= package not in sys.stdlib_module_names and package != "numpy"
        frame = frame.f_back
    return True
