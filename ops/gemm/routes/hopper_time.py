"""Estimates the time of kernels_cu/gemm/hopper.cu, without the launches before and after it.

It takes a configuration and a problem, and gives microseconds. The model has three levels:

    step    = overlapped(multiplying, shared memory traffic, loading, splitting B, refilling)
    tile    = steps * step + a fixed latency + the epilogue
    kernel  = start + overlapped(tiles on the busiest SM * tile, streaming all data through memory)

For bfloat16 with M = N = K = 4096 in tiles of 128 x 256 x 64, there are 512 tiles of 64 steps, and
the busiest of an H100's 132 SMs takes four of them. Helpers count in cycles of one SM.
"""

from itertools import compress
from math import ceil

from cuelist.engine.ir.machine import CLOCK
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.gemm.problem import GemmProblem
from cuelist.ops.gemm.rates import GemmRates, overlapped
from cuelist.ops.gemm.routes.hopper_kernel import HopperKernel
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES
from cuelist.ops.gemm.tile_order import band_height

CLUSTER_SPEEDUP = 1.02  # multicast loads draw less power, which shows only in long runs


def microseconds(
    kernel: HopperKernel, problem: GemmProblem, target: Target, rates: GemmRates
) -> float:
    """Estimate the kernel's time."""
    load = _load_cycles(kernel, problem, target, rates)
    splitting = _b_split_cycles(kernel, problem, rates)
    multiply = _multiply_cycles(kernel, problem, rates)
    multiply += rates.wgmma_b_split_interference * splitting
    traffic = _shared_memory_bytes(kernel, problem) / rates.wgmma_shared_memory_bytes_per_cycle
    # A stage can be refilled only while the other stages are multiplied, so a shallow ring exposes
    # the time of a refill.
    ahead = kernel.stages(problem, target) - (2 if kernel.tile_m == 64 else 1.5)
    refill = rates.wgmma_fill_latency + load + splitting
    step = overlapped(multiply, traffic, load, splitting, refill / ahead)
    tile = kernel.steps(problem) * step + rates.wgmma_tile_latency
    tile += _epilogue_cycles(kernel, problem, rates) + kernel.splits_b * rates.wgmma_b_split_latency
    compute = ceil_div(kernel.tiles(problem), target.sm_count) * tile / CLOCK
    if kernel.multicast > 1 and _outgrows_cache(problem, target, rates):
        compute /= CLUSTER_SPEEDUP
    memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
    start = rates.wgmma_start + rates.wgmma_cluster_start * (kernel.multicast - 1)
    return start + overlapped(compute, memory)


def least_microseconds(
    tiling: HopperKernel, problem: GemmProblem, target: Target, rates: GemmRates
) -> float:
    """Return a lower bound for all variants of the tiling.

    It assumes that loads take no time, and that the cheapest split-K would fill all SMs evenly.
    """
    splitting = _b_split_cycles(tiling, problem, rates)
    multiply = _multiply_cycles(tiling, problem, rates)
    traffic = _shared_memory_bytes(tiling, problem) / rates.wgmma_shared_memory_bytes_per_cycle
    step = overlapped(multiply + rates.wgmma_b_split_interference * splitting, traffic, splitting)
    per_sm, steps = tiling.tiles(problem) / target.sm_count, tiling.steps(problem)
    latency = rates.wgmma_tile_latency + tiling.splits_b * rates.wgmma_b_split_latency
    latency += _shortest_epilogue(rates)
    whole_k = ceil(per_sm) * (steps * step + latency)
    split_k = per_sm * problem.k / tiling.step_k * step + max(per_sm, 1) * latency
    compute = min(whole_k, split_k + _cheapest_split_k(rates)) / CLOCK / CLUSTER_SPEEDUP
    memory = rates.streaming(problem.operand_bytes + problem.result_bytes, target)
    return rates.wgmma_start + overlapped(compute, memory)


def floor(rates: GemmRates) -> float:
    """Return a lower bound in microseconds for every tiling and every product."""
    cycles = rates.wgmma_tile_latency + _shortest_epilogue(rates)
    return rates.wgmma_start + cycles / CLOCK / CLUSTER_SPEEDUP


def _shortest_epilogue(rates: GemmRates) -> float:
    return min(rates.wgmma_cycles_per_box, rates.wgmma_cycles_per_subtile / 2)


def _cheapest_split_k(rates: GemmRates) -> float:
    """Return the fewest cycles that adding the parts of K costs, in a cluster or in a launch."""
    in_cluster = rates.wgmma_cycles_per_cluster_sum - _shortest_epilogue(rates)
    return min(in_cluster, rates.finish_start * CLOCK / rates.scaled_splitting_slowdown)


def _outgrows_cache(problem: GemmProblem, target: Target, rates: GemmRates) -> bool:
    """Return whether even the smaller operand's pieces are far too large for L2."""
    smaller = min(problem.m, problem.n) * problem.k * 2 * problem.pieces
    return smaller > 2 * rates.cache_capacity_per_sm * target.sm_count


def _multiply_cycles(kernel: HopperKernel, problem: GemmProblem, rates: GemmRates) -> float:
    """Return the consumers' cycles for one step.

    The two warpgroups share the tensor cores, so a step takes the products of both. It also takes
    no less than one warpgroup's products and its work between steps: splitting A, and adding sums.
    """
    pieces, slices = problem.pieces, kernel.step_k // 16
    # A wgmma takes time in proportion to its width, unless fetching its operands takes longer.
    per_product = max(kernel.tile_n / 2, 16 if kernel.splits_a else 16 + kernel.tile_n / 4)
    on_tensor_cores = rates.wgmma_tensor_slowdown * pieces * (pieces + 1) / 2 * slices * per_product
    between_steps = 0.0
    if kernel.works_between_steps(problem):
        between_steps = rates.wgmma_step_latency
        between_steps += rates.wgmma_cycles_per_accumulator * kernel.tile_n / 2 * (pieces > 1)
        between_steps += rates.wgmma_cycles_per_split * slices * pieces * kernel.splits_a
    return overlapped(2 * on_tensor_cores, on_tensor_cores + between_steps) * kernel.tile_m / 128


def _shared_memory_bytes(kernel: HopperKernel, problem: GemmProblem) -> int:
    """Return the bytes of shared memory written and read in a step, which bound narrow tiles."""
    pieces = problem.pieces
    products = pieces * (pieces + 1) // 2
    # For each element: A is read once as float32, or a piece of it is read for each product.
    of_a = 4 if kernel.splits_a else 2 * products
    # Each warpgroup reads a piece of B for each product. Splitting reads it and writes its pieces.
    of_b = 2 * products * kernel.tile_m // 64 + kernel.splits_b * (4 + 2 * pieces)
    after_copy = (kernel.tile_m * of_a + kernel.tile_n * of_b) * kernel.step_k
    return sum(kernel.copied_bytes(problem)) + after_copy


def _b_split_cycles(kernel: HopperKernel, problem: GemmProblem, rates: GemmRates) -> float:
    """Return the producers' cycles to split one step of B, or 0 if they do not split it."""
    squares = kernel.splits_b * kernel.tile_n * kernel.step_k / (32 * 32)
    cycles = rates.wgmma_cycles_per_b_square * squares * problem.pieces
    if kernel.splits_b:  # the warps that split also do any copying by element
        cycles += rates.wgmma_b_step_latency
        cycles += _gathered_bytes(kernel, problem) / rates.wgmma_splitter_gather_bytes_per_cycle
    return cycles


def _gathered_bytes(kernel: HopperKernel, problem: GemmProblem) -> int:
    """Return the bytes of a stage that are copied element by element."""
    return sum(compress(kernel.copied_bytes(problem), kernel.copies_by_element(problem)))


def _load_cycles(
    kernel: HopperKernel, problem: GemmProblem, target: Target, rates: GemmRates
) -> float:
    """Return the cycles to load one stage, which the SM's own rate or the rate of L2 bounds."""
    a_bytes, b_bytes = kernel.copied_bytes(problem)
    a_rows, b_rows = kernel.copied_rows(problem)
    # For one SM alone: TMA's copies, and its filling of rows past the edge with zeros.
    missing = a_bytes * max(0, 1 - problem.m / a_rows) + b_bytes * max(0, 1 - problem.n / b_rows)
    alone = (a_bytes + b_bytes) / rates.wgmma_load_bytes_per_cycle
    alone += missing / rates.wgmma_zero_bytes_per_cycle

    # For all busy SMs together. Neighbours that load the same tile of A, or of B, cost L2 less.
    busy_share = min(1, kernel.tiles(problem) / target.sm_count)
    shared = a_bytes * (problem.n > kernel.tile_n)
    if kernel.multicast > 1 or band_height(problem, kernel.tile_m, kernel.tile_n) > 1:
        shared = b_bytes
    from_cache = a_bytes + b_bytes - shared * rates.wgmma_shared_load_saving
    together = from_cache * busy_share / rates.wgmma_shared_load_bytes_per_cycle
    # L2 has two halves, and each keeps its own copy of what its SMs read.
    together *= 1 + rates.wgmma_miss_slowdown * rates.miss_ratio(2 * problem.operand_bytes, target)
    if kernel.cluster_splits > 1:  # a cluster's blocks, which are neighbours, share nothing
        together *= rates.wgmma_cluster_split_load_slowdown
    # A step of 32 fetches pieces in lines of 64 bytes, which is slow if they miss L2.
    is_narrow = kernel.step_k == 32 and kernel.multicast == 1 and not kernel.splits_b
    if is_narrow and _outgrows_cache(problem, target, rates):
        together *= rates.wgmma_narrow_miss_slowdown
    gathered = _gathered_bytes(kernel, problem)
    return max(alone, together) + gathered / rates.wgmma_gather_bytes_per_cycle


def _epilogue_cycles(kernel: HopperKernel, problem: GemmProblem, rates: GemmRates) -> float:
    """Return the cycles to store one tile, through TMA or through gemm/epilogue.cuh."""
    if kernel.store_boxes:
        boxes = kernel.tile_n * problem.dtype.itemsize // BOX_ROW_BYTES
        waits_for_room = boxes > kernel.store_boxes and problem.pieces > 1
        return rates.wgmma_cycles_per_box * boxes + rates.wgmma_cycles_per_refill * waits_for_room
    subtiles = kernel.tile_m * min(kernel.tile_n, problem.n + 31) / (128 * 32)  # for each warp
    cycles = rates.wgmma_cycles_per_subtile * subtiles / kernel.cluster_splits
    row_length = problem.m if problem.swaps_ab else problem.n
    if row_length % 4:
        cycles *= rates.wgmma_ragged_slowdown
    if kernel.cluster_splits > 1:  # the blocks first add up their parts of K
        remote_share = 1 - 1 / kernel.cluster_splits
        cycles += rates.wgmma_cycles_per_cluster_sum
        cycles += rates.wgmma_cycles_per_remote_subtile * kernel.tile_n / 32 * remote_share
    return cycles
