"""Turns the resource usage of a tiled nest into an estimate of its time.

It takes the counts from resource_usage.py, and gives microseconds. The model is a roofline with
five limits: issuing instructions, L1, L2, device memory, and latency. The time is a smooth maximum
of those, plus the launch. Tilings that we do not want for other reasons, such as their rounding
error, then get a penalty.

For example, the row sums in tiling.py read 16 MiB, which fit in an H100's L2. The bandwidth of L2
is then the largest limit, at 2.7 us, and the whole estimate is 3.6 us.
"""

from functools import lru_cache

from attrs import evolve, frozen

from cuelist.engine.ir.machine import CLOCK, H100, datasheet, whole_sm_count
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.schedules.resource_usage import ResourceUsage, l2_bytes
from cuelist.ops.codegen.schedules.tiling import WARP

# A tiling that passes one of these limits is penalised rather than refused, so that the search
# still finds the least bad one if all do.
MAX_SERIAL_ADDS = 1024  # by one thread into one float32 total, which bounds its rounding error
# The partial results of a split reduction may take this much, or as much as the operands if that is
# more. Work on all pairs of n points then needs memory in proportion to n, not to n squared.
MAX_PARTIAL_BYTES = 16 << 20
MAX_CODE_SIZE = 2000  # instructions; longer kernels are slow to compile


@frozen
class NestRates:
    """The constants of the model. benchmarks/fit_schedules.py fitted them to times on an H100.

    They were fitted together, so one alone need not match the hardware's own figure. Times are in
    cycles unless the name says otherwise.
    """

    launch_microseconds: float = 0.777
    finish_microseconds: float = 1.08  # of the second kernel of a split reduction

    # Bandwidths.
    memory_bytes_per_cycle: float = 1830.0  # of device memory
    cache_bytes_per_cycle: float = 3520.0  # of L2, for all SMs together
    sm_bytes_per_cycle: float = 74.1  # between L2 and one SM, while few others are loading

    # Inefficient accesses are charged as extra bytes. `ResourceUsage` says what each counts.
    stored_byte_weight: float = 0.767  # the cost of a stored byte, where a loaded one costs 1
    partial_sector_bytes: float = 134.0
    tile_run_bytes: float = 13.1
    warp_run_bytes: float = 5.29

    # The throughput of one SM.
    instructions_per_cycle: float = 128.0
    setup_instructions: float = 2.21  # for each thread
    access_instructions: float = 5.11  # for each load or store
    cycles_per_line: float = 0.531  # for each line of L1 that a warp's access touches
    block_cycles: float = 245.0  # the least that a block costs, however little it does

    # What a block waits for.
    start_latency: float = 59.0
    memory_latency: float = 791.0
    l2_latency: float = 208.0
    l1_latency: float = 217.0
    instruction_latency: float = 2.38
    transfer_share: float = 0.714  # the fraction of its own transfers' time that is not hidden
    shuffle_latency: float = 3.14
    barrier_latency: float = 87.5
    cluster_latency: float = 1160.0  # of a barrier across a cluster
    cluster_wave_latency: float = 4200.0  # a cluster starts only once all of its blocks have room

    # Corrections, as fractions of the time.
    slowdown_per_register: float = 0.000442
    slowdown_per_instruction: float = 0.000251  # of code, which the instruction cache must hold
    lockstep_slowdown: float = 0.2  # where several long rows share a block's barriers

    overlap_power: float = 3.57  # the p of the p-norm that serves as the smooth maximum


FITTED = NestRates()


@lru_cache(maxsize=16)
def rates_for(target: Target) -> NestRates:
    """Return the H100's rates, with the bandwidths scaled to this GPU's memory and its SMs."""
    size = whole_sm_count(target) / H100.sm_count
    memory = size * (datasheet(target).memory_bytes / H100.memory_bytes)
    return evolve(
        FITTED,
        memory_bytes_per_cycle=FITTED.memory_bytes_per_cycle * memory,
        cache_bytes_per_cycle=FITTED.cache_bytes_per_cycle * size,
    )


def microseconds(usage: ResourceUsage, target: Target, rates: NestRates) -> float:
    """Return the estimated time of a kernel, with its launch and any penalties."""
    # The busiest SM runs `per_sm` blocks, `concurrent` at a time. After a few waves the blocks no
    # longer start together, so a last wave that is not full counts only in part.
    per_sm = ceil_div(usage.blocks, target.sm_count)
    concurrent = min(per_sm, usage.blocks_per_sm)
    waves = per_sm / concurrent if per_sm > 3 * concurrent else ceil_div(per_sm, concurrent)

    # Operands that fit in L2 are taken to be there already. At twice its size, none of them is.
    miss_rate = min(1.0, max(0.0, usage.compulsory_bytes / l2_bytes(target) - 1))
    instructions = (
        rates.setup_instructions + usage.instructions + rates.access_instructions * usage.accesses
    )
    block_bytes = usage.loaded_bytes + rates.stored_byte_weight * usage.stored_bytes
    block_bytes += rates.partial_sector_bytes * usage.partial_sector_stores
    wasted_bytes = rates.tile_run_bytes * usage.tile_runs + rates.warp_run_bytes * usage.warp_runs
    memory_bytes = miss_rate * (usage.compulsory_bytes + wasted_bytes) + usage.reread_bytes
    block_latency = (
        rates.start_latency
        + usage.cold_stalls * miss_rate * rates.memory_latency
        + (usage.cold_stalls * (1 - miss_rate) + usage.l2_stalls) * rates.l2_latency
        + usage.l1_stalls * rates.l1_latency
        + instructions * rates.instruction_latency
        + rates.transfer_share * block_bytes / rates.sm_bytes_per_cycle
        + usage.shuffles * rates.shuffle_latency
        + usage.barriers * rates.barrier_latency
        + usage.cluster_barriers * rates.cluster_latency
    )
    between_waves = rates.cluster_wave_latency if usage.cluster_barriers else 0.0

    # The cycles that the kernel would take if each of these were its only limit.
    issue = per_sm * usage.threads * instructions / rates.instructions_per_cycle
    l1 = per_sm * usage.threads / WARP * usage.cache_lines * rates.cycles_per_line
    l2 = block_bytes * max(
        per_sm / rates.sm_bytes_per_cycle, usage.blocks / rates.cache_bytes_per_cycle
    )
    memory = memory_bytes / rates.memory_bytes_per_cycle
    latency = max(per_sm * rates.block_cycles, waves * block_latency + (waves - 1) * between_waves)
    # They overlap, but not perfectly, so the kernel takes a little longer than the largest.
    power = rates.overlap_power
    cycles: float = sum([limit**power for limit in (issue, l1, l2, memory, latency)]) ** (1 / power)

    time = cycles / CLOCK * (1 + rates.slowdown_per_register * usage.registers)
    # Long code matters only as far as issuing instructions is the limit.
    time *= 1 + rates.slowdown_per_instruction * usage.code_size * (issue / cycles) ** 2
    if usage.has_several_long_rows and usage.barriers > 1:
        # Rows that share a block's barriers all load at once, and then all leave the memory idle.
        time *= 1 + rates.lockstep_slowdown * miss_rate
    if usage.is_split:
        time += rates.finish_microseconds + _write_and_read(usage.partial_bytes, target, rates)

    # The penalties.
    if usage.partial_bytes > (allowed := max(MAX_PARTIAL_BYTES, usage.compulsory_bytes)):
        time *= 10 * usage.partial_bytes / allowed
    if usage.serial_adds > MAX_SERIAL_ADDS:
        time *= 100 * usage.serial_adds / MAX_SERIAL_ADDS
    return (rates.launch_microseconds + time) * max(1.0, usage.code_size / MAX_CODE_SIZE)


def round_trip(nbytes: int, target: Target) -> float:
    """Return the microseconds that it costs to hand `nbytes` to one more kernel through memory."""
    rates = rates_for(target)
    return rates.launch_microseconds + _write_and_read(nbytes, target, rates)


def _write_and_read(nbytes: int, target: Target, rates: NestRates) -> float:
    fits_in_l2 = nbytes < l2_bytes(target)
    rate = rates.cache_bytes_per_cycle if fits_in_l2 else rates.memory_bytes_per_cycle
    return 2 * nbytes / rate / CLOCK
