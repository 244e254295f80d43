"""Saves and loads NumPy's .npy and .npz files. NumPy does the work, on copies on the host."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from cuelist._array.matrix import asarray
from cuelist._array.operands import runtime_of
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.engine import Engine, engine_of
from cuelist.engine.errors import ArgumentError, DTypeError


def save(file: Any, arr: Any, allow_pickle: bool = True) -> None:
    """Write a matrix to a file in NumPy's .npy format.

    Parameters
    ----------
    file : str, path or binary file
        Where to write. A name gains the suffix ``.npy`` if it lacks it.
    arr : array_like
        The values.
    allow_pickle
        Whether Python objects may be saved, as pickles. A matrix never needs that.

    Raises
    ------
    DTypeError
        For bfloat16, which the format cannot describe. Save ``arr.astype(cl.float32)``.

    Notes
    -----
    This copies the values to the host, so it waits for the device and cannot be captured.

    Examples
    --------
    >>> cl.save("counts.npy", cl.arange(3))
    >>> np.load("counts.npy")
    array([0, 1, 2])
    """
    np.save(file, _storable(arr), allow_pickle=allow_pickle)


def savez(file: Any, *args: Any, **kwds: Any) -> None:
    """Write several matrices to one file in NumPy's .npz format.

    Parameters
    ----------
    file : str, path or binary file
        Where to write. A name gains the suffix ``.npz`` if it lacks it.
    *args : array_like
        Values to save under the names ``arr_0``, ``arr_1`` and so on.
    **kwds : array_like
        Values to save under these names. As in NumPy, ``allow_pickle`` is an option instead.

    Raises
    ------
    DTypeError
        For bfloat16, which the format cannot describe. Save ``x.astype(cl.float32)``.

    Notes
    -----
    This copies the values to the host, so it waits for the device and cannot be captured.

    Examples
    --------
    >>> cl.savez("state.npz", position=cl.zeros(2), step=7)
    >>> with cl.load("state.npz") as state:
    ...     state["position"].tolist(), int(state["step"])
    ([0.0, 0.0], 7)
    """
    np.savez(file, *map(_storable, args), **{name: _storable(x) for name, x in kwds.items()})


def savez_compressed(file: Any, *args: Any, **kwds: Any) -> None:
    """Write several matrices to one .npz file, as ``savez`` does, and compress it.

    Parameters
    ----------
    file : str, path or binary file
        Where to write. A name gains the suffix ``.npz`` if it lacks it.
    *args, **kwds : array_like
        The values to save, as for ``savez``.

    Examples
    --------
    >>> cl.savez_compressed("state.npz", cl.zeros(1000))
    >>> with cl.load("state.npz") as state:
    ...     state.files
    ['arr_0']
    """
    named = {name: _storable(x) for name, x in kwds.items()}
    np.savez_compressed(file, *map(_storable, args), **named)


def load(
    file: Any,
    mmap_mode: None = None,
    allow_pickle: bool = False,
    *,
    engine: Engine | None = None,
    **options: Any,
) -> Any:
    """Read a matrix from a .npy file, or open a .npz file of several.

    Parameters
    ----------
    file : str, path or binary file
        What to read.
    mmap_mode
        Must be None, since a matrix is a copy on the engine's device.
    allow_pickle
        Whether to read Python objects too. A pickle can run any code, so allow it only for a file
        that you trust.
    engine
        The engine that holds the result. The default is the current engine.
    **options
        The other options of ``numpy.load``, such as ``max_header_size``.

    Returns
    -------
    Matrix or mapping
        A matrix of the type that was saved. A .npz file gives a mapping from names to matrices,
        which reads each when you ask for it, and lists the names in ``files``. Use it in a
        ``with`` statement, or call its ``close``.

    Notes
    -----
    Text, dates, records and Python objects come back as NumPy gives them, since no matrix can hold
    them. A plan could not read the file again, so inside a capture this raises ``StateError``.

    Examples
    --------
    >>> np.save("counts.npy", np.arange(3))
    >>> cl.load("counts.npy").tolist()
    [0, 1, 2]
    """
    if mmap_mode is not None:
        raise ArgumentError(
            "A matrix cannot be mapped to a file, so mmap_mode must be None. Map the file with "
            "numpy.load, and pass the part that you need to cl.asarray."
        )
    engine = _engine_to_load_to(engine)
    loaded = np.load(file, allow_pickle=allow_pickle, **options)
    if isinstance(loaded, np.lib.npyio.NpzFile):
        return MatrixArchive(loaded, engine)
    return _on_engine(loaded, engine)


def loadtxt(fname: Any, *arguments: Any, engine: Engine | None = None, **options: Any) -> Any:
    """Read a table of numbers from a text file. This cannot be captured.

    Parameters
    ----------
    fname : str, path or file
        The file, or its lines.
    *arguments, **options
        Those of ``numpy.loadtxt``, such as ``delimiter``.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        The values, by default as float64. Text and records come back as NumPy gives them.

    Examples
    --------
    >>> cl.savetxt("table.csv", cl.eye(2), delimiter=",")
    >>> cl.loadtxt("table.csv", delimiter=",").tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    engine = _engine_to_load_to(engine)
    return _on_engine(np.loadtxt(fname, *arguments, **options), engine)


def genfromtxt(fname: Any, *arguments: Any, engine: Engine | None = None, **options: Any) -> Any:
    """Read a table in which values may be missing. This cannot be captured.

    Parameters
    ----------
    fname : str, path or file
        The file, or its lines.
    *arguments, **options
        Those of ``numpy.genfromtxt``, such as ``delimiter``.
    engine
        The engine that holds the result. The default is the current engine.

    Returns
    -------
    Matrix
        The values, by default as float64. Text and records come back as NumPy gives them.

    Examples
    --------
    >>> cl.genfromtxt(["1,,3"], delimiter=",").tolist()
    [1.0, nan, 3.0]
    """
    engine = _engine_to_load_to(engine)
    return _on_engine(np.genfromtxt(fname, *arguments, **options), engine)


class MatrixArchive(Mapping[str, Any]):
    """An open .npz file, as a mapping that reads a new matrix each time that it is indexed."""

    def __init__(self, archive: "np.lib.npyio.NpzFile", engine: Engine) -> None:
        self._archive, self._engine = archive, engine
        self.files = archive.files

    def __getitem__(self, name: str) -> Any:
        return _on_engine(self._archive[name], self._engine)

    def __contains__(self, name: object) -> bool:
        return name in self._archive  # Mapping's own method would read the matrix

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def __repr__(self) -> str:
        return f"<.npz file with {', '.join(self.files) or 'nothing'}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file. The matrices that were read from it stay valid."""
        self._archive.close()


def _storable(value: Any) -> Any:
    """Return the value as a NumPy array, unless it would load back as something else."""
    values: Array = np.asanyarray(value)
    if values.dtype == dtypes.bfloat16:
        raise DTypeError(
            "NumPy's files cannot describe bfloat16, so it would load back as plain bytes. Save "
            "x.astype(cl.float32), which loses nothing, and convert it back after loading."
        )
    return values


def _engine_to_load_to(engine: Engine | None) -> Engine:
    runtime = runtime_of(engine)
    runtime.require_outside_capture("load a file", "Load it outside, and use the matrix here.")
    return engine_of(runtime)


def _on_engine(loaded: Any, engine: Engine) -> Any:
    """Return an array of numbers as a matrix, and anything else that a file held as it is."""
    if not isinstance(loaded, np.ndarray) or loaded.dtype.kind in "OSUMm" or loaded.dtype.names:
        return loaded
    if loaded.dtype.kind == "V":
        raise DTypeError(
            f"The file holds items of {loaded.itemsize} plain bytes, with no type. numpy.save "
            "writes bfloat16 that way. If that is what they are, use "
            "cl.asarray(numpy.load(file).view(cl.bfloat16))."
        )
    return asarray(loaded, engine=engine)
