"""What the small operands of the differential table cannot show of the numerical functions."""

import re
import warnings

import numpy as np
import pytest

import cuelist as cl
from cuelist._functions import convolution
from cuelist._functions.quantiles import METHODS
from cuelist.ops.reduce.correlation import correlate
from tests.support.checks import assert_close, assert_same, raises, whole_numbers
from tests.support.offline import H100, TARGETS, assert_fits, launches_for, launches_on, sources_for

MODES = ("full", "same", "valid")


@pytest.fixture
def rng():
    return np.random.default_rng(28)


@pytest.mark.emulated
@pytest.mark.parametrize("dtype", [cl.float32, cl.float64, cl.int32, cl.uint64])
def test_sliding_sums_cross_tiles_and_chunks_of_taps(engine, rng, dtype):
    signal = whole_numbers(rng, 4200, dtype)
    for count, mode in ((1, "valid"), (22, "same"), (279, "full")):
        taps = whole_numbers(rng, count, dtype)
        x, v = cl.asarray(signal)[::2], cl.asarray(taps)
        assert_same(cl.convolve(x, v, mode), np.convolve(signal[::2], taps, mode))
        assert_same(cl.correlate(v, x, mode), np.correlate(taps, signal[::2], mode))


@pytest.mark.emulated
def test_a_tap_that_is_not_finite_spares_the_ends_that_it_does_not_reach(engine):
    signal = np.arange(1, 9, dtype=np.float32)
    for taps in np.array([[np.inf, 1, 2], [1, 2, np.nan], [-np.inf, 1, np.inf]], np.float32):
        assert_same(cl.convolve(signal, taps), np.convolve(signal, taps))


@pytest.mark.emulated
def test_a_few_sums_of_many_taps(engine, rng):
    signal, taps = whole_numbers(rng, 703), whole_numbers(rng, 700)
    assert_same(cl.convolve(signal, taps, "valid"), np.convolve(signal, taps, "valid"))
    assert_same(cl.correlate(taps, signal), np.correlate(taps, signal))


@pytest.mark.emulated
@pytest.mark.parametrize("mode", MODES)
def test_the_matrix_product_keeps_nan_and_inf_in_their_windows(engine, rng, monkeypatch, mode):
    monkeypatch.setattr(convolution, "MANY_TAPS", 1)
    monkeypatch.setattr(convolution, "LEAST_PRODUCT_WORK", 1)
    monkeypatch.setattr(convolution, "MOST_BAND_COLUMNS", 128)
    signal, taps = whole_numbers(rng, 4300), whole_numbers(rng, 40)
    signal[[300, 700]] = np.nan, np.inf  # the later tiles are finite, and so are only copied
    assert_same(cl.convolve(signal, taps, mode), np.convolve(signal, taps, mode))


@pytest.mark.parametrize(("dtype", "bound"), [(cl.float32, 2e-6), (cl.float64, 1e-14)])
def test_a_long_convolution_is_accurate_in_its_tails_too(engine, rng, dtype, bound):
    signal = (rng.random(300_000) * np.geomspace(1, 1e-20, 300_000)).astype(dtype)
    taps = rng.random(4095).astype(dtype)
    got = cl.convolve(signal, taps, "valid").numpy()
    windows = np.lib.stride_tricks.sliding_window_view(signal, len(taps))[::997]
    expected = (windows.astype(np.longdouble) * taps[::-1]).sum(1)
    assert np.abs(got[::997] / expected - 1).max() <= bound


@pytest.mark.parametrize("target", TARGETS)
def test_many_taps_take_a_matrix_product_on_a_gpu(target):
    with cl.Engine("cpu") as engine:
        signal, few, many = cl.empty(10**7), cl.empty(255), cl.empty(1023)
        engine._runtime.device.target = target
        direct = launches_on(engine, target, lambda: cl.convolve(signal, few))
        banded = launches_on(engine, target, lambda: cl.convolve(signal, many))
    assert [launch.name for launch in direct] == ["signal_correlate"]
    assert any(launch.name.startswith("gemm") for launch in banded)
    for launch in (*direct, *banded):
        assert_fits(launch.work, target)


def test_convolution_of_narrow_types_wraps_or_saturates_as_in_numpy(engine):
    for values in (np.array([100, -100, 7], np.int8), np.arange(600) < 256):
        assert_same(cl.convolve(values, values), np.convolve(values, values))


@pytest.mark.emulated
@pytest.mark.parametrize(("dtype", "bound"), [(cl.float32, 1e-7), (cl.float64, 1e-15)])
def test_interp_in_even_and_uneven_tables(engine, rng, dtype, bound):
    for places in (np.linspace(0, 1, 300), np.sort(rng.random(300)).round(2)):
        knots, values = places.astype(dtype), rng.normal(size=300).astype(dtype)
        points = np.concatenate([rng.uniform(-0.1, 1.1, 400).astype(dtype), knots])
        expected = np.interp(points, knots, values, 5, -5)
        assert_close(cl.interp(points, knots, values, 5, -5), expected, bound)


@pytest.mark.emulated
def test_interp_with_values_that_are_not_finite(engine):
    points = np.array([np.nan, -np.inf, -1, 0, 0.5, 1, 1.5, 2, 2.5, 3, np.inf])
    for knots, values in [
        ([0, 1, 2, 3], [1, np.inf, np.inf, np.nan]),
        ([-np.inf, 1, 2, np.inf], [1, 2, 3, 4]),
        ([1], [7]),
    ]:
        table = np.array(knots, float), np.array(values, float)
        assert_same(cl.interp(points, *table), np.interp(points, *table))


def test_interp_keeps_large_integer_coordinates_apart(engine):
    times = cl.asarray([1_700_000_000, 1_700_000_004])
    assert cl.interp(times[:1] + 1, times, [0.0, 1.0]).tolist() == [0.25]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_of_percentiles(rng, method):
    values, q = rng.normal(size=(4, 8)), np.arange(0, 101, 6.25)
    values[1, :3], values[2, 1:] = np.nan, np.nan
    with cl.Engine("cpu"):
        got = cl.nanpercentile(values, q, 1, method=method)
        assert_close(got, np.nanpercentile(values, q, 1, method=method), 1e-14)
        for one in q.tolist():
            got = cl.percentile(values[0], one, method=method)
            assert_close(got, np.percentile(values[0], one, method=method), 1e-14)


def test_polyfit_of_many_points_is_accurate_and_can_be_captured(engine, rng):
    years = np.linspace(1900, 2020, 20_001)
    values = np.sin(years / 30) + rng.normal(0, 0.01, years.shape)
    x, y, fit = cl.asarray(years), cl.asarray(values), cl.zeros(4, cl.float64)

    def refit():
        fit[...] = cl.polyfit(x, y, 3)

    engine.wait(engine.submit(engine.capture(refit)))
    np.testing.assert_allclose(fit.numpy(), np.polyfit(years, values, 3), rtol=1e-9)


def test_polyfit_does_not_hide_bad_points(engine):
    assert np.isnan(cl.polyfit([0, 1, 2], [1, np.nan, 3], 1).numpy()).all()
    with raises(cl.LinAlgError, "NaN"):
        cl.polyfit([0, 1, np.nan], [1, 2, 3], 1)
    with pytest.warns(np.exceptions.RankWarning, match="do not determine"):
        cl.polyfit([1, 1, 1], [1, 2, 3], 1)


@pytest.mark.parametrize(
    "name",
    [
        "nansum",
        "nanprod",
        "nanmean",
        "nanvar",
        "nanstd",
        "nanmax",
        "nanmin",
        "nanargmax",
        "nanargmin",
        "nancumsum",
        "nancumprod",
        "nanmedian",
        "nanquantile",
        "nanpercentile",
        "percentile",
        "ptp",
    ],
)
def test_out_is_written_and_returned(name):
    values = np.array([[1, 4, 2], [3, 0, 9]], np.float32)
    q = [0.5] * name.endswith("ile")
    expected = getattr(np, name)(values, *q, axis=1)
    with cl.Engine("cpu"):
        out = cl.zeros(expected.shape, expected.dtype)
        assert getattr(cl, name)(values, *q, axis=1, out=out) is out
        assert_close(out, expected, 1e-6)
        with raises(cl.ShapeError, "out has the shape"):
            getattr(cl, name)(values, *q, axis=1, out=cl.zeros(7))


def test_nan_reductions_store_no_mask():
    for function in (cl.nansum, cl.nanmean, cl.nanmax, cl.nanvar):
        launches = launches_for(H100, function, ((10**7,), cl.float32))
        written = [region.layout.size for launch in launches for region in launch.writes]
        assert 0 < max(written) < 10**5


@pytest.mark.emulated(quick=True)
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "argmax", "argmin"])
def test_nan_reductions_in_one_step(engine, rng, name):
    ours, theirs = getattr(cl, f"nan{name}"), getattr(np, f"nan{name}")
    values = whole_numbers(rng, (6, 1500), cl.float64 if "min" in name else cl.float32)
    values[rng.random(values.shape) < 0.3] = np.nan
    values[1:3], values[0] = np.nan, 3
    values[1, 700] = np.inf if "min" in name else -np.inf  # an argmax takes it to tie with NaN
    values[2, 1499] = 1 if name.startswith("arg") else np.nan
    x = cl.asarray(values)
    for axis in None, 0, 1:
        got = ours(x, axis)
        assert engine._runtime.pending.steps[0].name == f"nan{name}"
        with warnings.catch_warnings(action="ignore"):  # of the row with no values
            assert_same(got, np.asarray(theirs(values, axis)))


@pytest.mark.emulated(quick=True)
def test_an_argmax_of_only_nan_fails_just_its_own_result(engine):
    x = cl.asarray(np.array([[np.nan, 2, 5], [np.nan] * 3], np.float32))
    bad, later = cl.nanargmax(x, 1), cl.nanargmax(x[:1], 1)
    with raises(cl.ArgumentError, "all NaN"):
        engine.wait(engine.submit())
    with raises(cl.ArgumentError, "all NaN"):
        (bad + 1).numpy()
    if not engine._runtime.tiers.always_plans_fully:  # then all checks of a batch fail together
        assert later.tolist() == [2]


def test_faults_in_data_on_the_device_are_raised_at_the_read(engine):
    values = cl.asarray([[np.nan, np.nan], [1, 2]])
    with raises(cl.ArgumentError, "all NaN"):
        cl.nanargmax(values, 1).numpy()
    with pytest.raises(ZeroDivisionError, match="add up to zero"):
        cl.average(values[1], weights=[1, -1]).numpy()
    with raises(cl.ArgumentError, "from 0 to 100"):
        cl.percentile(values[1], values[1] * 60).numpy()
    with raises(cl.ArgumentError, "not negative"):
        cl.percentile(values[1], 50, method="inverted_cdf", weights=[2, -1]).numpy()
    with raises(cl.ArgumentError, "all rise or all fall"):
        cl.digitize(values[1], cl.asarray([1, 3, 2])).numpy()


@pytest.mark.parametrize("target", [TARGETS[0], H100], ids=lambda target: target.architecture)
def test_the_kernels_compile_without_spills(target):
    compiler = pytest.importorskip("cuelist.engine.devices.cuda.compiler", reason="needs NVRTC")

    def program(x, wide, whole):
        drafted = cl.Matrix(correlate(x._view, x._view, 0, len(x), x._view))
        return drafted, [(cl.convolve(m, m), cl.interp(m, m, m)) for m in (x, wide, whole)]

    operands = [((9,), dtype) for dtype in (cl.float32, cl.float64, cl.int64)]
    for source in set(sources_for(target, program, *operands)):
        if source.name in ("signal_correlate", "sort_interpolate"):
            result = compiler.compile_source(source, target.architecture, ["--ptxas-options=-v"])
            assert "warning" not in result.log and "ld.global.nc" not in result.ptx
            assert not re.search(r"[1-9]\d* bytes spill", result.log)
