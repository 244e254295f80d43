"""Fourier transforms need complex numbers, so each is refused by name."""

from collections.abc import Callable
from typing import NoReturn

from cuelist.engine.errors import needs_complex


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if "fft" not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise needs_complex(f"fft.{name}")

    return refuse
