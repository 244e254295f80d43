"""What the router and the passes make of products, for GPUs that need not be here."""

import numpy as np
import pytest
from attrs import evolve

import cuelist as cl
from cuelist.engine import limits
from cuelist.engine.layout import contiguous
from cuelist.ops.gemm import router
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.rates import FITTED
from cuelist.ops.gemm.routes import pack
from tests.support.offline import A100, H100, RTX_5090, T4, TARGETS, assert_fits, launches_for

F32 = cl.float32


def route_of(target, m, n, k, dtype=F32, precision="fp32"):
    def product(a, b):
        return cl.matmul_nt(a, b, precision=precision)

    return launches_for(target, product, ((m, k), dtype), ((n, k), dtype))[-1].route


@pytest.mark.parametrize(
    ("target", "sizes", "dtype", "precision", "route"),
    [
        (H100, (3000, 3000, 3000), F32, "fp32", "wgmma-scaled-x3"),
        (H100, (3000, 3000, 100), F32, "fp32", "wgmma-x6"),
        (H100, (3001, 2999, 3003), F32, "fast", "wgmma-x3"),
        (H100, (3001, 2999, 3003), cl.float16, "fp32", "wgmma-f16"),
        (H100, (3000, 3000, 3000), cl.float64, "bf16", "mma-f64"),
        (H100, (1, 5000, 5000), F32, "fp32", "gemv"),
        (H100, (5000, 1, 5000), F32, "bf16", "gemv"),
        (H100, (700, 24, 24), F32, "fp32", "tiny"),
        (A100, (3000, 3000, 3000), F32, "fp32", "mma-x6"),
        (RTX_5090, (3000, 3000, 3000), F32, "fast", "mma-x3"),
        (RTX_5090, (3000, 3000, 3000), cl.float64, "fp32", "fma"),
        (T4, (3000, 3000, 3000), F32, "bf16", "fma"),
    ],
)
def test_each_kind_of_product_gets_its_route(target, sizes, dtype, precision, route):
    assert route_of(target, *sizes, dtype, precision) == route


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.architecture)
def test_every_launch_fits_the_device(target, rng):
    largest = limits.MAX_PRODUCT_SIZE
    extremes = [(1, largest, 1, 1), (1, 1, largest, 1), (1, 1, 1, largest), (2**27, 3, 3, 3)]
    drawn = np.exp(rng.uniform(0, np.log([9, 9000, 9000, 9000]), (25, 4))).astype(int).tolist()
    for batch, m, n, k in [*extremes, (1, 2**24, 100, 8), *drawn]:
        dtype = (F32, cl.bfloat16, cl.float64)[rng.integers(3)]
        operands = ((batch, m, k), dtype), ((batch, k, n), dtype)
        launches = launches_for(target, cl.matmul, *operands)
        assert launches
        for launch in launches:
            assert_fits(launch.work, target)
            assert "estimated at" in launch.reason


def test_the_rates_that_are_passed_in_decide_the_ranking():
    operand = contiguous(F32, (1, 3000, 3000))
    problem = GemmProblem(operand, operand, "fp32")
    slow_start = evolve(FITTED, wgmma_start=1e6)
    assert router.rank(problem, H100, slow_start)[0].name.startswith("mma-x6")
    assert router.rank(problem, H100)[0].name.startswith("wgmma-scaled-x3")


@pytest.mark.parametrize("target", [A100, evolve(H100, shared_bytes=99 * 1024)])
def test_mma_sync_packs_the_operands_of_a_large_product(target):
    operand = contiguous(F32, (1, 2048, 2048))
    ranked = router.rank(GemmProblem(operand, operand, "fp32"), target)
    assert "in registers" not in next(c.name for c in ranked if c.name.startswith("mma"))


def test_heavy_fused_work_is_spread_over_more_sms():
    a, b = contiguous(F32, (1, 256, 512)), contiguous(F32, (1, 192, 512))
    ranked = router.rank(GemmProblem(a, b, "fp32"), H100)
    heavy = GemmProblem(a, b, "fp32", fused_instructions=4096)
    added = {
        candidate.route.tiles(heavy): router.estimate(candidate.route, heavy, H100, FITTED)
        - candidate.microseconds
        for candidate in ranked
        if candidate.route.splits == 1 and not candidate.swaps_ab
    }
    assert added[min(added)] > 10 * added[max(added)] > 0


def test_the_estimate_counts_what_is_fused():
    def estimate(function):
        reason = launches_for(H100, function, *[((1024, 1024), F32)] * 2)[-1].reason
        return float(reason.split("estimated at ")[1].split()[0])

    assert estimate(lambda a, b: cl.tanh(a @ b) ** b + cl.sin(a)) > estimate(cl.matmul)


def test_every_route_cuts_a_very_long_k():
    operand = contiguous(F32, (1, 256, 2**20))
    for candidate in router.rank(GemmProblem(operand, operand, "fp32"), H100):
        if not candidate.name.startswith("tiny"):  # its lanes cut K further
            totals = candidate.route.splits * getattr(candidate.route, "warps_k", 1)
            assert totals >= 128, candidate.name


def test_packing_an_mn_major_operand_is_charged_like_an_aligned_one():
    aligned = contiguous(F32, (1, 2000, 2000))
    mn_major, misaligned = aligned.select_axes([0, 2, 1]), aligned._replace(offset=4)
    problems = [GemmProblem(x, aligned, "fp32") for x in (aligned, mn_major, misaligned)]
    costs = [pack.microseconds((True, False), problem, H100, FITTED) for problem in problems]
    assert costs[0] == costs[1] < costs[2]


def names(function, *operands):
    return [launch.name for launch in launches_for(H100, function, *operands)]


def test_an_operand_is_split_once_until_it_changes():
    operands = [((rows, 1024), F32) for rows in (4096, 3072, 1024)]

    def twice(x, y, w):
        return cl.matmul_nt(x, w), cl.matmul_nt(y, w)

    def with_an_update(x, y, w):
        first = cl.matmul_nt(x, w)
        w += 1
        return first, cl.matmul_nt(y, w)

    for function, splits in ((twice, 1), (with_an_update, 2)):
        writes = [x for launch in launches_for(H100, function, *operands) for x in launch.writes]
        pieces_of_w = [x for x in writes if x.layout.shape == (2, 1024, 1024)]
        assert len(pieces_of_w) == splits


def test_weights_that_many_products_read_are_the_operand_that_is_split():
    def recurrent(state, weights):
        for _ in range(16):
            state = cl.tanh(state @ weights)
        return state

    launched = names(recurrent, ((64, 1024), F32), ((1024, 1024), F32))
    assert launched.count("gemm_split") == 1


def test_independent_products_of_one_shape_share_their_launches():
    def products(*matrices):
        return [cl.matmul_nt(a, b) for a, b in zip(matrices[::2], matrices[1::2], strict=True)]

    assert names(products, *[((1024, 1024), F32)] * 16) == ["gemm_scale", "gemm_wgmma_scaled_x3"]


def test_only_weights_that_no_launch_writes_are_fetched_early():
    def is_early(function):
        operands = ((1, 512), F32), ((512, 512), F32)
        (product,) = [x for x in launches_for(H100, function, *operands) if x.route]
        return "WEIGHTS_ARE_CONSTANT = true" in product.work.source.text

    assert is_early(lambda x, w: cl.matmul_nt(x * 2, w))
    assert not is_early(lambda x, w: cl.matmul_nt(x, w * 2))
    assert not is_early(lambda x, w: (cl.matmul_nt(x, w), w.__iadd__(1)))
