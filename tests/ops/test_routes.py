"""Each route, forced, against the ways in which products go wrong."""

from functools import partial
from itertools import product

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from tests.support.checks import assert_close, assert_same, whole_numbers
from tests.support.routes import PLAIN, Route, case, each, emulated, exact

F64, F32, F16, BF16 = cl.float64, cl.float32, cl.float16, cl.bfloat16
FAMILIES = [
    Route("numpy", device="cpu"),
    Route("fma"),
    Route("short-k"),
    Route("tiny", tile=(16, 16, 32)),
    Route("gemv", tile=(4, 64, 256)),
    Route("mma-x6 tiles [^,]* by"),
    Route("mma-x6.*in registers"),
    Route("mma-x3 tiles [^,]* by", precision="fast"),
    Route("mma-f64", F64),
    Route("wgmma-x6"),
    Route("wgmma-scaled-x3", tile=(64, 64, 136)),
    Route("wgmma-x3", precision="fast"),
    Route("wgmma-bf16", precision="bf16"),
    Route("wgmma-bf16", BF16),
]
VARIANTS = [
    Route("fma tiles 128x64.*swapped", tile=(64, 128, 16)),
    Route("short-k tiles 8x32", tile=(8, 32, 20)),
    Route("short-k tiles 128x128", tile=(128, 128, 36)),
    Route("fma tiles 32x32", F64, tile=(32, 32, 8)),
    Route("fma tiles 64x64.*split-K", F16, tile=(64, 64, 320)),
    Route("gemv.*swapped", BF16, tile=(64, 2, 512)),
    Route("gemv.*split-K", F64, tile=(2, 8, 1024)),
    Route("mma-x3 tiles 128x64 by 64", precision="fast", tile=(128, 64, 32)),
    Route("mma-x3 tiles 128x64 by 128", precision="fast", tile=(128, 64, 192)),
    Route("mma-x6 tiles 64x64 .*split-K.*swapped", tile=(64, 64, 320)),
    Route("mma-x6 tiles 64x64x16" + PLAIN, tile=(64, 64, 36)),
    Route("mma-x3 tiles 32x64x96.*swapped", precision="fast", tile=(64, 64, 192)),
    Route("mma-f16 tiles 128x128", F16, tile=(128, 128, 32)),
    Route("mma-bf16 tiles 64x64 ", precision="bf16"),
    Route("mma-f64 tiles 128x128", F64, tile=(128, 128, 16)),
    Route("wgmma-x6 tiles 128x128x32" + PLAIN, tile=(128, 128, 192)),
    Route("wgmma-x6 tiles 128x64x32(?!, A)", tile=(128, 64, 192)),
    Route("wgmma-x6 tiles 64x64x64.*split-K.*swapped", tile=(64, 64, 320)),
    Route("wgmma-scaled-x3 tiles 128x96x64.*swapped", tile=(96, 128, 192)),
    Route("wgmma-scaled-x3 tiles 128x64x64(?!, A).*split-K", tile=(128, 64, 320)),
    Route("wgmma-x6 tiles 128x96x32, A and B" + PLAIN, tile=(128, 96, 192)),
    Route("wgmma-x6 tiles 64x32x64, A and B.*swapped", tile=(32, 64, 448)),
    Route("wgmma-x6 tiles 64x32x64, A and B.*K across 2", tile=(64, 64, 200)),
    Route("wgmma-scaled-x3 tiles 128x64x64.*K across 2", tile=(128, 64, 200)),
    Route("wgmma-x3 tiles 128x64x64, A and B" + PLAIN, precision="fast", tile=(128, 64, 256)),
    Route("wgmma-bf16 tiles 128x128x64, K across 8", BF16, tile=(128, 128, 968)),
    Route("wgmma-x3 tiles 128x96x64" + PLAIN, precision="fast", tile=(128, 96, 256)),
    Route("wgmma-x3 tiles 64x128x64.*swapped", precision="fast", tile=(128, 64, 320)),
    Route("wgmma-f16 tiles 128x256x64" + PLAIN, F16, tile=(128, 256, 320)),
    Route("wgmma-bf16 tiles 64x64x64.*swapped", BF16, tile=(64, 64, 192)),
]
# These exist only for some sizes or layouts.
SPECIAL = [
    (Route("wgmma-x3 .*A split.*clusters", precision="fast"), (1400, 1032, 200)),
    (Route("wgmma-x6 tiles 128x128x32, clusters"), (1400, 1032, 200)),
    (Route("wgmma-bf16 tiles 128x256x64, clusters", BF16), (2184, 2056, 328)),
    (Route("wgmma-scaled-x3 .*A split.*clusters"), (1400, 1032, 200)),
    (Route("wgmma-scaled-x3 tiles 128x128x64, A split.*bulk.*swapped"), (2184, 1032, 1096)),
    (Route("wgmma-scaled-x3 tiles 128x128x64, A split"), (2184, 1032, 333)),
    (Route("wgmma-x6 .*A split"), (200, 136, 1000)),
    (Route("wgmma-x3 tiles 128x64x64, A split", precision="fast"), (2184, 1032, 328)),
    (Route("wgmma-x3 tiles 128x128x64.*bulk stores by 2", precision="fast"), (2184, 1032, 72)),
    (Route("wgmma-f16 tiles 128x192x64.*bulk stores by 3", F16), (2184, 2056, 72)),
    (Route("wgmma-bf16 tiles 128x256x64, bulk stores by 2", BF16), (4360, 2056, 64)),
    (Route("wgmma-x6 tiles 128x128x32, A split"), (2184, 1032, 333)),
    (Route("wgmma-x6 tiles 128x128x32, A and B.*bulk"), (2184, 1032, 520)),
    (Route("wgmma-x6 tiles 128x64x32, A and B"), (2183, 1031, 35)),
    (Route("wgmma-x3 tiles 64x64x64, A and B", precision="fast"), (1400, 1032, 328)),
    (Route("wgmma-x6 tiles 128x128x32, A split.*K across 2"), (1000, 1000, 520)),
    (Route("wgmma-x3 tiles 64x64x64, A split", precision="fast"), (2184, 1032, 333)),
    (Route("wgmma-bf16 tiles 64x64x64", BF16), (1400, 1032, 1000)),
    (Route("wgmma-x6 tiles 128x128x32, A split.*bulk.*swapped"), (2184, 1032, 520)),
    (Route("wgmma-x3 tiles 128x128x64.*by 2, swapped", precision="fast"), (2184, 1036, 1096)),
    (Route("wgmma-x6 tiles 64x128x32, A split"), (2184, 1032, 520)),
    (Route("wgmma-x6 tiles 128x96x32(?!, A)"), (2184, 1032, 520)),
    (Route("wgmma-bf16 tiles 128x256x64, A split", precision="bf16"), (2184, 2056, 1096)),
]


def inside_nan(values, offset, pitch, mn_major=False):
    """`values` on the device as a view into a NaN-filled parent, and that parent."""
    stored = values.mT if mn_major else values
    *batch, rows, columns = stored.shape
    window = (..., slice(1, rows + 1), slice(offset, offset + columns))
    host = np.full((*batch, rows + 2, pitch(columns + offset)), np.nan, values.dtype)
    host[window] = stored
    parent = cl.asarray(host)
    return parent[window].mT if mn_major else parent[window], parent


def odd(width):
    return width + 1 + width % 2


def aligned(width):
    return width // 8 * 8 + 8


def check_in_parents(forced, rng, dtype, sizes, offsets, pitch, turns=(False, False), batch=()):
    m, n, k = sizes
    a, b = (whole_numbers(rng, (*batch, rows, k), dtype) for rows in (m, n))
    (left, _), (right, _) = map(inside_nan, (a, b), offsets, (pitch, pitch), turns)
    out, parent = inside_nan(np.full((*batch, m, n), np.nan, dtype), offsets[2], pitch)
    forced(lambda: cl.matmul(left, right.mT, out=out))
    expected = inside_nan(exact(a, b).astype(dtype), offsets[2], pitch)[1]
    assert_same(parent, expected.numpy())


@each(FAMILIES + VARIANTS)
def test_misaligned_operands_around_the_tile_leave_the_border_alone(forced, route, rng):
    for offsets, change in (((1, 2, 3), -1), ((4, 5, 6), 0), ((7, 1, 5), 1)):
        sizes = [size + change for size in route.tile]
        check_in_parents(forced, rng, route.dtype, sizes, offsets, odd)


@each(FAMILIES + VARIANTS + emulated(FAMILIES), emulate=False)
def test_batches_in_all_four_layouts(forced, route, rng):
    sizes = [size + 8 * (size > 8) for size in route.tile]
    for turns in product((False, True), repeat=2):
        check_in_parents(forced, rng, route.dtype, sizes, (8, 0, 8), aligned, turns, batch=(2,))


@pytest.mark.parametrize(
    ("route", "sizes"),
    [
        case(route._replace(device="emulator"), sizes)
        for route, sizes in [
            (Route("wgmma-bf16 tiles 128x128x64, clusters", BF16), (1032, 1032, 16)),
            (Route("wgmma-f16 tiles 128x256x64, bulk stores by 2", F16), (392, 520, 136)),
            (Route("wgmma-x6 tiles 128x64x32, A split.*bulk.*swapped"), (200, 264, 520)),
            (Route("wgmma-x3 tiles 64x64x64, A split", precision="fast"), (264, 136, 333)),
            (Route("wgmma-x6 tiles 64x64x32, A and B"), (200, 136, 200)),
        ]
    ],
)
def test_tensor_maps_and_many_tiles_to_a_block_in_the_emulator(forced, route, sizes, rng):
    device = cl.current_engine()._runtime.device
    device.target = evolve(device.target, sm_count=2)
    check_in_parents(forced, rng, route.dtype, sizes, (0, 8, 0), aligned)


DIRECT = [
    Route("mma-x6 .*split in registers.*split-K"),
    Route("mma-x3 .*split in registers", precision="fast"),
]


@each(DIRECT)
@pytest.mark.parametrize(("sizes", "pitch"), [((64, 40, 4104), aligned), ((19, 67, 4099), odd)])
@pytest.mark.parametrize("turns", [(True, True), (False, True)])
def test_a_long_k_that_is_split_in_registers(forced, route, rng, sizes, pitch, turns):
    check_in_parents(forced, rng, F32, sizes, (8, 0, 8), pitch, turns)


@each(DIRECT, emulate=False)
def test_a_gram_matrix_keeps_its_bound_and_its_infinities(forced, route, rng):
    tall = rng.standard_normal((50_000, 48), np.float32)
    tall[7, 3] = np.inf
    x = cl.asarray(tall)
    found, expected = forced(lambda: x.T @ x).numpy(), exact(tall.T, tall.T)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    assert np.linalg.norm(found[finite] - expected[finite]) <= route.bound * np.linalg.norm(
        expected[finite]
    )


@pytest.mark.parametrize(("route", "sizes"), [case(*special) for special in SPECIAL])
def test_many_tiles_to_a_block_give_exact_results_every_time(forced, route, sizes, rng):
    for turns in ((False, False), (True, True)):
        check_in_parents(forced, rng, route.dtype, sizes, (0, 8, 0), aligned, turns)
    m, n, k = sizes
    in_pieces = route.dtype == F32 and route.precision != "bf16"  # 999 takes two of them
    largest = (999, 9) if in_pieces else (15, 15)
    if "swapped" in route.pattern:
        largest = largest[::-1]
    a, b = map(partial(whole_numbers, rng), ((m, k), (n, k)), [route.dtype] * 2, largest)
    left, right = cl.asarray(a), cl.asarray(b)
    expected, wrong = cl.asarray(exact(a, b).astype(route.dtype)), cl.zeros((), cl.int64)

    def count_wrong():
        result = cl.matmul_nt(left, right)
        for rows in np.s_[:8, 8:]:  # in parts, or the comparison would become an epilogue
            wrong[...] += cl.sum(result[rows] != expected[rows])

    forced(count_wrong, repeat=50)
    assert wrong.item() == 0


@each(
    [
        Route("wgmma-bf16 tiles 64x64x64" + PLAIN, BF16),
        Route("wgmma-f16 tiles 64x32x64.*swapped", F16),
        Route("wgmma-bf16 tiles 128x64x64, bulk", BF16),
    ],
    emulate=False,
)
def test_what_a_short_operand_leaves_in_its_stage_reaches_no_result(forced, route, rng):
    nan = cl.full((4096, 1024), np.nan, route.dtype)
    for m, turns in product((1, 3, 8, 33), ((False, False), (False, True))):
        forced(lambda: cl.matmul_nt(nan, nan[:256]))  # fills every SM's stages
        check_in_parents(forced, rng, route.dtype, (m, 200, 1096), (0, 8, 8), aligned, turns, (2,))


@each(DIRECT)
def test_a_long_k_between_mn_major_operands_needs_no_packing(forced, route, rng):
    for sizes, offsets, pitch in (
        ((64, 64, 2500), (0, 8, 0), aligned),
        ((20, 100, 2049), (4, 0, 8), aligned),
        ((33, 9, 2111), (1, 2, 3), odd),
    ):
        check_in_parents(forced, rng, F32, sizes, offsets, pitch, (True, True), batch=(2,))


@each(DIRECT)
def test_a_gram_matrix_keeps_the_promises_of_float32(forced, route, rng):
    values = rng.random((6000 if route.device == "emulator" else 2**20, 40), np.float32)
    x = cl.asarray(values)
    assert_close(forced(lambda: x.T @ x), exact(values.T, values.T), route.bound)
    x[5, 3], x[7, 38] = values[5, 3], values[7, 38] = np.inf, np.nan
    got, expected = forced(lambda: x.T @ x).numpy(), exact(values.T, values.T)
    np.testing.assert_array_equal(
        np.where(np.isfinite(got), 0, got), np.where(np.isfinite(expected), 0, expected)
    )


@each([Route("mma-f64", F64), Route("fma")])
def test_an_axis_of_size_one_may_have_a_misaligned_stride(forced, route, rng):
    for m, n, k in ((301, 301, 1), (1, 64, 1001)):
        a, b = (whole_numbers(rng, shape, route.dtype) for shape in ((m, k), (k, n)))
        assert_same(forced(partial(cl.matmul, cl.asarray(a), cl.asarray(b))), a @ b)


@each([Route("gemv.*across", dtype) for dtype in (F32, BF16)])
def test_few_rows_by_a_matrix_that_is_not_transposed(forced, route, rng):
    for sizes in ((1, 776, 300), (3, 64, 1001)):
        check_in_parents(forced, rng, route.dtype, sizes, (0, 8, 1), aligned, (False, True))


# With these, the epilogue runs in a kernel of its own.
WITH_SPLIT_K = [route for route in VARIANTS if "split-K" in route.pattern]


@each(FAMILIES + VARIANTS + emulated(FAMILIES + WITH_SPLIT_K), emulate=False)
def test_epilogues_and_horizontal_fusion(forced, route, rng):
    m, n, k = route.tile
    shapes = ((m, k), (n, k), (n,), (m, n))
    hosts = [[whole_numbers(rng, shape, route.dtype, 1) for shape in shapes] for _ in range(3)]
    layers = [[cl.asarray(host) for host in layer] for layer in hosts]
    results = forced(
        lambda: [cl.linear(x, w, b, activation="relu") * 2 + r for x, w, b, r in layers]
    )
    for result, (x, w, b, r) in zip(results, hosts, strict=True):
        assert_same(result, (np.maximum(exact(x, w) + b, 0) * 2 + r).astype(route.dtype))


@each(
    [
        Route(f"wgmma-{tiles}.*bulk stores by {boxes}{order}")
        for tiles, boxes in (("scaled-x3 tiles 128x128x64, A split", 2), ("x6 tiles 128x96", 3))
        for order in (PLAIN, ", swapped")
    ]
)
def test_float32_does_light_fused_work_on_its_way_to_a_bulk_store(forced, rng):
    m, n, k = 140, 132, 136
    x, w, b, r = (whole_numbers(rng, shape, F32, 3) for shape in ((m, k), (n, k), (n,), (m, n)))
    x[137, 5], w[:, 5] = np.inf, 1
    inputs = [cl.asarray(host) for host in (x, w, b, r)]
    result = forced(lambda: cl.linear(*inputs[:3], activation="relu") + inputs[3])
    assert_same(result, (np.maximum(exact(x, w) + b, 0) + r).astype(F32))


def fewest_columns(route, usual):
    """The scaled route has no tiles for 32 columns or fewer."""
    return 40 if "scaled" in route.pattern else usual


WITH_LONG_K = [route for route in FAMILIES if route.pattern != "short-k"]
WITH_LONG_K_AND_MANY_ROWS = [route for route in WITH_LONG_K if route.pattern != "gemv"]


@each([Route("short-k")])
def test_the_longest_short_k_keeps_the_precision_bound(forced, route):
    for draw in (cl.randn, cl.rand):
        a, b = draw((24, 256)), draw((16, 256))
        result = forced(partial(cl.matmul_nt, a, b))
        assert_close(result, exact(a.numpy(), b.numpy()), route.bound)


@each(WITH_LONG_K, emulate=False)
@pytest.mark.parametrize("k", [130, 2**12, 2**16, 2**20])
def test_the_precision_bound_holds_on_signed_and_positive_data(forced, route, k):
    m, n = 8 if route.pattern == "gemv" else 24, fewest_columns(route, 16)
    for draw in (cl.randn, cl.rand):
        a, b = draw((m, k), route.dtype), draw((n, k), route.dtype)
        result = forced(lambda a=a, b=b: cl.matmul_nt(a, b))
        assert_close(result, exact(a.numpy(), b.numpy()), route.bound)


FLOAT32 = [route for route in FAMILIES if route.dtype == F32]


@each([route for route in FLOAT32 if route.precision == "fp32"])
def test_a_product_with_the_identity_is_exact(forced, route, rng):
    signs, powers = (
        rng.choice([-1, 1], (route.tile[0], 136)),
        rng.uniform(-45, 38, (route.tile[0], 136)),
    )
    values = (signs * 10.0**powers).astype(F32)
    a, identity = cl.asarray(values), cl.eye(136)
    assert_same(forced(lambda: a @ identity), values)


@each(FLOAT32 + [route for route in VARIANTS if route.dtype == F32])
def test_inf_and_nan_come_out_where_float32_puts_them(forced, route, rng):
    m, n, k = route.tile
    a, b = (rng.uniform(-0.9, 0.9, (rows, k)).astype(F32) for rows in (m, n))
    largest = np.finfo(F32).max
    a[0, 3], a[1, k - 1], a[2, 5], b[n - 1, 7] = np.inf, np.nan, largest, -np.inf
    b[1, 3] = 0
    left, right = cl.asarray(a), cl.asarray(b)
    got = forced(lambda: cl.matmul_nt(left, right)).numpy()
    with np.errstate(all="ignore"):
        expected = (a[:, None].astype(np.float64) * b).sum(-1)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(got[~is_finite], expected[~is_finite])
    for rows in (slice(2, 3), slice(3, None)):
        error = np.abs(got[rows, :-1] - expected[rows, :-1]).max()
        assert error <= route.bound * np.abs(expected[rows, :-1]).max()


@each(FLOAT32)
def test_a_nan_settles_only_its_own_row_or_column(forced, route, rng):
    m, n, k = route.tile
    a, b = (rng.uniform(0.1, 1, (rows, k)).astype(F32) for rows in (m, n))
    for x in (a, b):
        x[np.arange(len(x)), rng.integers(k, size=len(x))] = np.resize([np.nan, np.inf, 1], len(x))
    left, right = cl.asarray(a), cl.asarray(b)
    got, expected = forced(lambda: cl.matmul_nt(left, right)).numpy(), exact(a, b)
    np.testing.assert_allclose(got, expected, rtol=route.bound)


@each(FLOAT32 + [route for route in VARIANTS if route.dtype == F32])
def test_tiny_and_huge_operands_lose_nothing(forced, route, rng):
    """The last two pairs give sums that are finite, but overflow while they are magnified."""
    m, n, k = route.tile
    scales = [(1e-37, 1e30), (1e30, 1e-39), (1e-36, 1), (1e15, 1e15), (1e36, 1e-3)]
    for pair in scales if route in FLOAT32 else scales[:1]:
        left, right = (
            cl.asarray(rng.normal(size=(rows, k)) * scale, F32)
            for rows, scale in zip((m, n), pair, strict=True)
        )
        got = forced(lambda left=left, right=right: cl.matmul_nt(left, right)).numpy()
        expected = exact(left.numpy(), right.numpy())
        if route.precision != "bf16" or 1e-39 not in pair:  # that rounds its inputs
            assert np.abs(got - expected).max() <= route.bound * np.abs(expected).max()


WITH_SHORT_K = [route for route in FAMILIES if "scaled" not in route.pattern]


@each(WITH_SHORT_K, emulate=False)
def test_a_batch_of_70_000(forced, route, rng):
    m = 3 if route.pattern == "gemv" else 9
    a, b = (whole_numbers(rng, (70_000, rows, 8), route.dtype) for rows in (m, 9))
    left, right = cl.asarray(a), cl.asarray(b)
    assert_same(forced(lambda: left @ right.mT), exact(a, b).astype(route.dtype))


@each(WITH_SHORT_K, emulate=False)
def test_more_rows_than_65_535_tiles(forced, route, rng):
    n = 2 if route.pattern == "gemv" else 9
    period, b = (whole_numbers(rng, (rows, 8), route.dtype) for rows in (131, n))
    a = cl.broadcast_to(cl.asarray(period), (65_600, 131, 8)).reshape(-1, 8)
    right, expected = cl.asarray(b), cl.asarray(exact(period, b).astype(route.dtype))
    result = forced(lambda: cl.matmul_nt(a, right))
    assert cl.all(result.reshape(65_600, 131, n) == expected)


@each(FAMILIES)
def test_beta_zero_ignores_nan_on_a_ragged_shape(forced, route, rng):
    m, n, k = (size - 1 for size in route.tile)
    a, b = whole_numbers(rng, (m, k), route.dtype), whole_numbers(rng, (n, k), route.dtype)
    left, right, c = cl.asarray(a), cl.asarray(b), cl.full((m, n), np.nan, route.dtype)
    forced(lambda: cl.blas.gemm(2, left, right.T, 0, c))
    assert_same(c, (2 * exact(a, b)).astype(route.dtype))


@each(WITH_LONG_K_AND_MANY_ROWS, emulate=False)
@pytest.mark.slow
def test_a_very_long_k_gives_the_same_bits_at_every_replay(forced, route):
    a, b = (cl.randn((rows, 10**6), route.dtype) for rows in (32, fewest_columns(route, 32)))
    first, changed = forced(lambda: cl.matmul_nt(a, b)), cl.zeros((), cl.int64)
    replays = 3 if route.pattern == "numpy" else 1000
    forced(lambda: changed.__iadd__(cl.sum(cl.matmul_nt(a, b) != first)), replays)
    assert changed.item() == 0


@pytest.mark.gpu
@pytest.mark.parametrize("dependent_launch", [True, False])
@pytest.mark.parametrize("shape", [(1, 512), (48, 48), (512, 512)])
def test_a_long_chain_is_exact_with_dependent_launch_on_and_off(dependent_launch, shape, rng):
    """Each product permutes the columns, so a read that comes too early shows in the end."""
    order, start = rng.permutation(shape[1]), whole_numbers(rng, shape)
    with cl.Engine("cuda") as engine:
        device = engine._runtime.device
        device.target = evolve(device.target, allows_dependent_launch=dependent_launch)
        x, shuffle = cl.asarray(start), cl.asarray(np.eye(shape[1], dtype=F32)[order])

        def chain():
            y = x
            for _ in range(100):
                y = cl.matmul_nt(y, shuffle) + 1
            x[...] = y

        chain()
        engine.submit(engine.capture(chain), repeat=19)
        for _ in range(2000):
            start = start[:, order] + 1
        assert_same(x, start)


@each(WITH_LONG_K_AND_MANY_ROWS, emulate=False)
def test_out_may_be_an_operand_at_2048_wide(forced, route, rng):
    a, b = (whole_numbers(rng, (rows, 2048), route.dtype, largest=1) for rows in (300, 2048))
    left, right = cl.asarray(a), cl.asarray(b)
    forced(lambda: cl.matmul_nt(left, right, out=left))
    assert_same(left, exact(a, b).astype(route.dtype))


@each([route for route in FAMILIES if route.pattern != "gemv"])
def test_heads_within_rows_and_rows_that_overlap(forced, route, rng):
    values = whole_numbers(rng, (80, 3, 128), route.dtype)
    x = cl.asarray(values)
    heads, on_host = x.transpose(1, 0, 2), values.transpose(1, 0, 2)
    assert_same(forced(lambda: heads @ heads.mT), exact(on_host, on_host).astype(route.dtype))

    # Only another library can make such a view.
    sliding = cl.Matrix(
        x._view.with_layout(x._view.layout._replace(shape=(80, 128), strides=(8, 1)))
    )
    windows = np.lib.stride_tricks.sliding_window_view(values.reshape(-1), 128)[:640:8]
    assert_same(forced(lambda: sliding @ sliding.T), exact(windows, windows).astype(route.dtype))
