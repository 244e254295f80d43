"""Draws random values on a GPU."""

from cuelist.engine import dtypes
from cuelist.engine.ir.group import Group
from cuelist.engine.ir.launch import KernelCall, ScalarWord
from cuelist.engine.layout import ceil_div
from cuelist.ops.codegen.epilogue import Epilogue
from cuelist.ops.codegen.kernel_source import Config, kernel_call
from cuelist.ops.codegen.parameters import Value
from cuelist.ops.random.distribution import NAMES, Distribution

THREADS = 256
BLOCK_BYTES = 32  # what one evaluation of Philox gives


def draw_call(distribution: Distribution, group: Group, name: str) -> KernelCall:
    command, per_thread = group.lead, BLOCK_BYTES // distribution.word_bytes
    count = command.writes[0].layout.size
    code = Epilogue(group.fused)
    config: Config = {
        "DISTRIBUTION": NAMES.index(distribution.name),
        "WORD_BYTES": distribution.word_bytes,
        "UNIFORM_BITS": distribution.uniform_bits,
    }
    parameters: dict[str, Value] = {
        "formula": code.struct,
        "seed_and_draw": command.reads[0],
        "count": count,
        "in_vectors": code.allows_vectors(per_thread),
    }
    if distribution.name == "randint":
        parameters["low"] = ScalarWord(command.first_scalar, dtypes.int64)
        parameters["span"] = ScalarWord(command.first_scalar + 1, dtypes.int64)
    blocks = ceil_div(count, THREADS * per_thread)
    return kernel_call(name, "random/philox.cu", config, parameters, blocks=blocks, block=THREADS)
