"""Turns what a tiling asks of the GPU into an estimate of its time."""

from functools import lru_cache

from attrs import evolve, frozen

from cuelist.engine.ir.machine import CLOCK, H100, datasheet, whole_sm_count
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.schedules.demand import Demand, l2_bytes
from cuelist.ops.codegen.schedules.tiling import WARP

MAX_SERIAL_ADDS = 1024  # by one thread into one float32 total, which bounds its rounding error
MAX_PARTIAL_BYTES = 16 << 20  # or those of the operands, so that all pairs take linear memory
MAX_CODE_SIZE = 2000  # instructions; more take long to compile


@frozen
class Rates:
    """In cycles of one SM unless marked. benchmarks/fit_schedules.py fitted them on an H100."""

    launch_microseconds: float = 0.777
    finish_microseconds: float = 1.08
    memory_bytes_per_cycle: float = 1830.0  # of the whole GPU, as is the next
    cache_bytes_per_cycle: float = 3520.0
    lone_bytes_per_cycle: float = 74.1  # while few other SMs load
    stored_byte_weight: float = 0.767
    ragged_run_bytes: float = 134.0
    tile_run_bytes: float = 13.1
    warp_run_bytes: float = 5.29
    instructions_per_cycle: float = 128.0
    setup_instructions: float = 2.21
    access_instructions: float = 5.11
    cycles_per_line: float = 0.531
    block_cycles: float = 245.0
    start_latency: float = 59.0
    memory_latency: float = 791.0
    cache_latency: float = 208.0
    repeat_latency: float = 217.0
    instruction_latency: float = 2.38
    transfer_share: float = 0.714  # of a block's own bytes, that it waits for
    shuffle_latency: float = 3.14
    barrier_latency: float = 87.5
    cluster_latency: float = 1160.0
    cluster_wave_latency: float = 4200.0  # a cluster starts only when all of its places are free
    slowdown_per_register: float = 0.000442
    slowdown_per_instruction: float = 0.000251  # of code, which the instruction cache must hold
    lockstep_slowdown: float = 0.2
    overlap_power: float = 3.57


FITTED = Rates()


@lru_cache(maxsize=16)
def rates_for(target: Target) -> Rates:
    """The H100's fitted rates, scaled to this GPU's memory and to its number of SMs."""
    size = whole_sm_count(target) / H100.sm_count
    memory = size * (datasheet(target).memory_bytes / H100.memory_bytes)
    return evolve(
        FITTED,
        memory_bytes_per_cycle=FITTED.memory_bytes_per_cycle * memory,
        cache_bytes_per_cycle=FITTED.cache_bytes_per_cycle * size,
    )


def microseconds(demand: Demand, target: Target, rates: Rates) -> float:
    per_sm = ceil_div(demand.blocks, target.sm_count)
    together = min(per_sm, demand.blocks_per_sm)
    waves = per_sm / together if per_sm > 3 * together else ceil_div(per_sm, together)
    missed = min(1.0, max(0.0, demand.least_bytes / l2_bytes(target) - 1))
    instructions = (
        rates.setup_instructions + demand.instructions + rates.access_instructions * demand.accesses
    )
    cached = demand.loaded_bytes + rates.stored_byte_weight * demand.stored_bytes
    cached += rates.ragged_run_bytes * demand.ragged_runs
    wasted = rates.tile_run_bytes * demand.tile_runs + rates.warp_run_bytes * demand.warp_runs
    latency = (
        rates.start_latency
        + demand.first_waits * missed * rates.memory_latency
        + (demand.first_waits * (1 - missed) + demand.shared_waits) * rates.cache_latency
        + demand.repeat_waits * rates.repeat_latency
        + instructions * rates.instruction_latency
        + rates.transfer_share * cached / rates.lone_bytes_per_cycle
        + demand.shuffles * rates.shuffle_latency
        + demand.barriers * rates.barrier_latency
        + demand.cluster_barriers * rates.cluster_latency
    )
    restart = rates.cluster_wave_latency * bool(demand.cluster_barriers)
    side_by_side = (
        per_sm * demand.threads * instructions / rates.instructions_per_cycle,
        per_sm * demand.threads / WARP * demand.lines * rates.cycles_per_line,
        cached
        * max(per_sm / rates.lone_bytes_per_cycle, demand.blocks / rates.cache_bytes_per_cycle),
        (missed * (demand.least_bytes + wasted) + demand.reread_bytes)
        / rates.memory_bytes_per_cycle,
        max(per_sm * rates.block_cycles, waves * latency + (waves - 1) * restart),
    )
    # Work that runs side by side takes a little longer than its slowest part.
    cycles: float = sum([part**rates.overlap_power for part in side_by_side]) ** (
        1 / rates.overlap_power
    )
    time = cycles / CLOCK * (1 + rates.slowdown_per_register * demand.registers)
    time *= 1 + rates.slowdown_per_instruction * demand.code_size * (side_by_side[0] / cycles) ** 2
    if demand.has_several_long_rows and demand.barriers > 1:
        # Rows that share a block's barriers load together, and then leave the memory idle.
        time *= 1 + rates.lockstep_slowdown * missed
    if demand.is_split:
        time += rates.finish_microseconds + _trip(demand.partial_bytes, target, rates)
    if demand.partial_bytes > (allowed := max(MAX_PARTIAL_BYTES, demand.least_bytes)):
        time *= 10 * demand.partial_bytes / allowed
    if demand.serial_adds > MAX_SERIAL_ADDS:
        time *= 100 * demand.serial_adds / MAX_SERIAL_ADDS
    return (rates.launch_microseconds + time) * max(1.0, demand.code_size / MAX_CODE_SIZE)


def round_trip(nbytes: int, target: Target) -> float:
    """The microseconds of one more launch, which reads what the one before it has written."""
    rates = rates_for(target)
    return rates.launch_microseconds + _trip(nbytes, target, rates)


def _trip(nbytes: int, target: Target, rates: Rates) -> float:
    rate = (
        rates.cache_bytes_per_cycle if nbytes < l2_bytes(target) else rates.memory_bytes_per_cycle
    )
    return 2 * nbytes / rate / CLOCK
