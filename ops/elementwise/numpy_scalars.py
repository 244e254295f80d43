"""Which 0-d matrices stand for NumPy's scalars, and which for its 0-d arrays.

NumPy gives an element, a full reduction or arithmetic on those as a scalar. `+=` rebinds the name
of a scalar, and nothing is a view of one. Here, a 0-d matrix is a scalar if it is not a view. So
the result of every operation is one, with no code of its own, and functions such as `zeros` give
a view of the matrix that they make. In code that ends on a view, `result[()]` makes the scalar.
"""

from cuelist.engine.runtime.runtime import View


def is_scalar(view: View) -> bool:
    return not view.layout.shape and view.base is None


def as_array(view: View) -> View:
    """The same storage, as a matrix that `+=` changes in place."""
    return view if view.layout.shape else view.with_layout(view.layout)
