"""Fourier transforms, which cuelist does not have, since it has no complex numbers.

Calling any of NumPy's transforms here raises a ``DTypeError`` that names it.

Examples
--------
>>> try:
...     cl.fft.rfft(cl.ones(8))
... except cl.DTypeError as error:
...     print(error)
fft.rfft needs complex numbers, which cuelist does not have.
"""

from collections.abc import Callable
from typing import NoReturn

from cuelist.engine.errors import needs_complex


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if "fft" not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise needs_complex(f"fft.{name}")

    return refuse
