"""The routes that share kernels_cu/gemm/dot.cu: "gemv" for few rows, "tiny" for small products."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import log2

from attrs import evolve, frozen

from cuelist.engine import dtypes
from cuelist.engine.ir.launch import ScalarWord
from cuelist.engine.ir.machine import (
    CLOCK,
    REGISTERS_PER_SM,
    WEAK_FLOAT64_PER_CYCLE,
    has_fast_float64,
)
from cuelist.engine.ir.operation import Command
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import Layout, ceil_div, power_of_two_above, round_up
from cuelist.ops.codegen.kernel_source import Config
from cuelist.ops.codegen.parameters import Struct, Value
from cuelist.ops.gemm.job import Job
from cuelist.ops.gemm.problem import MAX_NORM_BYTES, ROWS, K, Problem, has_vectors
from cuelist.ops.gemm.rates import Rates, overlapped
from cuelist.ops.gemm.routes.route import Route, split_counts
from cuelist.ops.normalization.operation import Normalization

ONE_BY_ONE, VECTORS_ALONG_K, VECTORS_ALONG_ROWS = range(3)
FEW_ROWS = 8
MAX_LANES = 256
SPARE_REGISTERS, FEWEST_SPARE_REGISTERS = 32, 16  # a norm's bias may take the difference
MAX_RUNS_HELD = 16  # of 16 bytes each, by one thread
MAX_RUNS_WITH_NORM = MAX_NORM_BYTES // (16 * MAX_LANES)
MAX_ROUNDS = 256  # additions into one float32 total


def tilings(problem: Problem, target: Target) -> Iterator[Dot]:
    width = 16 // problem.dtype.itemsize
    rows = power_of_two_above(problem.m)
    tiles = [(rows, c) for c in (1, 2, 4)] if rows <= FEW_ROWS else [(2, 2), (2, 4), (4, 4)]
    tiles += [(4, 4)] * (rows == FEW_ROWS)
    shapes = [(r, c, lanes, True) for (r, c), lanes in product(tiles, (4, 8, 16, 32, 64, 128, 256))]
    if has_vectors(problem.b, ROWS) and problem.n % width == 0 and not has_vectors(problem.b, K):
        shapes += [(min(rows, 4), width, lanes, False) for lanes in (8, 32, 64)]
    in_vectors = _along_k(problem.a) or _along_k(problem.b)
    for tile_rows, columns, lanes, adjacent in shapes:
        if problem.pairs_halves and columns == 1:
            continue
        run = (width if in_vectors else 1) if adjacent else 4
        runs = ceil_div(problem.k, lanes * run)
        is_idle = runs == 1 and lanes * run >= 2 * problem.k and lanes > max(tile_rows * columns, 4)
        if lanes >= tile_rows * columns and not (adjacent and is_idle):
            yield Dot(tile_rows, columns, lanes, run, 1, adjacent)


def _norm_parameters(norm: Normalization | None, command: Command) -> Value:
    if not norm:
        return Struct("NormParameters", eps=0)
    eps = ScalarWord(command.first_scalar, dtypes.arithmetic_type(command.reads[0].layout.dtype))
    names = ["weight"] * norm.has_weight + ["bias"] * norm.has_bias
    return Struct("NormParameters", eps=eps, **dict(zip(names, command.reads[2:], strict=True)))


def _along_k(operand: Layout) -> bool:
    return has_vectors(operand, K) and operand.shape[K] * operand.dtype.itemsize % 16 == 0


@frozen
class Dot(Route):
    """`lanes` threads share a tile. Each loads `at_once` runs of `run` values of K in a round."""

    rows: int
    columns: int
    lanes: int
    run: int
    at_once: int
    lanes_adjacent: bool

    @property
    def threads(self) -> int:
        return max(128, self.lanes) if self.lanes_adjacent else 256

    def family(self, problem: Problem) -> str:
        return "gemv" if problem.m <= FEW_ROWS else "tiny"

    def variant(self) -> str:
        across = "" if self.lanes_adjacent else " across B's rows"
        return f"tiles {self.rows}x{self.columns} on {self.lanes} threads{across}"

    def variants(self, problem: Problem, target: Target) -> Iterator[Dot]:
        runs = ceil_div(problem.k, self.lanes * self.run)
        if problem.has_norm:
            if runs <= MAX_RUNS_WITH_NORM and runs * self.columns <= MAX_RUNS_HELD:
                yield evolve(self, at_once=runs)
            return
        most = max(1, MAX_RUNS_HELD // (self.rows + self.columns))
        teams = problem.count * ceil_div(problem.m, self.rows) * ceil_div(problem.n, self.columns)
        room, longest = target.sm_count * 1024, MAX_ROUNDS * self.lanes * self.run * most
        for splits in split_counts(problem, teams * self.lanes, room, longest):
            split_runs = ceil_div(runs, splits)
            at_once = ceil_div(split_runs, ceil_div(split_runs, most))
            route = evolve(self, at_once=at_once, splits=splits)
            if route.tiles(problem) < 2**31 and not (problem.pairs_halves and splits > 1):
                yield route

    def least_microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        loads = problem.flops / 2 * (1 / self.rows + 1 / self.columns) / target.sm_count
        loading = loads * problem.dtype.itemsize / rates.dot_load_bytes_per_cycle
        setup = rates.dot_cycles_per_instruction * rates.dot_setup_instructions
        cycles = max(loading, setup + rates.dot_round_latency)
        return rates.dot_start + rates.dot_tail_per_round + cycles / CLOCK

    def tiles(self, problem: Problem) -> int:
        teams = ceil_div(problem.m, self.rows) * ceil_div(problem.n, self.columns)
        return problem.count * self.splits * ceil_div(teams * self.lanes, self.threads)

    def microseconds(self, problem: Problem, target: Target, rates: Rates) -> float:
        itemsize, tile = problem.dtype.itemsize, self.rows * self.columns
        length = min(problem.k_per_split(self.splits), problem.k)
        rounds = ceil_div(length, self.lanes * self.run * self.at_once)
        values = rounds * self.at_once * self.run  # of K, for one thread
        is_slow = problem.dtype == dtypes.float64 and not has_fast_float64(target)
        per_value, traffic = tile * (128 / WEAK_FLOAT64_PER_CYCLE if is_slow else 1.0), 0.0
        operands = zip(
            (problem.a, problem.b), (self.rows, self.columns), self._loads(problem), strict=True
        )
        for operand, count, load in operands:
            per_value += count * (
                (problem.dtype in dtypes.HALF_FLOATS) + (3 if load == ONE_BY_ONE else itemsize / 8)
            )
            apart = (
                abs(operand.strides[K]) * self.run
                if load == ONE_BY_ONE and self.lanes_adjacent
                else 1
            )
            traffic += count * min(128, itemsize * max(apart, 1))
        per_value += 10 * problem.has_norm
        instructions = (
            rates.dot_setup_instructions + values * per_value + 3 * tile * log2(min(self.lanes, 32))
        )
        threads_per_sm = ceil_div(self.tiles(problem), target.sm_count) * self.threads
        held = 4 * (self.rows + self.columns + 2 * problem.has_norm) * self.at_once
        resident = min(2048, REGISTERS_PER_SM // (32 + tile + held))
        barriers = (self.lanes > 32 or not self.lanes_adjacent) * (1 + 4 * problem.has_norm)
        latency = (
            rounds * rates.dot_round_latency
            + rates.dot_cycles_per_instruction * instructions
            + rates.dot_barrier_latency * barriers
        )
        cycles = overlapped(
            latency * max(1, threads_per_sm / resident),
            threads_per_sm * instructions / 128,
            threads_per_sm / self.lanes * length * traffic / rates.dot_load_bytes_per_cycle,
        )
        run_bytes = self.lanes * self.run * itemsize if self.lanes_adjacent else 512
        memory = rates.streaming_rows(problem.operand_bytes, run_bytes, target)
        tail = rates.dot_tail_per_round * rounds  # the last teams work alone
        return rates.dot_start + tail + overlapped(cycles / CLOCK, memory)

    def emit(self, job: Job) -> None:
        problem, norm = job.problem, job.norm
        commands, (a_load, b_load) = [m.lead for m in job.group.members], self._loads(problem)
        weights = [*job.b, *(region for command in commands for region in command.reads[2:])]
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
            "WEIGHTS_ARE_CONSTANT": all(map(job.lowering.is_constant, weights)),
            "ONE_LAYER": problem.count * self.splits == 1,
            "PAIRS_HALVES": problem.pairs_halves,
            "HAS_NORM": problem.has_norm,
            "NORM_CENTRES": bool(norm and norm.kind == "layer_norm"),
            "HAS_WEIGHT": bool(norm and norm.has_weight),
            "HAS_BIAS": bool(norm and norm.has_bias),
        }
        norms = [_norm_parameters(norm, command) for command in commands]
        blocks = self.tiles(problem)
        job.emit_main("gemm/dot.cu", config, {"norms": norms}, blocks=blocks, threads=self.threads)

    def _blocks_per_sm(self, problem: Problem, norm: Normalization | None) -> int:
        """Left alone, the compiler widens the weights ahead of a norm, in twice the registers."""
        if not norm or problem.dtype == dtypes.float64:  # its sums need more than is spare
            return 0
        per_row = 4 * self.at_once  # of the weights, of A, and of each of the norm's coefficients
        spare = max(SPARE_REGISTERS, FEWEST_SPARE_REGISTERS + per_row * norm.has_bias)
        registers = round_up(spare + per_row * (self.columns + 2), 8)
        return max(1, REGISTERS_PER_SM // (registers * self.threads))

    def _loads(self, problem: Problem) -> tuple[int, int]:
        fits = self.run * problem.dtype.itemsize <= 16 and self.run > 1
        a, b = (
            VECTORS_ALONG_K if fits and _along_k(x) else ONE_BY_ONE for x in (problem.a, problem.b)
        )
        return a, b if self.lanes_adjacent else VECTORS_ALONG_ROWS
