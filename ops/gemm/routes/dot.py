"""The routes "gemv", for up to eight rows, and "tiny", for products that are bound by latency.

Both use kernels_cu/gemm/dot.cu, which has no tensor cores and no stages in shared memory. A *team*
of threads shares K for a tile of a few results, and adds up its sums at the end. Only this kernel
can fuse a norm of A, or pair the halves of its result.

On an H100, one bfloat16 row times a matrix of 4096 x 4096 takes "gemv tiles 1x4 on 128 threads":
one launch of 1024 blocks, each of which is one team.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import log2

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.launch import ScalarWord
from cuelist.engine.ir.machine import (
    CLOCK,
    INSTRUCTIONS_PER_CYCLE,
    REGISTERS_PER_SM,
    WEAK_FLOAT64_PER_CYCLE,
    has_fast_float64,
)
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, power_of_two_above, round_up
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Struct, Value
from cuelist.ops.gemm.emitter import ProductEmitter
from cuelist.ops.gemm.problem import MAX_NORM_BYTES, ROWS, GemmProblem, K, has_vectors
from cuelist.ops.gemm.rates import GemmRates, overlapped
from cuelist.ops.gemm.routes.route import Route, split_counts
from cuelist.ops.normalization.operation import Normalization

ONE_BY_ONE, VECTORS_ALONG_K, VECTORS_ALONG_ROWS = range(3)  # as in the kernel
FEW_ROWS = 8
MAX_LANES = 256
# The registers allowed beyond those that hold loads. A norm's bias may use up the difference.
SPARE_REGISTERS, FEWEST_SPARE_REGISTERS = 32, 16
MAX_RUNS_HELD = 16  # how many loads of 16 bytes one thread can keep in registers
MAX_RUNS_WITH_NORM = MAX_NORM_BYTES // (16 * MAX_LANES)
MAX_ROUNDS = 256  # the most additions into one float32 total; more would need split-K


def tilings(problem: GemmProblem, target: Target) -> Iterator[DotRoute]:
    """Yield each small tile with each size of team that suits it."""
    width = 16 // problem.dtype.itemsize
    all_rows = power_of_two_above(problem.m)
    if all_rows <= FEW_ROWS:
        tiles = [(all_rows, 1), (all_rows, 2), (all_rows, 4)] + [(4, 4)] * (all_rows == FEW_ROWS)
    else:
        tiles = [(2, 2), (2, 4), (4, 4)]

    # Teams of neighbouring threads, which read along K. Each result needs a lane to store it.
    run = width if _has_whole_vectors(problem.a) or _has_whole_vectors(problem.b) else 1
    for (rows, columns), lanes in product(tiles, (4, 8, 16, 32, 64, 128, 256)):
        if lanes < rows * columns or (problem.pairs_halves and columns == 1):
            continue
        half_would_do = lanes * run >= 2 * problem.k and lanes > max(rows * columns, 4)
        if not half_would_do:
            yield DotRoute(rows, columns, lanes, run, at_once=1, lanes_adjacent=True)

    # For an MN-major B, neighbouring threads take neighbouring tiles, each one vector wide.
    if has_vectors(problem.b, ROWS) and problem.n % width == 0 and not has_vectors(problem.b, K):
        rows = min(all_rows, 4)
        for lanes in (8, 32, 64):
            if lanes >= rows * width:
                yield DotRoute(rows, width, lanes, run=4, at_once=1, lanes_adjacent=False)


def _norm_parameters(norm: Normalization | None, command: Command) -> Value:
    if not norm:
        return Struct("NormParameters", eps=0)
    eps = ScalarWord(command.first_scalar, dtypes.arithmetic_type(command.reads[0].layout.dtype))
    names = ["weight"] * norm.has_weight + ["bias"] * norm.has_bias
    return Struct("NormParameters", eps=eps, **dict(zip(names, command.reads[2:], strict=True)))


def _has_whole_vectors(operand: Layout) -> bool:
    """Return whether each row of the operand is a whole number of aligned vectors along K."""
    return has_vectors(operand, K) and operand.shape[K] * operand.dtype.itemsize % 16 == 0


@frozen
class DotRoute(Route):
    """A team of `lanes` threads computes a tile of `rows` x `columns` results.

    In each round of its loop, a thread loads `at_once` runs of `run` consecutive values of K from
    each row of A and B in the tile. With `lanes_adjacent`, a team's threads are neighbours in the
    block. Otherwise the teams are interleaved.
    """

    rows: int
    columns: int
    lanes: int
    run: int
    at_once: int
    lanes_adjacent: bool

    @property
    def threads(self) -> int:
        return max(128, self.lanes) if self.lanes_adjacent else 256

    def family(self, problem: GemmProblem) -> str:
        return "gemv" if problem.m <= FEW_ROWS else "tiny"

    def description(self) -> str:
        across = "" if self.lanes_adjacent else " across B's rows"
        return f"tiles {self.rows}x{self.columns} on {self.lanes} threads{across}"

    def variants(self, problem: GemmProblem, target: Target) -> Iterator[DotRoute]:
        runs = ceil_div(problem.k, self.lanes * self.run)
        if problem.has_norm:  # the team must hold the whole row, so there is only one round
            if runs <= MAX_RUNS_WITH_NORM and runs * self.columns <= MAX_RUNS_HELD:
                yield evolve(self, at_once=runs)
            return
        most = max(1, MAX_RUNS_HELD // (self.rows + self.columns))
        teams = (
            problem.total_batch * ceil_div(problem.m, self.rows) * ceil_div(problem.n, self.columns)
        )
        room, longest = target.sm_count * 1024, MAX_ROUNDS * self.lanes * self.run * most
        for splits in split_counts(problem, teams * self.lanes, room, longest):
            split_runs = ceil_div(runs, splits)
            # Use the fewest rounds, and spread the runs evenly over them.
            at_once = ceil_div(split_runs, ceil_div(split_runs, most))
            route = evolve(self, at_once=at_once, splits=splits)
            if route.tiles(problem) < 2**31 and not (problem.pairs_halves and splits > 1):
                yield route

    def least_microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        loads = problem.flops / 2 * (1 / self.rows + 1 / self.columns) / target.sm_count
        loading = loads * problem.dtype.itemsize / rates.dot_load_bytes_per_cycle
        setup = rates.dot_cycles_per_instruction * rates.dot_setup_instructions
        cycles = max(loading, setup + rates.dot_round_latency)
        return rates.dot_start + rates.dot_tail_per_round + cycles / CLOCK

    def tiles(self, problem: GemmProblem) -> int:
        teams = ceil_div(problem.m, self.rows) * ceil_div(problem.n, self.columns)
        return problem.total_batch * self.splits * ceil_div(teams * self.lanes, self.threads)

    def microseconds(self, problem: GemmProblem, target: Target, rates: GemmRates) -> float:
        tile = self.rows * self.columns
        length = min(problem.k_per_split(self.splits), problem.k)
        rounds = ceil_div(length, self.lanes * self.run * self.at_once)
        values = rounds * self.at_once * self.run  # of K, for one thread
        per_value, traffic = self._cost_per_value(problem, target)

        # One thread's instructions, and how long it would take if nothing else ran.
        shuffling = 3 * tile * log2(min(self.lanes, 32))
        instructions = rates.dot_setup_instructions + values * per_value + shuffling
        spans_warps = self.lanes > 32 or not self.lanes_adjacent
        barriers = spans_warps * (1 + 4 * problem.has_norm)
        latency = (
            rounds * rates.dot_round_latency
            + rates.dot_cycles_per_instruction * instructions
            + rates.dot_barrier_latency * barriers
        )

        # An SM is bound by its threads' latency, by issuing instructions, or by its loads.
        threads_per_sm = ceil_div(self.tiles(problem), target.sm_count) * self.threads
        load_registers = 4 * (self.rows + self.columns + 2 * problem.has_norm) * self.at_once
        resident = min(2048, REGISTERS_PER_SM // (32 + tile + load_registers))
        issuing = threads_per_sm * instructions / INSTRUCTIONS_PER_CYCLE
        loading = threads_per_sm / self.lanes * length * traffic / rates.dot_load_bytes_per_cycle
        cycles = overlapped(latency * max(1, threads_per_sm / resident), issuing, loading)

        run_bytes = self.lanes * self.run * problem.dtype.itemsize if self.lanes_adjacent else 512
        memory = rates.streaming_rows(problem.operand_bytes, run_bytes, target)
        tail = rates.dot_tail_per_round * rounds  # the last teams work alone
        return rates.dot_start + tail + overlapped(cycles / CLOCK, memory)

    def _cost_per_value(self, problem: GemmProblem, target: Target) -> tuple[float, float]:
        """Return the instructions, and the bytes of cache traffic, for one value of K of a tile."""
        itemsize, is_half = problem.dtype.itemsize, problem.dtype in dtypes.HALF_FLOATS
        is_slow = problem.dtype == dtypes.float64 and not has_fast_float64(target)
        per_fma = INSTRUCTIONS_PER_CYCLE / WEAK_FLOAT64_PER_CYCLE if is_slow else 1.0
        instructions, traffic = self.rows * self.columns * per_fma, 0.0
        for operand, count, load in zip(
            (problem.a, problem.b), (self.rows, self.columns), self._loads(problem), strict=True
        ):
            # Each element is loaded, alone or within a vector. A 16-bit one is also widened.
            instructions += count * (is_half + (3 if load == ONE_BY_ONE else itemsize / 8))
            # Lanes that read far apart waste the rest of a cache line of 128 bytes.
            is_strided = load == ONE_BY_ONE and self.lanes_adjacent
            apart = abs(operand.strides[K]) * self.run if is_strided else 1
            traffic += count * min(128, itemsize * max(apart, 1))
        return instructions + 10 * problem.has_norm, traffic

    def emit(self, emitter: ProductEmitter) -> None:
        problem, norm = emitter.problem, emitter.norm
        commands, (a_load, b_load) = [m.lead for m in emitter.group.members], self._loads(problem)
        weights = [*emitter.b, *(region for command in commands for region in command.reads[2:])]
        config: Config = {
            "THREADS": self.threads,
            "BLOCKS_PER_SM": self._blocks_per_sm(problem, norm),
            "ROWS": self.rows,
            "COLUMNS": self.columns,
            "LANES": self.lanes,
            "LANES_ADJACENT": self.lanes_adjacent,
            "RUN": self.run,
            "AT_ONCE": self.at_once,
            "A_LOAD": a_load,
            "B_LOAD": b_load,
            "WEIGHTS_ARE_CONSTANT": all(map(emitter.lowering.is_constant, weights)),
            "ONE_LAYER": problem.total_batch * self.splits == 1,
            "PAIRS_HALVES": problem.pairs_halves,
            "HAS_NORM": problem.has_norm,
            "NORM_CENTRES": bool(norm and norm.kind == "layer_norm"),
            "HAS_WEIGHT": bool(norm and norm.has_weight),
            "HAS_BIAS": bool(norm and norm.has_bias),
        }
        norms = [_norm_parameters(norm, command) for command in commands]
        blocks = self.tiles(problem)
        emitter.emit_main(
            "gemm/dot.cu", config, {"norms": norms}, blocks=blocks, threads=self.threads
        )

    def _blocks_per_sm(self, problem: GemmProblem, norm: Normalization | None) -> int:
        """Return the launch bound that limits a thread's registers, or 0 for no limit.

        Without one, the compiler widens the weights to float32 before a fused norm has finished,
        which takes twice the registers.
        """
        if not norm or problem.dtype == dtypes.float64:  # float64 sums need more spare registers
            return 0
        # Registers for one row of the weights, of A, or of the norm's coefficients.
        per_row = 4 * self.at_once
        spare = max(SPARE_REGISTERS, FEWEST_SPARE_REGISTERS + per_row * norm.has_bias)
        registers = round_up(spare + per_row * (self.columns + 2), 8)
        return max(1, REGISTERS_PER_SM // (registers * self.threads))

    def _loads(self, problem: GemmProblem) -> tuple[int, int]:
        """Return how the kernel loads A, and B."""
        fits = self.run * problem.dtype.itemsize <= 16 and self.run > 1
        a, b = (
            VECTORS_ALONG_K if fits and _has_whole_vectors(x) else ONE_BY_ONE
            for x in (problem.a, problem.b)
        )
        return a, b if self.lanes_adjacent else VECTORS_ALONG_ROWS
