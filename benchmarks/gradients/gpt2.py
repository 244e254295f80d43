"""A training step of GPT-2 in float32: the loss, its gradient and AdamW, with no dropout.

The model is written once, over each library's own layers. PyTorch has its fused attention, loss and
optimiser. The first moments after one step are the gradients times a constant, so the libraries are
compared on those, and on the losses of the first two steps.
"""

from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import cuelist as cl
from benchmarks.gradients import comparison
from benchmarks.gradients.comparison import Race, Settings, error_of, require_within
from benchmarks.gradients.xla import configured_jax
from cuelist._tools.tutorial.timing import Budget

NAME = "GPT-2"
BUDGET = Budget(seconds=1.5, min_samples=4, max_seconds=3)
RATE, BETA1, BETA2, EPSILON, DECAY = 1e-4, 0.9, 0.95, 1e-8, 0.1
MAX_ERROR = 1e-4
ARRAYS_PER_LAYER = 12


class Sizes(NamedTuple):
    batch: int
    tokens: int
    layers: int
    heads: int
    width: int
    vocabulary: int
    positions: int

    def shapes(self) -> list[tuple[int, ...]]:
        """List the two embeddings, the weights and biases of each layer, and the final norm."""
        width = self.width
        norm: list[tuple[int, ...]] = [(width,), (width,)]
        attention = [(3 * width, width), (3 * width,), (width, width), (width,)]
        mlp = [(4 * width, width), (4 * width,), (width, 4 * width), (width,)]
        layers = [*norm, *attention, *norm, *mlp] * self.layers
        return [(self.vocabulary, width), (self.positions, width), *layers, *norm]


SMALL = Sizes(8, 512, layers=12, heads=12, width=768, vocabulary=50257, positions=1024)
TINY = Sizes(2, 16, layers=2, heads=2, width=32, vocabulary=101, positions=32)


class Layers(NamedTuple):
    """One library's layers. `split` gives the three matrices along the first axis."""

    embed: Callable[..., Any]
    linear: Callable[..., Any]
    layer_norm: Callable[..., Any]
    gelu: Callable[..., Any]
    split: Callable[..., Any]
    causal_attention: Callable[..., Any]
    cross_entropy: Callable[..., Any]


def loss_of(nn: Layers, sizes: Sizes, parameters: Sequence[Any], ids: Any, targets: Any) -> Any:
    embedding, positions, *layers, final_gain, final_bias = parameters
    x = nn.embed(ids, embedding) + positions[: sizes.tokens]
    for first in range(0, len(layers), ARRAYS_PER_LAYER):
        pairs = [layers[n : n + 2] for n in range(first, first + ARRAYS_PER_LAYER, 2)]
        norm_1, project, merge, norm_2, expand, contract = pairs
        packed = nn.linear(nn.layer_norm(x, *norm_1), *project)
        by_head = [part.reshape(*ids.shape, sizes.heads, -1) for part in nn.split(packed)]
        attended = nn.causal_attention(*[part.swapaxes(1, 2) for part in by_head])
        x = x + nn.linear(attended.swapaxes(1, 2).reshape(x.shape), *merge)
        x = x + nn.linear(nn.gelu(nn.linear(nn.layer_norm(x, *norm_2), *expand)), *contract)
    logits = nn.layer_norm(x, final_gain, final_bias).reshape(-1, sizes.width) @ embedding.T
    return nn.cross_entropy(logits, targets.reshape(-1))


def moments(gradient: Any, mean: Any, square: Any) -> tuple[Any, Any]:
    return BETA1 * mean + (1 - BETA1) * gradient, BETA2 * square + (1 - BETA2) * gradient * gradient


def adamw(xp: Any, count: Any, value: Any, mean: Any, square: Any) -> Any:
    """Return the new value of one parameter in step number `count`, given its new moments."""
    spread = xp.sqrt(square / (1 - BETA2**count)) + EPSILON
    return value * (1 - RATE * DECAY) - RATE / (1 - BETA1**count) * mean / spread


def cross_entropy(logsumexp: Callable[..., Any], xp: Any, logits: Any, ids: Any) -> Any:
    """Return the mean loss, in the form that stores no logarithm for each logit."""
    return (logsumexp(logits, axis=1) - xp.take_along_axis(logits, ids[:, None], 1)[:, 0]).mean()


CUELIST = Layers(
    embed=lambda ids, table: table[ids],
    linear=cl.linear,
    layer_norm=cl.layer_norm,
    gelu=cl.gelu,
    split=lambda x: cl.split(x, 3, axis=-1),
    causal_attention=partial(cl.attention, causal=True),
    cross_entropy=partial(cross_entropy, cl.logsumexp, cl),
)


def step_in_cuelist(sizes: Sizes, state: Sequence[Any], ids: Any, targets: Any) -> Any:
    """Update the state in place. It has the count, the parameters and their two moments."""
    count, parameters, means, squares = state
    loss, gradients = cl.value_and_grad(partial(loss_of, CUELIST, sizes))(parameters, ids, targets)
    count += 1
    for value, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
        mean[...], square[...] = moments(gradient, mean, square)
        value[...] = adamw(cl, count, value, mean, square)
    return loss


def compiled_by_xla(sizes: Sizes) -> Any:
    jax = configured_jax()
    jnp = jax.numpy

    def causal_attention(*operands: Any) -> Any:
        by_token = [x.swapaxes(1, 2) for x in operands]
        return jax.nn.dot_product_attention(*by_token, is_causal=True).swapaxes(1, 2)

    nn = Layers(
        embed=lambda ids, table: table[ids],
        linear=lambda x, weight, bias: x @ weight.T + bias,
        layer_norm=lambda x, gain, bias: jax.nn.standardize(x, epsilon=1e-5) * gain + bias,
        gelu=jax.nn.gelu,
        split=lambda x: jnp.split(x, 3, axis=-1),
        causal_attention=causal_attention,
        cross_entropy=partial(cross_entropy, jax.nn.logsumexp, jnp),
    )

    def step(state: Any, ids: Any, targets: Any) -> Any:
        count, parameters, means, squares = state
        loss, gradients = jax.value_and_grad(partial(loss_of, nn, sizes))(parameters, ids, targets)
        means, squares = map(list, zip(*map(moments, gradients, means, squares), strict=True))
        parameters = list(map(partial(adamw, jnp, count + 1), parameters, means, squares))
        return [count + 1, parameters, means, squares], loss

    arrays = [jax.ShapeDtypeStruct(shape, "float32") for shape in sizes.shapes()]
    state = [jax.ShapeDtypeStruct((), "float32"), arrays, arrays, arrays]
    ids = jax.ShapeDtypeStruct((sizes.batch, sizes.tokens), "int32")
    return jax.jit(step, donate_argnums=0).lower(state, ids, ids).compile()


def _enter_jax(race: Race, sizes: Sizes, tensors: Sequence[Any], ours: Sequence[Any]) -> None:
    import torch

    jnp, compiled = configured_jax().numpy, compiled_by_xla(sizes)
    ids, targets = (jnp.from_dlpack(x.int()) for x in tensors[:2])
    parameters = [jnp.from_dlpack(x).copy() for x in tensors[2:]]
    moments = [[jnp.zeros_like(x) for x in parameters] for _ in range(2)]
    state = [jnp.zeros((), "float32"), parameters, *moments]

    def run() -> Any:
        state[:], loss = compiled(state, ids, targets)
        return loss

    losses = [torch.from_dlpack(run().block_until_ready()) for _ in range(2)]
    require_within(MAX_ERROR, error_of(losses, ours[-2:]))
    race.enter("JAX", partial(comparison.jax_sampler, run))


def _trainer_in_pytorch(sizes: Sizes, tensors: Sequence[Any]) -> tuple[Callable[[], Any], Any]:
    """Return a function that takes one step and gives its loss, and the optimiser."""
    import torch
    from torch.nn import functional

    nn = Layers(
        embed=functional.embedding,
        linear=functional.linear,
        layer_norm=lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        gelu=partial(functional.gelu, approximate="tanh"),
        split=lambda x: x.chunk(3, -1),
        causal_attention=partial(functional.scaled_dot_product_attention, is_causal=True),
        cross_entropy=functional.cross_entropy,
    )
    ids, targets = tensors[:2]
    parameters = [x.clone().requires_grad_() for x in tensors[2:]]
    optimiser = torch.optim.AdamW(
        parameters, RATE, (BETA1, BETA2), EPSILON, DECAY, fused=True, capturable=ids.is_cuda
    )

    def step() -> Any:
        loss = loss_of(nn, sizes, parameters, ids, targets)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return loss.detach()

    return step, optimiser


def _compare(
    race: Race, sizes: Sizes, engine: cl.Engine, tensors: Sequence[Any], ours: Sequence[Any]
) -> Callable[[], Any]:
    """Check our results against PyTorch's, and enter it. Return its step, which holds its state."""
    import torch

    from cuelist._tools.tutorial.torch_peer import TorchPeer

    peer, is_gpu = TorchPeer(engine.device), engine.device != "cpu"
    before = torch.cuda.memory_allocated() if is_gpu else 0
    step, optimiser = _trainer_in_pytorch(sizes, tensors)
    first_loss = step()
    means = [optimiser.state[x]["exp_avg"] for x in optimiser.param_groups[0]["params"]]
    gradient_error = error_of(ours[:-2], means)
    if is_gpu:
        torch.cuda.reset_peak_memory_stats()
    loss_error = error_of(ours[-2:], [first_loss, step()])
    peak = torch.cuda.max_memory_allocated() - before if is_gpu else float("nan")
    print(
        f"  eager PyTorch: peak {peak / 2**20:.0f} MiB allocated; our gradients differ by "
        f"{gradient_error:.1e} and our losses by {loss_error:.1e}",
        flush=True,
    )
    require_within(MAX_ERROR, gradient_error)
    require_within(MAX_ERROR, loss_error)
    with race.tolerating_failure("PyTorch"):
        race.enter("PyTorch", partial(peer.replays, peer.capture(step)))
    return step


def _initial(number: int, shape: tuple[int, ...]) -> cl.Matrix:
    is_gain = len(shape) == 1 and number % 2 == 0
    return cl.randn(shape) * 0.02 + float(is_gain)


def measure(settings: Settings) -> None:
    sizes = TINY if settings.is_small else SMALL
    with cl.Engine(seed=0) as engine:
        batch = [cl.randint(0, sizes.vocabulary, (sizes.batch, sizes.tokens)) for _ in range(2)]
        parameters = [_initial(number, shape) for number, shape in enumerate(sizes.shapes())]
        means, squares = ([cl.zeros_like(x) for x in parameters] for _ in range(2))
        state = [cl.zeros(()), parameters, means, squares]

        def copies(matrices: Sequence[cl.Matrix]) -> list[Any]:
            return [] if settings.is_alone else comparison.copies_in_torch(engine, matrices)

        tensors, began = copies([*batch, *parameters]), perf_counter()
        plan = engine.capture(partial(step_in_cuelist, sizes, state, *batch))
        capture_seconds = perf_counter() - began
        engine.wait(engine.submit(plan))
        ours = copies([*means, plan.outputs])
        engine.wait(engine.submit(plan))
        ours += copies([plan.outputs])
        memory = engine.memory()
        print(
            f"{NAME}, {sizes.batch} x {sizes.tokens}, on {engine.device_name}\n"
            f"  cuelist: peak {memory.in_use / 2**20:.0f} MiB in use, {memory.reserved / 2**20:.0f}"
            f" reserved; {len(plan.launches)} launches, captured in {capture_seconds:.1f} s",
            flush=True,
        )
        race = Race(engine, plan)
        if not settings.is_alone:
            _held_for_its_graph = _compare(race, sizes, engine, tensors, ours)
        if NAME in settings.compiled_by_xla:
            with race.tolerating_failure("JAX"):
                _enter_jax(race, sizes, tensors, ours)
        times = race.milliseconds(BUDGET)
        cells = [f"{library} {time:.2f} ms" for library, time in times.items()]
        ratio = comparison.ratio_of(times) or float("nan")
        print(f"  {', '.join(cells)}; ratio {ratio:.2f}", *race.notes, flush=True)
        if settings.explains:
            print(plan.profile())
