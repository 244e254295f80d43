"""Peak rates and capacities of each kind of GPU, for the cost models of products, nests and loops.

Those models were fitted on an H100. For another GPU they scale their rates by its datasheet.
"""

from typing import NamedTuple

from cuelist.engine.ir.target import Target

CLOCK = 1750.0  # cycles per microsecond
REGISTERS_PER_SM = 65536
INSTRUCTIONS_PER_CYCLE = 128  # on one SM, counted for each thread
WEAK_FLOAT64_PER_CYCLE = 2  # multiply-adds on an SM without float64 tensor cores

# Microseconds, measured on an H100.
GRAPH_LAUNCH = 1.0  # from one kernel of a graph to the next
GRAPH_TURN = 5.5  # from one iteration of a graph's loop to the next
CLUSTER_BARRIER = 0.7


class Datasheet(NamedTuple):
    """The peak rates and capacities of one SM. Memory and L2 are divided evenly among the SMs."""

    fma: int  # float32 multiply-adds per cycle
    mma: int  # tensor-core multiply-adds per cycle, of 16-bit floats summed in float32
    float64_mma: int  # the same for float64, or 0 without such tensor cores
    memory_bytes: int  # bandwidth, per microsecond
    cache_bytes: int  # of L2
    l1_bytes: int
    threads: int  # the most that can be resident at once
    blocks: int  # likewise
    sm_count: int  # of the card that these figures are from


# By compute capability. Where cards of one kind differ, this is the GeForce, which most people own.
DATASHEETS = {
    75: Datasheet(64, 256, 0, 9_000, 80_000, 96 << 10, 1024, 16, 68),  # RTX 2080 Ti
    80: Datasheet(64, 1024, 64, 14_400, 390_000, 192 << 10, 2048, 32, 108),  # A100
    86: Datasheet(128, 256, 0, 11_400, 77_000, 128 << 10, 1536, 16, 82),  # RTX 3090
    89: Datasheet(128, 256, 0, 7_900, 590_000, 128 << 10, 1536, 24, 128),  # RTX 4090
    90: Datasheet(128, 2048, 128, 25_400, 400_000, 256 << 10, 2048, 32, 132),  # H100
    # These two multiply through mma.sync.
    100: Datasheet(128, 2048, 64, 52_000, 890_000, 256 << 10, 2048, 32, 148),  # B200
    103: Datasheet(128, 2048, 0, 52_000, 890_000, 256 << 10, 2048, 32, 148),  # B300
    120: Datasheet(128, 256, 0, 10_500, 590_000, 128 << 10, 1536, 24, 170),  # RTX 5090
}
H100 = DATASHEETS[90]


def datasheet(target: Target) -> Datasheet:
    """Return the datasheet that estimates use for `target`.

    The CPU takes the H100's, so that it fuses much alike. A GPU that is not listed takes that of
    the newest GeForce.
    """
    return H100 if target.is_cpu else DATASHEETS.get(target.capability, DATASHEETS[120])


def whole_sm_count(target: Target) -> int:
    """Return the number of SMs by which to multiply a datasheet's memory bandwidth and L2 size.

    That is not always `target.sm_count`: the target of a resident kernel has only the SMs of one
    cluster, but they have all of the GPU's memory system to themselves.
    """
    return datasheet(target).sm_count if target.resident_threads else target.sm_count


def has_fast_float64(target: Target) -> bool:
    return datasheet(target).float64_mma > 0


def has_clusters(target: Target) -> bool:
    return target.capability == 90
