"""Products, linear algebra and BLAS, against NumPy."""

import numpy as np
import scipy.linalg

import cuelist as cl
from tests.support.checks import COMPLEXES, FLOATS, TYPES
from tests.support.differential import ANY_TRUTH, Case, differential_test
from tests.support.operands import (
    FORMS,
    MATRIX_FORMS,
    WRITABLE_FORMS,
    array,
    axes,
    axis,
    dtype,
    flag,
    integer,
    of_rank,
    one_of,
    partner,
)

PRECISION = {"no_effect": {"precision": "NumPy has none; tests/ops/test_products.py covers it"}}
# We factorise 16-bit floats in float32.
FACTORISES = {"accepts": "float16 is unsupported", "ulps": 200}
SUBSCRIPTS = [
    "ij->ji", "ij", "ii->i", "ii", "ij->i", "ij->", "i...->...", "...->...", "iji->j", "ij,jk",
    "ij,ij->ji", "bij,bkj->kbi", "...j,j", "i,j", "i,i", "ij,k->i", ",i", "i,i,i", "ij,jk,kl",
    "bij,ij,j->b", "ij->ii", "ij->k",
]  # fmt: skip
ACTIVATIONS = {
    None: np.positive,
    "relu": lambda y: np.maximum(y, 0),
    "silu": lambda y: y / (1 + np.exp(-y)),
}
offset = integer(-2, 2)
matrices = array(of_rank(1, 2, 2, 2, 3, 3), special=False)


def shape_of(draw, labels):
    """Within a trial, a letter stands for one size. A dot stands for any axes before the rest."""
    sizes = vars(draw).setdefault("sizes", {})
    if draw.chance(0.02):
        return draw.new_shape()
    batch = draw.broadcastable()[-2:] if "." in labels else ()
    return batch + tuple([sizes.setdefault(c, draw.size()) for c in labels.replace(".", "")])


def shaped(*choices, **options):
    return lambda draw: draw.array(shape_of(draw, draw.pick(*choices)), **options)


def floats(*choices, forms=MATRIX_FORMS):
    """In one float type for the whole trial."""

    def generator(draw):
        values = draw.values(
            shape_of(draw, draw.pick(*choices)),
            draw.dtype if draw.dtype in FLOATS else cl.float32,
            special=False,
        )
        return draw.operand(values, forms)

    return generator


def regular(*choices):
    """A heavy diagonal keeps the condition number small, and makes each triangle definite."""

    def generator(draw):
        shape = shape_of(draw, draw.pick(*choices))
        values = draw.values(
            shape, draw.pick(*TYPES[:-1], *FLOATS, *COMPLEXES * 3), -1, 1, special=False
        )
        if values.ndim > 1:
            diagonal = np.arange(min(shape[-2:]))
            values[..., diagonal, diagonal] = 6 + 3 * diagonal
        return draw.operand(values, [form for form in FORMS if form != "broadcast"])

    return generator


def singular(draw):
    """Small integers, whose singular values are far above the cutoff or are rounding errors."""
    values = draw.values(shape_of(draw, ".mn"), cl.int8, 0, 1, special=False)
    return draw.operand(values.astype(draw.dtype))


def einsum_arguments(draw):
    subscripts = draw.pick(*SUBSCRIPTS)
    terms = subscripts.partition("->")[0].replace("...", ".").split(",")
    shapes = [[1 if draw.chance(0.05) else n for n in shape_of(draw, term)] for term in terms]
    return [subscripts, *[draw.array(shape, special=False) for shape in shapes]]


def chain(draw):
    """Floats of one type, since NumPy promotes only the two operands of each step."""
    middle = draw.pick(["ij"], ["ik", "kj"])
    return [floats(*shapes)(draw) for shapes in [("mi", "i"), *zip(middle), ("jn", "j")]]


def with_one_sign(name, *places):
    """The vectors of a decomposition have either sign, so this compares their magnitudes."""

    def call(xp, x, **options):
        result = getattr(xp.linalg, name)(x, **options)
        if not isinstance(result, tuple):
            return result
        count = min(np.shape(x)[-2:])  # further vectors may be any basis of what is left
        kept = [
            m[..., :count, :] if n == 2 else m[..., :count] if n in places else m
            for n, m in enumerate(result)
        ]
        return [abs(part) for part in kept], [part.shape for part in result]

    return call


def linear(x, weight, bias=None, activation=None, out=None):
    if weight.ndim > 2 or (bias is not None and bias.shape != weight.shape[:1]):
        raise ValueError
    result = ACTIVATIONS[activation](x @ weight.T + (0 if bias is None else bias))
    return result if out is None else written(out, result)


def axpy(alpha, x, y):
    return written(y, alpha * written(np.empty_like(y), x) + y)


def update(alpha, a, b, beta, c):
    return written(c, alpha * written(np.empty_like(c), a @ b) + beta * c)


def matrix_rank(x, **options):
    """NumPy ignores the tolerance of a vector."""
    return np.linalg.matrix_rank(np.atleast_2d(x), **options)


def pinv(x, **options):
    """NumPy leaves an empty matrix of integers in its type."""
    inverse = np.linalg.pinv(x, **options)
    return inverse if inverse.dtype.kind in "fc" else inverse.astype(float)


def solve_triangular(a, b, trans=0, lower=False, unit_diagonal=False):
    """SciPy's meaning, with NumPy's rules for types and for a batch."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError
    a = np.asarray(a)
    np.linalg.det(a.astype(complex))  # it refuses what is not square
    triangle = np.tril(a) if lower else np.triu(a)
    if unit_diagonal:
        triangle[..., range(a.shape[-1]), range(a.shape[-1])] = 1
    triangle = triangle.conj() if trans in (2, "C") else triangle
    return np.linalg.solve(triangle if trans in (0, "N") else triangle.mT, b)


def cho_solve(xp, factor, b, lower=False):
    if xp is cl:
        return cl.linalg.cho_solve((factor, lower), b)
    halfway = solve_triangular(factor, b, 0 if lower else "C", lower)
    columns = halfway[..., None] if np.ndim(b) == 1 else halfway
    x = solve_triangular(factor, columns, "C" if lower else 0, lower)
    return x[..., 0] if np.ndim(b) == 1 else x


def lu_factor(a):
    a = np.asarray(a)
    dtype = np.linalg.qr(a, "r").dtype
    factors, pivots = (
        np.empty(a.shape, dtype),
        np.empty((*a.shape[:-2], min(a.shape[-2:])), np.int32),
    )
    for matrix in np.ndindex(a.shape[:-2] if a.size else (0,)):
        factors[matrix], pivots[matrix] = scipy.linalg.lu_factor(a[matrix].astype(dtype))
    return factors, pivots


def lu_solve(xp, a, b, trans=0):
    # Factors of 16 bits would be rounded on the way.
    a = xp.asarray(a, xp.complex128 if xp.asarray(a).dtype.kind == "c" else xp.float64)
    if xp is cl:
        return cl.linalg.lu_solve(cl.linalg.lu_factor(a), b, trans)
    if trans not in (0, 1, 2):
        raise ValueError
    a = a.conj() if trans == 2 else a
    return np.linalg.solve(np.swapaxes(a, -1, -2) if trans else a, b)


def real_if_possible(x, *results):
    """Recent versions of NumPy always give complex results, unlike the older ones and cuelist."""
    is_real = not np.iscomplexobj(x) and not results[0].imag.any()
    return tuple(result.real for result in results) if is_real else results


def eig(x):
    return real_if_possible(x, *np.linalg.eig(x))


def eigvals(x):
    return real_if_possible(x, np.linalg.eigvals(x))[0]


def written(target, values):
    if target.shape != np.shape(values):
        raise ValueError
    target[...] = values
    return target


def blas(function, *ranks):
    """BLAS takes operands of just these ranks."""

    def reference(*arguments):
        if tuple(map(np.ndim, arguments)) != ranks:
            raise ValueError
        return function(*arguments)

    return reference


scalar = one_of(0, 1, -0.5, 3, floats(""))

CASES = [
    Case("matmul", shaped(".mk", "k"), shaped(".kn", "k"), **PRECISION),
    Case("matmul", floats("mk"), floats("kn"), out=floats("mn", forms=WRITABLE_FORMS)),
    Case("matmul_nt", floats(".mk", "k"), floats("nk"), reference=linear, **PRECISION),
    Case(
        "matmul_nt",
        floats("mk"),
        floats("nk"),
        out=floats("mn", forms=WRITABLE_FORMS),
        reference=linear,
    ),
    Case(
        "linear",
        floats("mk"),
        floats("nk"),
        bias=floats("n"),
        activation=one_of("relu", "silu"),
        out=floats("mn", forms=WRITABLE_FORMS),
        reference=linear,
        **PRECISION,
    ),
    Case("dot", shaped(".mk", "k", "", special=False), shaped(".kn", "k", "", special=False)),
    Case("outer", array(), array(of_rank(0, 0, 1, 2))),
    Case(
        "tensordot",
        shaped("mij", "ij"),
        shaped("ijn", "ij", "j"),
        axes=one_of(0, 1, 2, ((-1, -2), (1, 0)), (-2, 0)),
    ),
    Case("vecdot", array(), one_of(array(), partner()), axis=axis),
    Case(
        "cross",
        array(one_of((3,), (3, 3), (2, 3), (3, 4))),
        array(one_of((3,), (3, 3), (1, 3))),
        axis=one_of(0, -1, -1),
        refuses="vectors of 3; got [23] and [23]",
    ),
    Case(
        "trace",
        array(of_rank(1, 2, 3, 3), low=0, special=False),
        offset=offset,
        axis1=axis,
        axis2=axis,
        dtype=dtype,
    ),
    Case(
        "einsum",
        einsum_arguments,
        call=lambda xp, arguments: xp.einsum(*arguments),
        no_effect={"optimize": "It only suggests an order", **PRECISION["no_effect"]},
    ),
    Case("linalg.diagonal", matrices, offset=offset),
    Case("linalg.trace", array(of_rank(1, 2, 3), low=0, special=False), offset=offset, dtype=dtype),
    Case("linalg.solve", regular(".nn"), shaped("n", ".nk", special=False), **FACTORISES),
    *[
        Case(f"linalg.{name}", regular(".nn", ".nn", "mn"), **FACTORISES)
        for name in ("inv", "det", "slogdet")
    ],
    Case(
        "linalg.solve_triangular",
        regular(".nn"),
        shaped("n", ".nk", special=False),
        trans=one_of(0, 1, "T", "C"),
        lower=flag,
        unit_diagonal=flag,
        reference=solve_triangular,
        **FACTORISES,
    ),
    Case(
        "linalg.cho_solve",
        regular(".nn"),
        shaped("n", ".nk", special=False),
        lower=flag,
        call=cho_solve,
        **FACTORISES,
    ),
    Case("linalg.lu_factor", regular(".mn"), reference=lu_factor, **FACTORISES),
    Case(
        "linalg.lu_solve",
        regular(".nn"),
        floats("n", ".nk"),
        trans=one_of(0, 1, 2),
        call=lu_solve,
        **FACTORISES,
    ),
    Case("linalg.cholesky", regular(".nn"), upper=flag, **FACTORISES),
    Case(
        "linalg.eigh",
        regular(".nn"),
        UPLO=one_of("L", "U"),
        call=with_one_sign("eigh"),
        **FACTORISES,
    ),
    Case("linalg.eig", regular(".nn", ".nn", "mn"), reference=eig, **FACTORISES),
    Case("linalg.eigvals", shaped(".nn"), reference=eigvals, **FACTORISES),
    Case("linalg.eigvalsh", regular(".nn"), UPLO=one_of("L", "U"), **FACTORISES),
    Case(
        "linalg.qr",
        regular(".mn"),
        mode=one_of("reduced", "complete"),
        call=with_one_sign("qr", 0),
        **FACTORISES,
    ),
    Case(
        "linalg.svd",
        regular(".mn"),
        full_matrices=flag,
        compute_uv=flag,
        call=with_one_sign("svd", 0),
        **FACTORISES,
    ),
    Case("linalg.svdvals", matrices, **FACTORISES),
    Case("linalg.pinv", regular(".mn"), rcond=0.613, rtol=0.713, reference=pinv, **FACTORISES),
    Case(
        "linalg.lstsq",
        regular("mn"),
        shaped("m", "mk", special=False),
        rcond=one_of(0.613, -1, 2.0),
        **FACTORISES,
    ),
    Case(
        "linalg.matrix_rank",
        one_of(singular, array(of_rank(0, 1), special=False)),
        tol=1.13,
        rtol=0.613,
        reference=matrix_rank,
        **FACTORISES,
    ),
    Case(
        "linalg.cond",
        regular(".nn", ".nn", "mn"),
        p=one_of(None, "fro", 1, -1, 2, -2, 3, np.inf),
        **FACTORISES,
    ),
    Case("linalg.multi_dot", chain, no_effect={"out": "test_composed_functions.py covers it"}),
    Case("linalg.matrix_power", regular(".nn"), integer(-3, 4), **FACTORISES),
    Case(
        "linalg.norm",
        array(special=False),
        ord=one_of(None, "fro", "nuc", 0, 1, -1, 2, -2, 3, np.inf, -np.inf),
        axis=axes,
        keepdims=flag,
        accepts=f"{FACTORISES['accepts']}|{ANY_TRUTH}",
        ulps=FACTORISES["ulps"],
    ),
    Case(
        "linalg.vector_norm",
        array(),
        ord=one_of(0, 1, -1, 2, 2.5, np.inf, -np.inf),
        axis=axes,
        keepdims=flag,
    ),
    Case(
        "linalg.matrix_norm",
        matrices,
        ord=one_of("fro", "nuc", 1, -1, 2, -2, 3, np.inf, -np.inf),
        keepdims=flag,
        **FACTORISES,
    ),
    Case("blas.dot", floats("n"), floats("n"), reference=blas(np.dot, 1, 1)),
    Case(
        "blas.axpy",
        scalar,
        floats("n"),
        floats("n", forms=WRITABLE_FORMS),
        reference=blas(axpy, 0, 1, 1),
    ),
    Case(
        "blas.gemv",
        scalar,
        floats("mn"),
        floats("n"),
        scalar,
        floats("m", forms=WRITABLE_FORMS),
        reference=blas(update, 0, 2, 1, 0, 1),
    ),
    Case(
        "blas.gemm",
        scalar,
        floats("mk"),
        floats("kn"),
        scalar,
        floats("mn", forms=WRITABLE_FORMS),
        reference=blas(update, 0, 2, 2, 0, 2),
    ),
]

test_against_numpy = differential_test(CASES)
