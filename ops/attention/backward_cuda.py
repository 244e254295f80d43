"""Lowers attention's backward pass to the kernels in kernels_cu/attention/backward/, for Hopper.

For bfloat16 there are three launches:

1. `attention_backward_prepare` computes each query's statistics, such as its delta.
2. `attention_backward_keys` gives dk and dv. Each block sums over the queries for its keys.
3. `attention_backward_queries` gives dq. Each block sums over the keys for its queries.

The last two each compute the scores and dP, so there are seven products where five would do. In
return every sum is made by one thread in a fixed order, and the bits are the same on every run.

For float32, the first launch also *packs* the operands: it scales each token and splits it into two
float16 pieces. It measures whether that is accurate enough for each head, as statistics.cuh
explains. All three kernels are then launched a second time, as the *fallback*, which takes the
other heads in three bfloat16 pieces. Usually there are none, and those launches end at once.
"""

from math import prod

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.operation import Region
from cuelist.engine.layout import ceil_div, contiguous, round_up
from cuelist.engine.passes.lowering import Lowering
from cuelist.ops.attention import backward_tilings
from cuelist.ops.attention.emitter import KernelArguments, rows_struct, without_repeats
from cuelist.ops.attention.problem import BackwardProblem, has_vectors, suits_tma
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Null, Output, Value
from cuelist.ops.codegen.plain_launch import Launcher
from cuelist.ops.gemm.routes.route import arithmetic_name
from cuelist.ops.gemm.routes.tensor_maps import BOX_ROW_BYTES, tensor_map

SCALED_PIECES, FALLBACK_PIECES = 2, 3
QUERY_STATISTICS, KEY_STATISTICS = 6, 2  # the floats for each token; see statistics.cuh
PREPARE_THREADS, PREPARE_TOKENS = 256, 64  # of one block
RUN = 8  # the 16-bit elements in 16 bytes


def emit_backward(group: Group, lowering: Lowering, problem: BackwardProblem) -> None:
    assert lowering.target.capability == 90, "other GPUs record the composed form"
    emitter = BackwardEmitter(group, lowering, problem)
    emitter.find_mask_ranges()
    all_pieces = (SCALED_PIECES, FALLBACK_PIECES) if emitter.is_scaled else (1,)
    for pieces in all_pieces:
        emitter.prepare(pieces)
    for for_keys in (True, False):
        for pieces in all_pieces:
            emitter.differentiate(pieces, for_keys)


class BackwardEmitter(KernelArguments):
    """Emits the launches of one backward pass, and holds the temporaries that they share."""

    def __init__(self, group: Group, lowering: Lowering, backward: BackwardProblem) -> None:
        problem, gradient = backward.forward, backward.gradient
        super().__init__(group, lowering, problem, gradient=rows_struct("Heads", gradient))
        self._backward, self.is_scaled = backward, problem.pieces > 1
        self._operands = [problem.q, gradient, problem.k, problem.v]
        self._key_heads = prod(problem.k.layout.shape[:2])
        self._planes = FALLBACK_PIECES if self.is_scaled else 1

        # TMA reads 16-bit operands in place if it can.
        self._packed = [
            None if suits_tma(operand.layout) else self._room_for_pieces(operand)
            for operand in self._operands
        ]
        self._temporaries: dict[str, Region] = {}
        self._add_statistics("query", (problem.total_heads, QUERY_STATISTICS, problem.queries))
        if self.is_scaled:
            self._add_statistics("key", (self._key_heads, KEY_STATISTICS, problem.capacity))
            depths = Launcher(group, lowering).cleared_words(len(self._operands) * self._key_heads)
            self._temporaries["depths"] = depths

    def find_mask_ranges(self) -> None:
        """Also give the kernels the range of queries that see each key."""
        super().find_mask_ranges()
        if mask := self.problem.mask:
            transposed = Region(mask.slot, mask.layout.swap_last_axes())
            self.parameters["query_ranges"] = self.ranges_of_rows(transposed)

    def prepare(self, pieces: int) -> None:
        """Emit the launch that finds the statistics and packs. The fallback only packs."""
        problem, backward = self.problem, self._backward
        names = ("PACKS_Q", "PACKS_GRADIENT", "PACKS_K", "PACKS_V")
        config: Config = {name: bool(x) for name, x in zip(names, self._packed, strict=True)}
        config |= {"THREADS": PREPARE_THREADS, "TOKENS": PREPARE_TOKENS}
        config["IN_VECTORS"] = all(
            has_vectors(x.layout) for x in (*self._operands, backward.result)
        )

        blocks = query_blocks = problem.total_heads * ceil_div(problem.queries, PREPARE_TOKENS)
        if any(self._packed[2:]):
            blocks += self._key_heads * ceil_div(problem.capacity, PREPARE_TOKENS)
        temporaries, packed = list(self._temporaries.values()), list(filter(None, self._packed))
        parameters: dict[str, Value] = {
            "result": rows_struct("Heads", backward.result),
            "log_sum_exp": backward.log_sum_exp,
            "packed": [Output(x) if x else Null(dtypes.bfloat16) for x in self._packed],
            "query_blocks": query_blocks,
            **{name: Output(region) for name, region in self._temporaries.items()},
        }
        is_fallback = pieces == FALLBACK_PIECES
        self._launch(
            "prepare",
            "prepare.cu",
            pieces,
            config,
            parameters,
            blocks=blocks,
            threads=PREPARE_THREADS,
            reads=temporaries if is_fallback else temporaries[2:],  # at first, only the depths
            writes=packed if is_fallback else packed + temporaries,
        )

    def differentiate(self, pieces: int, for_keys: bool) -> None:
        """Emit the launch that gives dk and dv, or the one that gives dq."""
        problem, sm_count = self.problem, self.lowering.target.sm_count
        tiling = backward_tilings.choose(problem, pieces, for_keys)
        sources = [packed or x for packed, x in zip(self._packed, self._operands, strict=True)]
        of_q, *of_keys = self.group.lead.writes
        if for_keys:
            heads, tokens, results = self._key_heads, problem.capacity, of_keys
            sources = sources[2:] + sources[:2]
        else:
            heads, tokens, results = problem.total_heads, problem.queries, [of_q]

        # In causal attention, an early and a late tile together are about as long as any such pair.
        tiles = ceil_div(tokens, tiling.tile_m)
        is_triangle = problem.causal and 2 * problem.most_keys > tokens > tiling.tile_m
        pairs = is_triangle and heads * tiles > sm_count
        work_items = heads * ceil_div(tiles, 1 + pairs)
        # With lengths or a mask, only the device knows how long each work item takes. Each then
        # gets a block of its own, so that the hardware's scheduler balances the load.
        is_uneven = (problem.length or problem.mask) and pieces != FALLBACK_PIECES

        config: Config = {
            "FOR_KEYS": for_keys,
            "GROUPS": tiling.groups,
            "TILE_N": tiling.tile_n,
            "RESIDENT_STAGES": tiling.resident_stages,
            "STAGES": tiling.stages,
            "TURNS": int(tiling.turns),
            "IS_PIPELINED": tiling.is_pipelined,
            "STEP_BUFFERS": tiling.step_buffers,
        }
        layouts = [without_repeats(source.layout) for source in sources]
        lines = (tiling.tile_m, tiling.tile_m, tiling.tile_n, tiling.tile_n)
        parameters: dict[str, Value] = {
            "maps": [
                tensor_map(Region(source.slot, layout), count, BOX_ROW_BYTES)
                for source, layout, count in zip(sources, layouts, lines, strict=True)
            ],
            "batch_steps": [int(layout.shape[0] > 1) for layout in layouts],
            "head_steps": [self._planes * (layout.shape[1] > 1) for layout in layouts],
            "results": [rows_struct("Results", x, is_output=True) for x in results],
            "work_items": work_items,
            "pairs": int(pairs),
            **self._temporaries,
        }
        self._launch(
            "keys" if for_keys else "queries",
            "hopper.cu",
            pieces,
            config,
            parameters,
            blocks=work_items if is_uneven else min(work_items, sm_count),
            threads=128 * (tiling.groups + 1),
            shared_bytes=tiling.shared_bytes(problem, pieces, for_keys),
            reads=[*self._temporaries.values(), *filter(None, self._packed)],
            writes=results,
            reason=tiling.description(),
            flops=self._backward.flops * (4 if for_keys else 1) // 5,
        )

    def _launch(
        self,
        stem: str,
        file: str,
        pieces: int,
        config: Config,
        parameters: dict[str, Value],
        *,
        blocks: int,
        threads: int,
        reads: list[Region],
        writes: list[Region],
        shared_bytes: int = 0,
        reason: str = "",
        flops: int = 0,
    ) -> None:
        """Emit a launch, with the arguments and the reads that all have added to its own."""
        is_fallback = pieces == FALLBACK_PIECES
        name = f"attention_backward_{stem}" + "_fallback" * is_fallback
        call = kernel_call(
            name,
            f"attention/backward/{file}",
            {**self.config, "PIECES": pieces, **config},
            self.parameters | parameters,
            blocks=blocks,
            block=threads,
            shared_bytes=shared_bytes,
        )
        arithmetic = arithmetic_name(self.problem.dtype, pieces)
        self.lowering.emit(
            self.group,
            name,
            call,
            # The fallback leaves most of what it writes as it is, which counts as reading it.
            reads=self.reads + reads + (writes if is_fallback else []),
            writes=writes,
            route=("wgmma-scaled-" if pieces == SCALED_PIECES else "wgmma-") + arithmetic,
            reason=reason,
            flops=0 if is_fallback else flops,
        )

    def _room_for_pieces(self, operand: Region) -> Region:
        """Return a temporary in which each head has one plane of [tokens, dim] for each piece.

        It is declared as bfloat16 whatever the pieces are, since TMA only moves their bits.
        """
        batch, heads, tokens, dim = operand.layout.shape
        shape = (batch, heads * self._planes, tokens, round_up(dim, RUN))
        return self.lowering.scratch(contiguous(dtypes.bfloat16, shape))

    def _add_statistics(self, side: str, shape: tuple[int, int, int]) -> None:
        layout = contiguous(dtypes.float32, shape)
        self._temporaries[f"{side}_statistics"] = self.lowering.scratch(layout)
