"""The logger `cuelist`, and the line of the user's code that a message or a launch belongs to."""

from __future__ import annotations

import logging
import sys
from time import perf_counter
from types import FrameType
from typing import NamedTuple

logger = logging.getLogger("cuelist")

_NOT_THE_USERS = ("cuelist.", "numpy.")  # NumPy's functions call the methods of a matrix


class SourceLine(NamedTuple):
    file: str
    number: int
    body: tuple[SourceLine, ...] = ()  # the lines of the operations inside a loop


def callers_line() -> SourceLine:
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def log_work(what: str, why: str, began: float) -> None:
    """Reports planning or compiling that has just ended. `began` is from `perf_counter`."""
    if logger.isEnabledFor(logging.DEBUG):
        milliseconds, (file, number, _) = (perf_counter() - began) * 1e3, callers_line()
        logger.debug("%s:%d: %s in %.2f ms, because %s", file, number, what, milliseconds, why)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("es" if noun.endswith("ch") else "s") * (number != 1)
