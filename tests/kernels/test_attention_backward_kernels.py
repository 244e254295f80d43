"""The kernels of attention's backward pass use their registers well, and reach far operands."""

import numpy as np
import pytest

import cuelist as cl
from cuelist.ops.attention.dropout import Dropout
from tests.kernels.test_far_offsets import spread_out
from tests.kernels.test_kernels_compile import compile_all
from tests.support import sass
from tests.support.attention_backward import backward, reference
from tests.support.checks import assert_close
from tests.support.offline import H100, assert_fits, launches_for


@pytest.mark.parametrize(
    ("dtype", "dim", "is_masked", "dropout"),
    [
        (cl.bfloat16, 64, False, 0),
        (cl.bfloat16, 128, False, 0),
        (cl.float16, 128, True, 0),
        (cl.bfloat16, 64, True, 0.1),
        (cl.float32, 64, False, 0),
        (cl.float32, 128, False, 0),
    ],
    ids=str,
)
def test_registers(dtype, dim, is_masked, dropout):
    def program(x, log_sum_exp, mask, length, seed):
        options = {"mask": mask, "length": length, "window": 999} if is_masked else {}
        return backward(
            x, x, x, x, log_sum_exp, x, causal=True, dropout=Dropout(dropout, seed._view), **options
        )

    operands = [((8, 16, 2048, dim), dtype), ((8, 16, 2048), cl.float32)]
    operands += [((2048, 2048), cl.float32), ((8,), cl.int32), ((), cl.int64)]
    calls = [launch.work for launch in launches_for(H100, program, *operands)]
    for call in calls:
        assert_fits(call, H100)
    for result in compile_all([call.source for call in calls], H100).values():
        assert " 0 bytes stack frame, 0 bytes spill stores" in result.log, result.log
        assert "serializ" not in result.log, result.log
        if "setmaxnreg" in result.ptx:  # with fewer, the consumers would wait for ever for theirs
            registers = 128 if ".maxntid 512" in result.ptx else 168
            assert f"Used {registers} registers" in result.log, result.log
        if "wgmma" in result.ptx:
            assert not sass.overwritten_while_multiplied(sass.disassemble(result.binary.cubin))


@pytest.mark.parametrize("device", ["emulator"])
@pytest.mark.parametrize("axis", [0, 1, 2], ids=["batch", "heads", "tokens"])
def test_offsets_past_32_bits(engine, rng, axis):
    given = [rng.standard_normal((2, 2, 9, 32), np.float32) for _ in range(4)]
    expected = reference(*given)
    q, k, v, gradient, result = (
        spread_out(x.astype(np.float32), axis) for x in (*given, expected.result)
    )
    got = backward(q, k, v, result, cl.asarray(expected.log_sum_exp, cl.float32), gradient)
    for found, wanted in zip(got, expected.gradients[:3], strict=True):
        assert_close(found, wanted, 2e-6)
