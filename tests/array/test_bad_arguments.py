"""A wrong argument to any public function gives a `cl.Error`, and the engine stays usable."""

import inspect
import random

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import assert_works

NOT_SWEPT = {"Engine", "Event", "Plan", "Matrix", "Array", "ndarray", "current_engine"}
# These pass on the errors of the file system, or of the function that they are given.
NOT_SWEPT |= {"save", "savez", "savez_compressed", "load", "fromfunction"}
NOT_SWEPT |= {"loadtxt", "genfromtxt", "apply_along_axis", "vectorize"}
NOT_SWEPT |= {name for name in cl.__all__ if getattr(cl, name) is getattr(np, name, None)}
OWNERS = {"": cl, "linalg.": cl.linalg, "blas.": cl.blas}
FUNCTIONS = {
    prefix + name: value
    for prefix, owner in OWNERS.items()
    for name in set(owner.__all__) - NOT_SWEPT
    if callable(value := getattr(owner, name)) and not name.endswith(("Error", "Timeout"))
}
FUNCTIONS |= {
    f"x.{name}": value
    for name, value in vars(cl.Matrix).items()
    if inspect.isfunction(value) and (name[0] != "_" or name.endswith("item__"))
}
TRIES = 400


def plausible(name):
    """Something that may well suit a parameter of this name."""
    by_name = {"axis": 0, "shape": (3, 3), "dtype": cl.float32, "axes": (1, 0), "subscripts": "ij"}
    by_name |= dict.fromkeys(
        [
            "n",
            "k",
            "num",
            "start",
            "stop",
            "high",
            "shift",
            "repeats",
            "pad_width",
            "axis1",
            "axis2",
            "q",
        ],
        1,
    )
    by_name |= dict.fromkeys(
        ["repetitions", "indices_or_sections", "fill_value", "alpha", "beta", "index"], 1
    )
    by_name |= {"low": 0, "indices": [[0]], "matrices": [cl.eye(3)], "source": 0, "destination": 1}
    return by_name.get(name, cl.eye(3))


def wrong_values():
    plain = [
        None,
        "text",
        -1,
        0,
        2.5,
        True,
        10**30,
        -(10**30),
        10**400,
        np.nan,
        np.inf,
        1j,
        object(),
    ]
    plain += [[], (), {}, [1, [2]], (7, -9), ["a"], [None], slice(1), len, cl.float32, b"x", (0.5,)]
    matrices = [cl.ones(()), cl.zeros(0), cl.ones((2, 5), cl.int32), cl.ones((1, 2, 3), cl.bool)]
    return [*plain, np.ones((2, 2)), np.array(["a"]), *matrices]


@pytest.mark.parametrize("name", sorted(FUNCTIONS))
def test_a_wrong_argument_gives_our_error(name):
    function, chooser, bare = FUNCTIONS[name], random.Random(name), set()
    parameters = [
        p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD
    ]
    with cl.Engine("cpu") as engine:
        trials = [(p, value) for p in parameters if p.name != "self" for value in wrong_values()]
        for wrong, value in chooser.sample(trials, min(TRIES, len(trials))):
            arguments, options = [], {}
            for p in parameters:
                if p is wrong and p.default is not p.empty and p.kind is not p.POSITIONAL_ONLY:
                    options[p.name] = value
                elif p is wrong or (p.default is p.empty and p.kind is not p.VAR_POSITIONAL):
                    given = value if p is wrong else plausible(p.name)
                    options.update(
                        {p.name: given}
                    ) if p.kind is p.KEYWORD_ONLY else arguments.append(given)
            try:
                function(*arguments, **options)
            except (cl.Error, np.exceptions.ComplexWarning):
                pass
            except Exception as error:
                if not (name.startswith("x.") and "argument" in str(error)):
                    bare.add(f"{wrong.name}={value!r:.20}: {type(error).__name__}: {error!s:.60}")
        assert not bare, "\n".join(sorted(bare))
        assert_works(engine)
