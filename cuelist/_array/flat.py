"""What ``x.flat`` gives: the elements of a matrix, numbered in row-major order."""

from collections.abc import Iterator
from typing import Any

from cuelist.engine.dtypes import Array


class FlatElements:
    """Reads, writes and iterates over a matrix as if it were a vector, whatever its strides are."""

    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    def __len__(self) -> int:
        return int(self._matrix.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self._matrix.reshape(-1)

    def __getitem__(self, index: Any) -> Any:
        return self._matrix.reshape(-1)[index].copy()

    def __setitem__(self, index: Any, values: Any) -> None:
        flat = self._matrix.reshape(-1)
        flat[index] = values
        if flat._view.buffer is not self._matrix._view.buffer:  # the strides allowed no view
            self._matrix[...] = flat.reshape(self._matrix.shape)

    def __eq__(self, other: object) -> Any:
        return self._matrix.reshape(-1) == other

    __hash__ = None  # type: ignore[assignment]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        values: Array = self._matrix.reshape(-1).__array__(dtype, copy)
        return values
