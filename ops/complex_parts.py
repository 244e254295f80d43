"""Views of complex numbers as real ones, and the reverse.

A complex number is stored as its real part followed by its imaginary part. So the real parts of a
matrix are a view of the same buffer, with twice the strides and a type of half the size.
"""

from cuelist.engine import dtypes
from cuelist.engine.layout import Layout, contiguous
from cuelist.engine.runtime.runtime import View

REAL, IMAGINARY = 0, 1


def part_of(view: View, part: int) -> View:
    """Return a view of the `REAL` or the `IMAGINARY` parts of a complex view."""
    dtype, shape, strides, offset = view.layout
    real = dtypes.real_type(dtype)
    doubled = tuple([2 * stride for stride in strides])
    return view.with_layout(Layout(real, shape, doubled, offset + part * real.itemsize))


def has_adjacent_elements(layout: Layout) -> bool:
    """Return whether the elements along the last axis follow each other in memory."""
    return layout.strides[-1] == 1 or layout.shape[-1] == 1


def as_real_pairs(view: View) -> View:
    """View complex [..., n] as real [..., 2n]. It must have adjacent elements."""
    assert has_adjacent_elements(view.layout)
    dtype, shape, strides, offset = part_of(view, REAL).layout
    return view.with_layout(Layout(dtype, (*shape[:-1], 2 * shape[-1]), (*strides[:-1], 1), offset))


def from_real_pairs(view: View) -> View:
    """View a whole contiguous real matrix [..., 2n] as complex [..., n]."""
    dtype, shape, _, offset = view.layout
    assert view.layout.is_contiguous and offset == 0
    return view.with_layout(contiguous(dtypes.complex_type(dtype), (*shape[:-1], shape[-1] // 2)))
