"""What the rows share: their settings, their errors, and timing among peers that may fail."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import cuelist as cl
from cuelist._tools.tutorial.timing import SUSTAINED_REPLAYS, Budget, Sampler, alternate, replays

SAMPLE_SECONDS = 0.01  # a sample queues about this much work, which hides the host's latency
MAX_PEER_ERROR = 1e-2  # beyond this, a peer has computed something else


class Settings(NamedTuple):
    is_alone: bool
    explains: bool
    is_small: bool
    compiled_by_xla: frozenset[str]


class Race:
    """The libraries that are timed in one row, and notes on those that dropped out."""

    def __init__(self, engine: cl.Engine, plan: cl.Plan) -> None:
        self._samplers: dict[str, Sampler] = {}
        self.notes: list[str] = []
        self.enter("cuelist", partial(replays, engine, plan))

    def enter(self, library: str, sampler_of_depth: Callable[[int], Sampler]) -> None:
        """Add a library, with as many queued runs in a sample as suit its speed."""
        seconds = min(sampler_of_depth(1)(2))
        depth = min(SUSTAINED_REPLAYS, max(2, round(SAMPLE_SECONDS / seconds)))
        self._samplers[library] = sampler_of_depth(depth)

    @contextmanager
    def tolerating_failure(self, library: str) -> Iterator[None]:
        """Turn a peer's exception, such as running out of memory, into a note."""
        try:
            yield
        except Exception as error:
            self.notes.append(
                f"{library}: {type(error).__name__} {' '.join(str(error).split()):.120}"
            )

    def milliseconds(self, budget: Budget) -> dict[str, float]:
        times = alternate(list(self._samplers.values()), budget)
        return {name: time.p50_ms for name, time in zip(self._samplers, times, strict=True)}


def ratio_of(times: dict[str, float]) -> float | None:
    """Return the better peer's time over cuelist's, or None if there is no peer."""
    peers = [time for library, time in times.items() if library != "cuelist"]
    return min(peers) / times["cuelist"] if peers else None


def jax_sampler(run: Callable[[], Any], depth: int) -> Sampler:
    """Time `depth` calls and then one wait for the array that the last one returns."""

    def sample(count: int) -> list[float]:
        seconds = []
        for _ in range(count):
            began = perf_counter()
            for _ in range(depth):
                result = run()
            result.block_until_ready()
            seconds.append((perf_counter() - began) / depth)
        return seconds

    return sample


def copies_in_torch(engine: cl.Engine, matrices: Sequence[cl.Matrix]) -> list[Any]:
    import torch

    tensors = [torch.from_dlpack(matrix).clone() for matrix in matrices]
    if engine.device != "cpu":
        torch.cuda.synchronize()
    engine.wait()  # releases the exports, which must not happen during PyTorch's capture
    return tensors


def release_torch_memory() -> None:
    import torch

    if torch.cuda.is_available():
        torch.cuda.empty_cache()


def error_of(found: Sequence[Any], expected: Sequence[Any]) -> float:
    """Return the worst relative error among pairs of tensors, in the 1-norm. NaN is passed on.

    The largest single difference would not do. Where rounding moves an element across a kink, as
    in `clip`, that element's gradient is wholly different.
    """
    import torch

    errors = [
        (x.double() - y).abs().sum() / y.double().abs().sum().clamp(min=1e-30)
        for x, y in zip(found, expected, strict=True)
    ]
    return float(torch.stack(errors).max())


def require_within(bound: float, error: float) -> None:
    if not error <= bound:
        raise ArithmeticError(f"The results are off by {error:.1e}, where {bound:.1e} is allowed.")
