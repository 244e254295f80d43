"""Element-wise functions of complex numbers: accuracy at any magnitude, and special values."""

from itertools import product

import numpy as np
import pytest

import cuelist as cl
from tests.support.checks import COMPLEXES

pytestmark = pytest.mark.emulated

# The functions of one group are computed together, so that they share a kernel.
GROUPS = [
    "sqrt exp log log2 log10 abs angle",
    "sin cos tan sinh cosh tanh",
    "asin acos atan asinh acosh atanh",
]
each_type = pytest.mark.parametrize("dtype", COMPLEXES, ids=str)


def all_pairs(parts, dtype):
    signed = np.array([*parts, *[-part for part in parts]], np.finfo(dtype).dtype)
    return np.array(list(product(signed, signed))).view(dtype).ravel()


def hard_values(dtype):
    """Numbers on and beside the branch cuts, near overflow and underflow, and not finite."""
    info = np.finfo(dtype)
    near_overflow = np.log(info.max) + 0.25
    small = [0.0, info.smallest_subnormal * 3, info.tiny, 1e-20, 1e-5, 0.3, 0.6, 0.8]
    near_one = [1 - info.eps, 1.0, 1 + info.eps, 1.5707964, 2.5, 12.0, 30.0]
    large = [near_overflow, 1e7, 1e20, info.max / 3, info.max, np.inf, np.nan]
    return all_pairs(small + near_one + large, dtype)


def precisely(function, *operands):
    with np.errstate(all="ignore"):
        return function(*[x.astype(np.clongdouble) for x in operands])


def assert_parts_close(name, z, got, exact, ulps=8):
    """Each part is accurate by itself, however much smaller it is than the other."""
    info = np.finfo(got.dtype)
    for ours, theirs in ((got.real, exact.real), (got.imag, exact.imag)):
        with np.errstate(all="ignore"):
            rounded = theirs.astype(ours.dtype)
            is_near = np.abs(ours - theirs) <= ulps * info.eps * np.abs(theirs) + info.tiny
        is_right = np.where(np.isfinite(rounded), is_near, ours == rounded)
        is_right |= np.isnan(ours) & np.isnan(rounded)
        # The standard leaves some signs open where a part of the operand is not finite.
        is_right |= ~np.isfinite(z) & (np.abs(ours) == np.abs(rounded)) & has_open_sign(z, exact)
        is_right &= (np.signbit(ours) == np.signbit(rounded)) | (rounded != 0) | ~np.isfinite(z)
        wrong = np.flatnonzero(~is_right)[:5]
        assert not len(wrong), f"{name}({z[wrong]}) is {got[wrong]}, not {exact[wrong]}"


def has_open_sign(z, exact):
    return np.isnan(z) | np.isnan(exact)


@each_type
@pytest.mark.parametrize("names", GROUPS)
def test_functions_are_accurate_in_each_part(engine, names, dtype):
    z = hard_values(dtype)
    # e^x overflows even in halves, though its product with a subnormal sine would not.
    z = z[~((np.abs(z.real) > 50) & (np.abs(z.imag) < 1e-35) & (z.imag != 0))]
    on_device = cl.asarray(z)
    results = {name: getattr(cl, name)(on_device) for name in names.split()}
    for name, result in results.items():
        assert_parts_close(name, z, result.numpy(), precisely(getattr(np, name), z))


@each_type
def test_expm1_and_log1p_keep_the_digits_of_small_numbers(engine, dtype):
    z = all_pairs([0.0, 1e-20, 1e-9], dtype)
    on_device, wide = cl.asarray(z), z.astype(np.clongdouble)
    grown, logged = cl.expm1(on_device), cl.log1p(on_device)
    for got, exact in ((grown, wide + wide**2 / 2), (logged, wide - wide**2 / 2)):
        assert np.all(np.abs(got.numpy() - exact) <= 4 * np.finfo(dtype).eps * np.abs(exact))
    edges = cl.asarray([np.inf, -np.inf, -1] * 12, dtype)
    grown, logged = cl.expm1(edges), cl.log1p(edges)
    assert grown.tolist()[:2] == [np.inf, -1] and logged.tolist()[::2][:2] == [np.inf, -np.inf]


@each_type
def test_quotients_and_signs_do_not_overflow_needlessly(engine, dtype):
    info = np.finfo(dtype)
    parts = [info.tiny, 1.5, info.max / 1.5]
    a, b = (x.ravel() for x in np.meshgrid(all_pairs(parts, dtype), all_pairs(parts, dtype)))
    x, y = cl.asarray(a), cl.asarray(b)
    results = x / y, cl.sign(x)
    for got, exact in zip(
        results, (precisely(np.divide, a, b), precisely(np.sign, a)), strict=True
    ):
        fits = np.abs(exact) < info.max / 2
        error = np.abs(got.numpy()[fits] - exact[fits])
        assert np.all(error <= 4 * info.eps * np.abs(exact[fits]) + info.tiny)


def test_arithmetic_and_order_have_the_special_values_of_numpy(engine):
    values = all_pairs([0.0, 2.0, np.inf, np.nan], cl.complex64)
    a, b = (x.ravel() for x in np.meshgrid(values, values))
    x, y = cl.asarray(a), cl.asarray(b)
    names = "multiply divide less less_equal greater equal not_equal maximum minimum fmax fmin"
    results = {name: getattr(cl, name)(x, y) for name in names.split()}
    for name, result in results.items():
        with np.errstate(all="ignore"):
            got, expected = result.numpy(), getattr(np, name)(a, b)
        np.testing.assert_array_equal(got.real, expected.real, name)
        np.testing.assert_array_equal(got.imag, expected.imag, name)


def test_whole_powers_are_exact_and_others_are_close(engine):
    bases = cl.asarray([1j, 1 + 1j, 2j, 0, 0, 0, -8, 2 + 1j])
    powers = (bases ** cl.asarray([2, 6, -2, 0, 2.5, -1, 1 / 3, 1 - 1j])).numpy()
    assert powers[:5].tolist() == [-1, -8j, -0.25, 1, 0] and np.isnan(powers[5])
    np.testing.assert_allclose(powers[6:], [1 + 3**0.5 * 1j, (2 + 1j) ** (1 - 1j)], 1e-6)
