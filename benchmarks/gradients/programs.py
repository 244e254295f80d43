"""The value and gradient of each differentiable program of `benchmarks.programs`.

The value is the sum of the program's result times random weights, so that no library can simplify
the backward pass. The gradient is taken for every input of floats.
"""

from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

import cuelist as cl
from benchmarks.gradients import comparison
from benchmarks.gradients.comparison import Race, Settings, error_of, require_within
from benchmarks.gradients.xla import configured_jax
from benchmarks.programs import tuned, unseen
from benchmarks.programs.case import CUELIST, Case, Input, jax_namespace, torch_namespace
from cuelist._tools.tutorial.timing import Budget

NOT_DIFFERENTIABLE = ("nearest neighbour", "game of life")  # their results are whole numbers
BUDGET = Budget(seconds=0.15, min_samples=4, max_seconds=0.5)
ERROR_FLOOR, ERROR_OVER_TORCH = 2e-5, 4  # either bound will do
ERROR_CEILING = 1e-3  # however far PyTorch is off
SMALL_EXTENT = 270  # one frame of the filter bank, with its taps
HEADING = (
    f"{'microseconds':22}  cuelist  PyTorch      JAX  ratio launches      MiB  capture    error"
)


def cases(is_small: bool) -> list[Case]:
    found = [case for case in tuned.CASES + unseen.CASES if case.name not in NOT_DIFFERENTIABLE]
    return list(map(_shrunk, found)) if is_small else found


def _shrunk(case: Case) -> Case:
    def shrunk(given: Input) -> Input:
        shape = tuple([min(extent, SMALL_EXTENT) for extent in given.shape])
        if given.dtype == cl.float32:
            return given._replace(shape=shape)
        return Input(shape, lambda shape: given.make(shape) % SMALL_EXTENT, given.dtype)

    # The LSTM's sizes depend on each other, and are small already.
    return case if case.name == "LSTM" else case._replace(inputs=tuple(map(shrunk, case.inputs)))


def _float_inputs(case: Case) -> tuple[int, ...]:
    return tuple([n for n, given in enumerate(case.inputs) if given.dtype == cl.float32])


def _value(case: Case, xp: Any, *arrays: Any) -> Any:
    """`arrays` has the program's inputs, and then the weights."""
    return xp.sum(case.program(xp, *arrays[:-1]) * arrays[-1])


def in_cuelist(case: Case, *matrices: cl.Matrix) -> list[cl.Matrix]:
    function = cl.value_and_grad(partial(_value, case, CUELIST), _float_inputs(case))
    value, gradients = function(*matrices)
    return [value, *gradients]


def in_pytorch(case: Case, tensors: Sequence[Any]) -> list[Any]:
    import torch

    # New leaves in each call keep autograd from tying them to a stream outside the capture.
    arrays = [tensor.detach() for tensor in tensors]
    leaves = [arrays[number].requires_grad_() for number in _float_inputs(case)]
    value = _value(case, torch_namespace(), *arrays)
    return [value.detach(), *torch.autograd.grad(value, leaves, materialize_grads=True)]


def compiled_by_xla(case: Case) -> Any:
    jax, xp = configured_jax(), jax_namespace()
    inputs = [
        jax.ShapeDtypeStruct(given.shape, "float32" if given.dtype == cl.float32 else "int32")
        for given in case.inputs
    ]
    weights = jax.ShapeDtypeStruct(jax.eval_shape(partial(case.program, xp), *inputs).shape, "f4")
    function = jax.value_and_grad(partial(_value, case, xp), _float_inputs(case))
    return jax.jit(function).lower(*inputs, weights).compile()


def _enter_jax(race: Race, case: Case, tensors: Sequence[Any], expected: Sequence[Any]) -> None:
    import torch

    jax, compiled = configured_jax(), compiled_by_xla(case)
    arrays = [jax.numpy.from_dlpack(x if x.is_floating_point() else x.int()) for x in tensors]
    value, gradients = jax.block_until_ready(compiled(*arrays))
    found = [torch.from_dlpack(array) for array in (value, *gradients)]
    require_within(comparison.MAX_PEER_ERROR, error_of(found, expected))
    race.enter("JAX", partial(comparison.jax_sampler, lambda: compiled(*arrays)[0]))


def _compare(
    race: Race,
    case: Case,
    engine: cl.Engine,
    tensors: Sequence[Any],
    ours: Sequence[Any],
    settings: Settings,
) -> float:
    """Check our results against PyTorch's in float64, enter the peers, and return our error."""
    from cuelist._tools.tutorial.torch_peer import TorchPeer

    peer = TorchPeer(engine.device)
    expected = in_pytorch(case, [x.double() if x.is_floating_point() else x for x in tensors])
    error, theirs = error_of(ours, expected), error_of(in_pytorch(case, tensors), expected)
    require_within(min(max(ERROR_FLOOR, ERROR_OVER_TORCH * theirs), ERROR_CEILING), error)
    with race.tolerating_failure("PyTorch"):
        replay = peer.capture(partial(in_pytorch, case, tensors))
        race.enter("PyTorch", partial(peer.replays, replay))
    if case.name in settings.compiled_by_xla:
        with race.tolerating_failure("JAX"):
            _enter_jax(race, case, tensors, expected)
    return error


def measure(case: Case, settings: Settings) -> float | None:
    """Print the program's row, and return its ratio."""
    with cl.Engine(seed=0) as engine:
        matrices = [given.make(given.shape) for given in case.inputs]
        matrices.append(cl.rand(case.program(CUELIST, *matrices).shape))
        began = perf_counter()
        plan = engine.capture(partial(in_cuelist, case, *matrices))
        capture_seconds = perf_counter() - began
        engine.wait(engine.submit(plan))
        race, error = Race(engine, plan), float("nan")
        if not settings.is_alone:
            comparison.release_torch_memory()
            tensors = comparison.copies_in_torch(engine, matrices)  # PyTorch's graph reads them
            ours = comparison.copies_in_torch(engine, plan.outputs)
            error = _compare(race, case, engine, tensors, ours, settings)
        times = race.milliseconds(BUDGET)
        ratio = comparison.ratio_of(times)
        cells = [
            f"{times[x] * 1e3:.1f}" if x in times else "-" for x in ("cuelist", "PyTorch", "JAX")
        ]
        print(
            f"{case.name:22}{''.join(cell.rjust(9) for cell in cells)}{ratio or float('nan'):7.2f}"
            f"{len(plan.launches):9}{plan.memory_bytes / 2**20:9.1f}{capture_seconds:9.2f}"
            f"{error:9.0e}",
            *race.notes,
            flush=True,
        )
        if settings.explains:
            print(plan.explain(), plan.profile(), sep="\n")
    return ratio
