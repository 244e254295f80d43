"""The constants of the router's time model, and the formulas that all routes share.

`rates_for` takes a GPU and gives its rates. Each route's `microseconds` combines them with counts
of tiles, steps and bytes, nearly always in this form:

    start + overlapped(time on the busiest SM, time to stream the data through memory)

The comments say what each constant models. The values come from a fit to measured times, so they
also absorb what the model leaves out, and a "slowdown" can be less than 1.
"""

from functools import cache

from attrs import evolve, frozen

from cuelist.engine.ir.machine import H100, datasheet
from cuelist.engine.ir.target import Target

BEST_SHARE_OF_PEAK = 0.8  # no FMA kernel is assumed to reach more of the datasheet's rate


@frozen(cache_hash=True)
class GemmRates:
    """How fast one SM is at each part of a product.

    The defaults were fitted on an H100 by benchmarks/fit_router.py. A `start` is a fixed cost in
    microseconds, a `latency` is in cycles, and a `slowdown` is a factor.
    """

    # The memory system, and rates that several routes share.
    memory_bytes_per_sm: float = 21900.0  # per microsecond, from device memory
    cache_bytes_per_sm: float = 29300.0  # per microsecond, from L2
    cache_capacity_per_sm: float = 266000.0  # the bytes of L2 that hold data between reads
    run_overhead_bytes: float = 11.6  # what each separate contiguous read costs, as extra bytes
    mma_per_cycle: float = 1060.0  # 16-bit multiply-adds through mma.sync

    fused_instructions_per_cycle: float = 64.0  # in an epilogue: half the peak, as few warps run it

    # The launch that ends split-K, and the cost of swapping A and B.
    finish_start: float = 2.23
    finish_round: float = 0.255  # microseconds to load and add eight partial results
    swap_slowdown: float = 1.02  # a swapped tile is stored in shorter runs

    # The launch that packs operands (routes/pack.py).
    pack_start: float = 1.26
    pack_slowdown: float = 1.17  # against only streaming its bytes
    pack_unaligned_slowdown: float = 1.19  # for a K-major operand that has no aligned vectors

    # The launch that scales operands (routes/scale.py).
    scale_start: float = 2.29
    scale_round: float = 0.4  # microseconds for one round of loads along a row
    scale_read_bytes: float = 3.39  # the traffic for an element that is only summarised
    scale_packed_bytes: float = 7.04  # and for one that is also written as pieces
    scale_idle_bytes: float = 1.08  # and for each place past the end of a row, where a thread idles
    scale_mn_major_slowdown: float = 1.55

    # The scaled product, against the same tiles at precision="fast" (routes/hopper_scaled.py).
    scaled_slowdown: float = 1.04  # with A packed
    scaled_splitting_slowdown: float = 1.06  # with A split in the kernel
    scaled_splitting_start: float = 0.834  # likewise
    scaled_cycles_per_check: float = 184.0  # to decide whether a tile suits float16

    # The wgmma route (routes/hopper_time.py): its fixed costs and its multiplying.
    wgmma_start: float = 2.45
    wgmma_cluster_start: float = 0.678  # for launching clusters that multicast B
    wgmma_early_fetch_saving: float = 0.25  # microseconds saved by fetching A while B is packed
    wgmma_tile_latency: float = 939.0  # to start each tile
    wgmma_step_latency: float = 200.0  # to leave the tensor cores after a step, and come back
    wgmma_tensor_slowdown: float = 0.896  # against the nominal cycles of a wgmma
    wgmma_cycles_per_split: float = 47.2  # to split one piece off 16 values of K of A
    wgmma_cycles_per_accumulator: float = 0.624  # to add one of a step's sums to its total
    wgmma_shared_memory_bytes_per_cycle: float = 183.0

    # Its loads.
    wgmma_fill_latency: float = 59.8  # from a stage's release to the start of its next load
    wgmma_load_bytes_per_cycle: float = 133.0  # through TMA, if no other SM is loading
    wgmma_zero_bytes_per_cycle: float = 32.2  # TMA's filling of rows past the edge with zeros
    wgmma_gather_bytes_per_cycle: float = 25.3  # copying element by element, without TMA
    wgmma_shared_load_bytes_per_cycle: float = 108.0  # from L2, when all SMs load
    wgmma_shared_load_saving: float = 0.426  # the share saved on a tile that neighbours load too
    wgmma_miss_slowdown: float = 0.97  # the share of time that is added if every load misses L2
    wgmma_narrow_miss_slowdown: float = 1.8  # for misses in lines of only 64 bytes
    wgmma_cluster_split_load_slowdown: float = 1.4  # neighbours with different K share no loads

    # Its producers' splitting of B in shared memory.
    wgmma_cycles_per_b_square: float = 61.2  # for each piece of 32 x 32 values
    wgmma_b_step_latency: float = 258.0  # for each step
    wgmma_b_split_latency: float = 478.0  # for each tile
    wgmma_b_split_interference: float = 0.171  # the share that also holds up the consumers
    wgmma_splitter_gather_bytes_per_cycle: float = 32.2  # if the same warps also copy by element

    # Its epilogue. A subtile is the 16 x 32 results that a warp finishes at a time.
    wgmma_cycles_per_subtile: float = 1070.0
    wgmma_ragged_slowdown: float = 1.24  # if the result's rows are not whole vectors
    wgmma_cycles_per_box: float = 861.0  # for each box that a warp stores through TMA
    wgmma_cycles_per_refill: float = 161.0  # to wait until TMA has read a box that is needed again
    wgmma_cycles_per_cluster_sum: float = 1970.0  # to synchronise a cluster that splits K
    wgmma_cycles_per_remote_subtile: float = 1200.0  # to add a subtile from the other blocks

    # The FMA and mma.sync routes (routes/tiled.py).
    tiled_start: float = 1.27
    tiled_step_latency: float = 307.0  # a step's waits, if no other block hides them
    tiled_tile_latency: float = 2740.0  # to fill and drain the pipeline
    tiled_cycles_per_subtile: float = 1560.0  # in the epilogue
    tiled_fma_per_cycle: float = 63.6
    tiled_float64_mma_per_cycle: float = 195.0
    tiled_load_bytes_per_cycle: float = 86.3
    tiled_element_loads_per_cycle: float = 7.69  # an added cost where there are no vectors

    # The FMA route for a short K (routes/short_k.py), which counts a warp's instructions.
    short_k_copy_instructions: float = 7.56  # to copy one element to shared memory
    short_k_store_instructions: float = 0.478  # to store one result
    short_k_setup_instructions: float = 7.85
    short_k_latency: float = 435.0  # a block's wait for its operands
    short_k_cycles_per_instruction: float = 1.52  # for a warp that runs alone
    short_k_instructions_per_cycle: float = 2.6  # for all the warps of an SM together
    short_k_cycles_per_read: float = 1.8  # of shared memory
    short_k_start: float = 2.81

    # The gemv and tiny routes (routes/dot.py), which count a thread's instructions.
    dot_start: float = 1.65
    dot_round_latency: float = 547.0  # the wait for one round of loads
    dot_cycles_per_instruction: float = 1.85  # for a warp that runs alone
    dot_setup_instructions: float = 310.0
    dot_load_bytes_per_cycle: float = 44.8
    dot_tail_per_round: float = 0.157  # microseconds in which the last blocks run alone
    dot_barrier_latency: float = 795.0  # for a sum across warps

    # The route that splits in registers (routes/direct.py). Cycles are for one step of one warp.
    direct_start: float = 1.95
    direct_step_latency: float = 176.0
    direct_cycles_per_piece: float = 42.7  # to split one piece off both operands
    direct_cycles_per_mn_load: float = 28.8  # to load an MN-major operand
    direct_cycles_per_k_load: float = 60.5  # to load a K-major operand
    direct_unaligned_slowdown: float = 1.52  # for loads that are not vectors
    direct_k_major_slowdown: float = 1.54  # of memory, since a step takes only 64 bytes of each row
    direct_cycles_per_subtile: float = 18.0  # in the epilogue
    direct_tile_latency: float = 2530.0  # to start and end each tile

    def miss_ratio(self, nbytes: float, target: Target) -> float:
        """Return the share of reads that miss L2, if the same `nbytes` are read again and again.

        It rises from 0 where they just fit to 1 at twice that size.
        """
        return min(1.0, max(0.0, nbytes / target.sm_count / self.cache_capacity_per_sm - 1))

    def streaming(self, nbytes: float, target: Target) -> float:
        """Return the microseconds for all SMs to move `nbytes` once, from L2 if they fit there."""
        per_sm, missed = nbytes / target.sm_count, self.miss_ratio(nbytes, target)
        return per_sm * ((1 - missed) / self.cache_bytes_per_sm + missed / self.memory_bytes_per_sm)

    def streaming_rows(self, nbytes: float, run_bytes: int, target: Target) -> float:
        """Like `streaming`, for reads of only `run_bytes` at a time from each of many rows."""
        return self.streaming(nbytes, target) * (1 + self.run_overhead_bytes / run_bytes)


FITTED = GemmRates()


@cache
def rates_for(target: Target) -> GemmRates:
    """Return the H100's fitted rates, scaled or capped by the datasheet of this kind of GPU."""
    sheet = datasheet(target)
    return evolve(
        FITTED,
        memory_bytes_per_sm=FITTED.memory_bytes_per_sm * sheet.memory_bytes / H100.memory_bytes,
        cache_capacity_per_sm=FITTED.cache_capacity_per_sm * sheet.cache_bytes / H100.cache_bytes,
        mma_per_cycle=min(FITTED.mma_per_cycle, sheet.mma),
        tiled_fma_per_cycle=min(FITTED.tiled_fma_per_cycle, BEST_SHARE_OF_PEAK * sheet.fma),
        tiled_float64_mma_per_cycle=FITTED.tiled_float64_mma_per_cycle
        if sheet is H100
        else sheet.float64_mma,
    )


def overlapped(*times: float) -> float:
    """Return the time of activities that run concurrently: a smooth maximum, their 4-norm.

    One that dominates gives about its own time. Two equal ones take 19% longer than either.
    """
    return float(sum([time**4 for time in times]) ** 0.25)
