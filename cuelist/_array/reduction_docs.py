"""The docstrings of the methods `x.sum`, `x.max` and the like, which one factory makes."""

# What each method computes, and what its example prints.
_REDUCTIONS = {
    "sum": ("the sum", "[8, 6]"),
    "prod": ("the product", "[12, 0]"),
    "mean": ("the mean", "[4.0, 3.0]"),
    "max": ("the largest value", "[6, 6]"),
    "min": ("the smallest value", "[2, 0]"),
    "argmax": ("the index of the largest value", "[1, 0]"),
    "argmin": ("the index of the smallest value", "[0, 1]"),
    "any": ("whether any element is nonzero", "[True, True]"),
    "all": ("whether all elements are nonzero", "[True, False]"),
}

_TEMPLATE = """Compute {meaning} along {axes}, as ``cl.{kind}`` does.

Parameters
----------
axis : {axis_type}, optional
    What to reduce over. By default, all the elements.
keepdims
    Whether each reduced axis stays in the result, with a size of 1.
dtype : dtype, optional
    {dtype}
out : Matrix or numpy.ndarray, optional
    Where to store the result. It must have the result's shape. Storing to a NumPy array waits.

Returns
-------
Matrix
    The result, or ``out`` if that is given.

Examples
--------
>>> cl.asarray([[2, 6], [6, 0]]).{kind}(axis=1).tolist()
{printed}
"""


def reduction_docstring(kind: str, takes_dtype: bool) -> str:
    meaning, printed = _REDUCTIONS[kind]
    has_one_axis = kind.startswith("arg")
    return _TEMPLATE.format(
        kind=kind,
        meaning=meaning,
        printed=printed,
        axes="an axis" if has_one_axis else "some axes",
        axis_type="int" if has_one_axis else "int or tuple of int",
        dtype="The type that the elements are converted to first, and that of the result."
        if takes_dtype
        else "Must be None. It is here because NumPy's functions may pass it.",
    )
