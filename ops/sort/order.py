"""How a sort orders its elements."""

from typing import NamedTuple


class Order(NamedTuple):
    """With `bits`, the elements are integers from 0 up to that power of two."""

    descending: bool = False
    nan_first: bool = False
    bits: int = 0
