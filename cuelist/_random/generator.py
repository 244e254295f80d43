"""The generator, which joins all the distributions, and how it is seeded."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from cuelist._array.matrix import Matrix
from cuelist._array.missing_names import missing_name
from cuelist._array.operands import runtime_of
from cuelist._random.continuous import Continuous
from cuelist._random.discrete import Discrete
from cuelist._random.gamma_family import GammaFamily
from cuelist._random.multivariate import Multivariate
from cuelist._random.sampling import Sampling
from cuelist.engine import dtypes
from cuelist.engine.errors import ArgumentError
from cuelist.ops.checks import (
    integer,
)
from cuelist.ops.random import record


class Generator(Continuous, GammaFamily, Discrete, Sampling, Multivariate):
    """A stream of random values that is independent of the engine's own.

    It draws on the engine that was current when it was made. ``default_rng`` is the usual way to
    make one.

    Parameters
    ----------
    seed : optional
        Anything that NumPy's ``default_rng`` takes, such as an integer from 0 up or a sequence
        of them. Without a seed, each generator differs, whatever the engine's ``seed``.

    Notes
    -----
    The parameters of a distribution may be numbers, arrays or matrices. They broadcast with each
    other and to ``size``. A bad value raises ``ArgumentError``: at the next wait or read if it is
    in a matrix, and otherwise at once.

    Draws can be captured, and each replay draws new values. If the captured function itself makes
    the generator from a seed, each replay starts from that seed again, as each plain call would.

    A pickle or a deep copy goes on with the same values as the original. Use ``spawn`` for streams
    that differ. Pickling waits for the device, and the copy belongs to the engine that loads it.

    Examples
    --------
    >>> first, second = cl.random.Generator(7), cl.random.Generator(7)
    >>> first.random(3).tolist() == second.random(3).tolist()
    True
    """

    def __init__(self, seed: Any = None) -> None:
        state = Matrix(record.new_state(runtime_of(None), key_of(seed)))
        # A function that seeds a generator starts from that seed at each call. The copy is
        # recorded, so each replay of such a function does too.
        self._state = state if seed is None else state.copy()

    def spawn(self, n_children: int) -> list[Self]:
        """Make new generators, whose streams are independent of this one's and of each other.

        Parameters
        ----------
        n_children
            How many to make.

        Returns
        -------
        list of Generator
            Generators on the same engine.

        Notes
        -----
        Their states are drawn from this generator, on the device. So each replay spawns new ones.
        Unlike in NumPy, spawning counts as a draw, and changes the values that follow.

        Examples
        --------
        >>> first, second = cl.random.default_rng(0).spawn(2)
        >>> first.random(3).tolist() == second.random(3).tolist()
        False
        """
        shape = (integer(n_children, "n_children", 0), 2)
        states = Matrix(record.draw_integers(self._stream, -(2**63), 2**63, shape, dtypes.int64))
        children = [object.__new__(type(self)) for _ in range(shape[0])]
        for number, child in enumerate(children):
            child._state = states[number].copy()
        return children

    if not TYPE_CHECKING:  # or a type checker would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise missing_draw(type(self).__name__, name, np.random.Generator)


def default_rng(seed: Any = None) -> Generator:
    """Make a random generator that draws on the current engine.

    Parameters
    ----------
    seed : optional
        Anything that NumPy's ``default_rng`` takes, such as an integer from 0 up or a sequence
        of them. Without a seed, each generator differs. A ``Generator`` is returned as it is.

    Returns
    -------
    Generator
        Its values are not those that NumPy draws from the same seed.

    Examples
    --------
    >>> rng = cl.random.default_rng(42)
    >>> rng.normal(size=(2, 3)).shape
    (2, 3)
    """
    if isinstance(seed, Generator):
        return seed
    # Dask passes its backend's bit generator as the seed. That names the subclass to use, whose
    # draws are Dask's chunks.
    generator: Generator = getattr(seed, "generator_type", Generator)(seed)
    return generator


def key_of(seed: Any) -> int:
    """Return the 64 bits that stand for a seed. For None they are new each time."""
    try:
        return int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64))
    except (TypeError, ValueError):
        raise ArgumentError(
            f"A seed is None, or one or more integers from 0 up; got {seed!r:.60}."
        ) from None


def missing_draw(owner: str, name: str, in_numpy: object) -> AttributeError:
    """Return the error for a name that `owner` lacks, with advice if NumPy's counterpart has it."""
    way_out = (
        "Draw with NumPy, outside any capture or jit function, and pass the values to cl.asarray."
    )
    return missing_name(owner, name, in_numpy, way_out)
