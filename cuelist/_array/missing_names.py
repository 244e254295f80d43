"""The errors for names that NumPy has and cuelist does not."""

from typing import NoReturn

import numpy as np

_FOR_FUNCTIONS = (
    "Use NumPy's own: x.numpy() copies a matrix to the host, and cl.asarray copies a result back."
)
_FOR_ATTRIBUTES = "Use it on x.numpy(), which is a copy on the host."


def missing_name(
    owner: str, name: str, in_numpy: object, way_out: str = _FOR_FUNCTIONS
) -> AttributeError:
    """Returns the error for a name that `owner` lacks. `in_numpy` is NumPy's counterpart of it."""
    # `hasattr` would make NumPy import a submodule, or warn of a deprecated name.
    if name.startswith("_") or name not in dir(in_numpy):
        return AttributeError(f"{owner} has no attribute {name!r}.")
    return AttributeError(f"{owner} does not have NumPy's {name}. {way_out}")


class MissingAttribute:
    """NumPy's arrays have this, and a matrix does not."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> NoReturn:
        raise missing_name("cuelist.Matrix", self._name, np.ndarray, _FOR_ATTRIBUTES)


def explain_missing_attributes(matrix_class: type) -> None:
    """Makes each attribute of NumPy's arrays that the class lacks raise an error that says so.

    A `__getattr__` could do that too, but it would slow down every use of an attribute that exists.
    """
    for name in dir(np.ndarray):
        if not name.startswith("_") and not hasattr(matrix_class, name):
            setattr(matrix_class, name, MissingAttribute(name))
