"""How fast a GPU is, for the router's estimates. Times are in microseconds."""

from functools import cache

from attrs import evolve, frozen

from cuelist.engine.ir.machine import H100, datasheet
from cuelist.engine.ir.target import Target

BEST_SHARE_OF_PEAK = 0.8


@frozen(cache_hash=True)
class Rates:
    """The defaults were fitted on an H100 by benchmarks/fit_router.py.

    They are per SM, so they scale with the device; only their ratios decide a route.
    """

    memory_bytes_per_sm: float = 21900.0  # per microsecond
    cache_bytes_per_sm: float = 29300.0
    cache_capacity_per_sm: float = 266000.0
    run_overhead_bytes: float = 11.6
    mma_per_cycle: float = 1060.0  # 16-bit multiply-adds through mma.sync

    fused_instructions_per_cycle: float = 64.0  # half the peak, since few warps run them

    # The launch that ends split-K, in microseconds, and a factor.
    finish_start: float = 2.23
    finish_round: float = 0.255  # for each eight splits
    swap_slowdown: float = 1.02  # a swapped tile is stored in shorter runs

    # Packing: microseconds, and factors.
    pack_start: float = 1.26
    pack_slowdown: float = 1.17
    pack_unaligned_slowdown: float = 1.19

    # The launch before the scaled route: microseconds, bytes for each element, and a factor.
    scale_start: float = 2.29
    scale_round: float = 0.4
    scale_read_bytes: float = 3.39
    scale_packed_bytes: float = 7.04
    scale_idle_bytes: float = 1.08  # what a thread costs past the end of its row
    scale_mn_major_slowdown: float = 1.55

    # Its product, against "fast": factors without and with A split in the kernel, a start, cycles.
    scaled_slowdown: float = 1.04
    scaled_splitting_slowdown: float = 1.06
    scaled_splitting_start: float = 0.834
    scaled_cycles_per_check: float = 184.0

    # The wgmma route: microseconds, and then cycles and factors.
    wgmma_start: float = 2.45
    wgmma_cluster_start: float = 0.678
    wgmma_early_fetch_saving: float = 0.25
    wgmma_tile_latency: float = 939.0
    wgmma_step_latency: float = 200.0
    wgmma_tensor_slowdown: float = 0.896
    wgmma_cycles_per_split: float = 47.2
    wgmma_cycles_per_accumulator: float = 0.624
    wgmma_shared_memory_bytes_per_cycle: float = 183.0

    # Its loads.
    wgmma_fill_latency: float = 59.8
    wgmma_load_bytes_per_cycle: float = 133.0
    wgmma_zero_bytes_per_cycle: float = 32.2
    wgmma_gather_bytes_per_cycle: float = 25.3
    wgmma_shared_load_bytes_per_cycle: float = 108.0  # when all SMs load
    wgmma_shared_load_saving: float = 0.426
    wgmma_miss_slowdown: float = 0.97
    wgmma_narrow_miss_slowdown: float = 1.8
    wgmma_k_parts_load_slowdown: float = 1.4

    # Its splitting of B.
    wgmma_cycles_per_b_square: float = 61.2  # for each piece of 32 x 32 values
    wgmma_b_step_latency: float = 258.0
    wgmma_b_split_latency: float = 478.0
    wgmma_b_split_interference: float = 0.171  # the share that also holds up the consumers
    wgmma_splitter_gather_bytes_per_cycle: float = 32.2

    # The end of a tile.
    wgmma_cycles_per_subtile: float = 1070.0
    wgmma_ragged_slowdown: float = 1.24
    wgmma_cycles_per_box: float = 861.0
    wgmma_cycles_per_refill: float = 161.0
    wgmma_cycles_per_cluster_sum: float = 1970.0
    wgmma_cycles_per_remote_subtile: float = 1200.0

    # The FMA and mma.sync routes: cycles, except for the start.
    tiled_start: float = 1.27
    tiled_step_latency: float = 307.0
    tiled_tile_latency: float = 2740.0
    tiled_cycles_per_subtile: float = 1560.0
    tiled_fma_per_cycle: float = 63.6
    tiled_float64_mma_per_cycle: float = 195.0
    tiled_load_bytes_per_cycle: float = 86.3
    tiled_element_loads_per_cycle: float = 7.69

    # The FMA route for a short K: a warp's instructions, cycles, and the start in microseconds.
    short_k_copy_instructions: float = 7.56
    short_k_store_instructions: float = 0.478
    short_k_setup_instructions: float = 7.85
    short_k_latency: float = 435.0
    short_k_cycles_per_instruction: float = 1.52
    short_k_instructions_per_cycle: float = 2.6
    short_k_cycles_per_read: float = 1.8
    short_k_start: float = 2.81

    # The gemv and tiny routes: cycles, except for the start and the tail.
    dot_start: float = 1.65
    dot_round_latency: float = 547.0
    dot_cycles_per_instruction: float = 1.85
    dot_setup_instructions: float = 310.0
    dot_load_bytes_per_cycle: float = 44.8
    dot_tail_per_round: float = 0.157
    dot_barrier_latency: float = 795.0

    # The route that packs nothing: cycles for one warp, except for the start.
    direct_start: float = 1.95
    direct_step_latency: float = 176.0
    direct_cycles_per_piece: float = 42.7
    direct_cycles_per_mn_load: float = 28.8
    direct_cycles_per_k_load: float = 60.5
    direct_unaligned_slowdown: float = 1.52
    direct_k_major_slowdown: float = 1.54  # a step takes only 64 bytes of each row
    direct_cycles_per_subtile: float = 18.0
    direct_tile_latency: float = 2530.0

    def missed(self, nbytes: float, target: Target) -> float:
        """The share of reads that miss L2, if the same `nbytes` are read again and again."""
        return min(1.0, max(0.0, nbytes / target.sm_count / self.cache_capacity_per_sm - 1))

    def streaming(self, nbytes: float, target: Target) -> float:
        """The time to move `nbytes` once, from L2 if they fit there."""
        per_sm, missed = nbytes / target.sm_count, self.missed(nbytes, target)
        return per_sm * ((1 - missed) / self.cache_bytes_per_sm + missed / self.memory_bytes_per_sm)

    def streaming_rows(self, nbytes: float, run_bytes: int, target: Target) -> float:
        """The same, in runs of `run_bytes` from many rows, which use the memory less well."""
        return self.streaming(nbytes, target) * (1 + self.run_overhead_bytes / run_bytes)


FITTED = Rates()


@cache
def rates_for(target: Target) -> Rates:
    """The H100's fitted rates, held to what this kind of GPU can do."""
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
    """Work that runs side by side takes a little longer than its slowest part."""
    return float(sum([time**4 for time in times]) ** 0.25)
