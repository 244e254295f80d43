"""NumPy's settings for floating-point errors, which cuelist never detects."""

import warnings
from typing import Any

import numpy as np

from cuelist.engine.errors import ArgumentError


def errstate(**actions: Any) -> np.errstate:
    """Return a context in which floating-point errors are ignored, as they always are in cuelist.

    Overflow, division by zero and invalid operations give infinities and NaN without a warning.
    This function exists for code that silences NumPy's warnings, and still does that.

    Parameters
    ----------
    **actions
        ``all``, ``divide``, ``over``, ``under`` or ``invalid``, each set to ``"ignore"``.

    Returns
    -------
    numpy.errstate
        A context manager, which also serves as a decorator.

    Raises
    ------
    ArgumentError
        For ``"raise"``, ``"call"``, ``"print"`` and ``"log"``. Test results with ``isfinite``.

    Warns
    -----
    RuntimeWarning
        For ``"warn"``, to say that no other warning will come.

    Examples
    --------
    >>> with cl.errstate(divide="ignore"):
    ...     print((1 / cl.zeros(1)).tolist())
    [inf]
    """
    return np.errstate(**_checked(actions))


def seterr(**actions: Any) -> Any:
    """Do what ``errstate`` does, but until it is changed again.

    Parameters
    ----------
    **actions
        As for ``errstate``.

    Returns
    -------
    dict
        NumPy's earlier settings.

    Examples
    --------
    >>> with cl.errstate():
    ...     print(sorted(cl.seterr(all="ignore")))
    ['divide', 'invalid', 'over', 'under']
    """
    return np.seterr(**_checked(actions))


def _checked(actions: dict[str, Any]) -> dict[str, Any]:
    for name, action in actions.items():
        if action not in (None, "ignore"):
            message = (
                f"cuelist does not detect floating-point errors, so {name}={action!r:.60} cannot "
                "work on matrices. Test the result with cl.isfinite instead."
            )
            if action != "warn":
                raise ArgumentError(message)
            warnings.warn(message, RuntimeWarning, stacklevel=3)
    return actions
