"""What `vmap` must agree with: a Python loop over the examples."""

import numpy as np

import cuelist as cl


def leaves_of(tree):
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves_of(part)]
    return [tree] if isinstance(tree, cl.Matrix) else []


def on_host(tree):
    """Return the matrices as arrays, with any bfloat16 widened."""
    return [
        (x.astype(cl.float32) if x.dtype == cl.bfloat16 else x).numpy() for x in leaves_of(tree)
    ]


def by_loop(function, arrays, axes):
    """Return the stacked results, followed by each mapped argument as the function left it."""
    size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
    found = []
    for number in range(size):
        pairs = zip(arrays, axes, strict=True)
        own = [
            cl.asarray(x if axis is None else np.asarray(x.take(number, axis))) for x, axis in pairs
        ]
        own = [x if x.ndim or axis is None else x[()] for x, axis in zip(own, axes, strict=True)]
        result = function(*own)
        found.append(
            on_host([result, [x for x, a in zip(own, axes, strict=True) if a is not None]])
        )
    return [np.stack(column) for column in zip(*found, strict=True)]


def by_vmap(function, arrays, axes, wrap=lambda function: function):
    matrices = [cl.asarray(x) for x in arrays]
    result = wrap(cl.vmap(lambda *own: leaves_of(function(*own)), tuple(axes)))(*matrices)
    pairs = zip(matrices, axes, strict=True)
    return on_host([result, [cl.moveaxis(x, axis, 0) for x, axis in pairs if axis is not None]])


def assert_alike(found, expected, tolerance=1e-9):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype.kind in "fc":
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def check_against_loop(function, *arrays, axes=None, wrap=lambda function: function):
    axes = axes or [0] * len(arrays)
    assert_alike(by_vmap(function, arrays, axes, wrap), by_loop(function, arrays, axes))
