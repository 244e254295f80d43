"""Each case makes its weights from PyTorch's generator, and gives the step to time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch

from benchmarks.models.libraries import TORCH, Library

Step: TypeAlias = Callable[..., Any]
CAPACITY, POSITION, HEAD = 1024, 512, 64
HEADS_FIRST = (0, 2, 1, 3)


class Llama(NamedTuple):
    width: int
    layers: int
    heads: int
    key_heads: int
    hidden: int
    vocabulary: int


def _noise(lib: Library, dtype: Any, *shape: int, mean: float = 0, spread: float = 0.02) -> Any:
    return lib.share((torch.randn(shape) * spread + mean).to(dtype))


def attention(dim: int, causal: bool, dtype: Any, lib: Library) -> Step:
    qkv = [_noise(lib, dtype, 8, 16, 2048, dim, spread=1) for _ in "qkv"]
    return partial(lib.attention, *qkv, causal=causal)


def llama(size: Llama, batch: int, tokens: int, lib: Library) -> Step:
    """A prefill of the whole cache, or one token in its middle. The step can wrap each layer."""
    width, layers, heads, key_heads, hidden, vocabulary = size
    noise = partial(_noise, lib, torch.bfloat16)
    embedding, final_norm = noise(vocabulary, width), noise(width, mean=1)
    ids = lib.share(torch.randint(vocabulary, (batch, tokens)))
    angles = torch.rand(CAPACITY, 1, 1, HEAD // 2).repeat(1, 1, 2, 1) * 6
    turns = angles.cos(), angles.sin() * torch.tensor([[-1], [1]])
    cos, sin = (lib.share(part.bfloat16()) for part in turns)
    shapes = [((heads + 2 * key_heads) * HEAD, width), (width, heads * HEAD)]
    shapes += [(2 * hidden, width), (width, hidden)]
    parameters = [
        [noise(width, mean=1) for _ in range(2)]
        + [noise(*shape) for shape in shapes]
        + [noise(batch, key_heads, CAPACITY, HEAD, spread=0.5) for _ in "kv"]
        for _ in range(layers)
    ]
    places: Any = slice(None)
    length: Any = None
    if tokens == 1:
        places, length = lib.share(torch.tensor([POSITION])), POSITION + 1
        length = length if lib is TORCH else lib.share(torch.tensor(length))

    def layer(x: Any, cos: Any, sin: Any, *own: Any) -> Any:
        norm_1, norm_2, project, merge, expand, contract, keys, values = own
        qkv = lib.linear(lib.rms_norm(x, norm_1), project).reshape(batch, tokens, -1, HEAD)

        def rotate(part: Any) -> Any:
            halves = part.reshape(batch, tokens, -1, 2, HEAD // 2)
            turned = halves * cos + lib.swap_halves(halves) * sin
            return lib.permute(turned.reshape(part.shape), HEADS_FIRST)

        if lib is TORCH:  # it takes fewer launches this way
            q, k = rotate(qkv[:, :, :-key_heads]).split([heads, key_heads], 1)
        else:
            q, k = rotate(qkv[:, :, :heads]), rotate(qkv[:, :, heads:-key_heads])
        keys[:, :, places] = k
        values[:, :, places] = lib.permute(qkv[:, :, -key_heads:], HEADS_FIRST)
        attended = lib.attention(q, keys, values, causal=tokens > 1, length=length)
        x = x + lib.linear(lib.permute(attended, HEADS_FIRST).reshape(batch, tokens, -1), merge)
        both = lib.linear(lib.rms_norm(x, norm_2), expand)
        return x + lib.linear(lib.silu(both[..., :hidden]) * both[..., hidden:], contract)

    def step(wrap: Callable[[Step], Step] = lambda function: function) -> Any:
        x, here, run = embedding[ids], (cos[places], sin[places]), wrap(layer)
        for own in parameters:
            x = run(x, *here, *own)
        return lib.linear(lib.rms_norm(x[:, -1], final_norm), embedding)

    return step


def bert(batch: int, dtype: Any, lib: Library) -> Step:
    """BERT base on 128 tokens."""
    noise, width, tokens = partial(_noise, lib, dtype), 768, 128
    embedding, positions = noise(30522, width), noise(tokens, width)
    ids = lib.share(torch.randint(30522, (batch, tokens)))
    norms = [(noise(width, mean=1), noise(width)) for _ in range(25)]
    multiples = (3, 1), (1, 1), (4, 1), (1, 4)
    layers = [
        [(noise(n * width, k * width), noise(n * width)) for n, k in multiples] for _ in range(12)
    ]

    def step() -> Any:
        x = lib.layer_norm(embedding[ids] + positions, *norms[-1])
        for number, (project, merge, expand, contract) in enumerate(layers):
            qkv = lib.linear(x, *project).reshape(batch, tokens, 3, -1, HEAD)
            attended = lib.permute(lib.attention(*lib.permute(qkv, (2, 0, 3, 1, 4))), HEADS_FIRST)
            x = x + lib.linear(attended.reshape(x.shape), *merge)
            x = lib.layer_norm(x, *norms[2 * number])
            x = x + lib.linear(lib.gelu(lib.linear(x, *expand)), *contract)
            x = lib.layer_norm(x, *norms[2 * number + 1])
        return x

    return step


CASES: dict[str, Callable[[Library], Step]] = {}
for _type, _dtype in (("bfloat16", torch.bfloat16), ("float32", torch.float32)):
    for _dim in (64, 128):
        CASES[f"attention {_dim} {_type}"] = partial(attention, _dim, False, _dtype)
        CASES[f"attention {_dim} causal {_type}"] = partial(attention, _dim, True, _dtype)
    for _batch in (32, 1):
        CASES[f"BERT batch {_batch} {_type}"] = partial(bert, _batch, _dtype)
for _name, _size in (
    ("135M", Llama(576, 30, 9, 3, 1536, 49152)),
    ("1B", Llama(2048, 16, 32, 8, 8192, 128256)),
):
    CASES[f"prefill {_name}"] = partial(llama, _size, 1, CAPACITY)
    CASES[f"token {_name} alone"] = partial(llama, _size, 1, 1)
    CASES[f"token {_name} batch 16"] = partial(llama, _size, 16, 1)
