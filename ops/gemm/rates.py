"""How fast a GPU is, for the router's estimates. Times are in microseconds.

The figures were fitted on an H100 by benchmarks/fit_router.py. They are per SM, so they scale
with the device; only their ratios decide a route.
"""

from cuelist.engine.ir.target import Target

CLOCK = 1750.0  # cycles per microsecond
MEMORY_BYTES_PER_SM = 22100.0  # per microsecond
CACHE_BYTES_PER_SM = 37900.0
CACHE_CAPACITY_PER_SM = 234000.0
RUN_OVERHEAD_BYTES = 5.43
WIDE_MMA_PER_CYCLE = 1060.0

# Data-centre GPUs have full float64 units, and tensor cores twice as wide as the others'.
_DATA_CENTRE = (80, 90, 100, 103)
WEAK_FLOAT64_PER_CYCLE = 2  # multiply-adds on an SM of the others


def streaming(nbytes: float, target: Target) -> float:
    """The time to move `nbytes` once, from L2 if they fit there."""
    per_sm = nbytes / target.sm_count
    missed = min(1.0, max(0.0, per_sm / CACHE_CAPACITY_PER_SM - 1))
    return per_sm * ((1 - missed) / CACHE_BYTES_PER_SM + missed / MEMORY_BYTES_PER_SM)


def streaming_rows(nbytes: float, run_bytes: int, target: Target) -> float:
    """The same, in runs of `run_bytes` from many rows, which use the memory less well."""
    return streaming(nbytes, target) * (1 + RUN_OVERHEAD_BYTES / run_bytes)


def has_fast_float64(target: Target) -> bool:
    return target.capability in _DATA_CENTRE[:3]


def mma_per_cycle(target: Target) -> float:
    """16-bit multiply-adds per cycle and SM through mma.sync."""
    return WIDE_MMA_PER_CYCLE if target.capability in _DATA_CENTRE else 500.0


def overlapped(*times: float) -> float:
    """Work that runs side by side takes a little longer than its slowest part."""
    return float(sum(time**4 for time in times) ** 0.25)
