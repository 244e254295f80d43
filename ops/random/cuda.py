"""Draws random values on a GPU."""

from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import KernelCall, ScalarWord
from cuelist.engine.ir.target import Target
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Value
from cuelist.ops.random.distribution import PARAMETERS, Distribution

THREADS = 256
BLOCK_BYTES = 32  # what one evaluation of Philox gives
MAX_ITEMS, BLOCKS_PER_SM = 16, 8


def items_per_thread(count: int, target: Target) -> int:
    """Return how many elements a thread takes in the kernels that loop over them.

    More elements share the thread's preparations, but there must be blocks enough to fill the GPU.
    """
    return min(ceil_div(count, THREADS * BLOCKS_PER_SM * target.sm_count), MAX_ITEMS)


def draw_call(distribution: Distribution, group: Group, name: str) -> KernelCall:
    command, per_thread = group.lead, BLOCK_BYTES // distribution.word_bytes
    count = command.writes[0].layout.size
    code = Epilogue(group.fused)
    config: Config = {
        "THREADS": THREADS,
        "DISTRIBUTION": list(PARAMETERS).index(distribution.name),
        "WORD_BYTES": distribution.word_bytes,
        "UNIFORM_BITS": distribution.uniform_bits,
    }
    parameters: dict[str, Value] = {
        "formula": code.struct,
        "seed_and_draw": command.reads[0],
        "count": count,
        "in_vectors": code.allows_vectors(per_thread // 2),  # each store takes half of them
    }
    if numbers := distribution.scalar_numbers(command):
        parameters["numbers"] = [ScalarWord(n, distribution.parameter_type) for n in numbers]
    blocks = ceil_div(count, THREADS * per_thread)
    return kernel_call(name, "random/philox.cu", config, parameters, blocks=blocks, block=THREADS)
