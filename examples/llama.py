"""Text from a model of the Llama family, for a batch of prompts. One plan makes each token."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cuelist as cl

if TYPE_CHECKING or __package__:
    from examples import checkpoint
else:  # run as a script
    import checkpoint

ARCHITECTURE: dict[str, tuple[Any, ...]] = {
    "model_type": ("llama", "mistral", "qwen2"),
    "hidden_act": ("silu",),
    "use_sliding_window": (False,),
    "quantization_config": (None,),
}
ROPE: dict[str, tuple[Any, ...]] = {
    "rope_type": ("default", "linear", "llama3"),
    "partial_rotary_factor": (1.0,),
}


class Layer(NamedTuple):
    """A projection is a weight, and perhaps a bias."""

    attention_norm: cl.Matrix
    qkv: list[cl.Matrix]
    output: list[cl.Matrix]
    mlp_norm: cl.Matrix
    gate_and_up: list[cl.Matrix]
    down: list[cl.Matrix]


class Model:
    """The weights on the current engine, from a configuration and arrays as transformers saves."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, Any], dtype: Any) -> None:
        arrays = {name.removeprefix("model."): values for name, values in arrays.items()}
        kind, is_tied = config.get("model_type"), config.get("tie_word_embeddings", False)
        if is_tied and "lm_head.weight" in arrays:  # tied weights may be stored under either name
            arrays.setdefault("embed_tokens.weight", arrays["lm_head.weight"])

        def load(*names: str) -> cl.Matrix:
            return cl.asarray(np.concatenate([arrays[name] for name in names])).astype(dtype)

        def projection(block: str, parts: str, has_bias: bool) -> list[cl.Matrix]:
            """Those that read the same input become one product."""
            names = [f"{block}.{part}_proj" for part in parts.split()]
            kinds = ("weight", "bias") if has_bias else ("weight",)
            return [load(*(f"{name}.{kind}" for name in names)) for kind in kinds]

        self.heads, self.epsilon = config["num_attention_heads"], config.get("rms_norm_eps", 1e-6)
        self.key_heads = config.get("num_key_value_heads") or self.heads
        self.head_size = config.get("head_dim") or config["hidden_size"] // self.heads
        self.window = config.get("sliding_window", 4096) if kind == "mistral" else None
        self.frequencies = rotary_frequencies(config, self.head_size)
        self.embedding, self.final_norm = load("embed_tokens.weight"), load("norm.weight")
        self.head = self.embedding if is_tied else load("lm_head.weight")
        attention_bias, mlp_bias = (
            kind == "llama" and config.get(key, False) for key in ("attention_bias", "mlp_bias")
        )
        self.layers = [
            Layer(
                load(f"{layer}.input_layernorm.weight"),
                projection(f"{layer}.self_attn", "q k v", attention_bias or kind == "qwen2"),
                projection(f"{layer}.self_attn", "o", attention_bias),
                load(f"{layer}.post_attention_layernorm.weight"),
                projection(f"{layer}.mlp", "gate up", mlp_bias),
                projection(f"{layer}.mlp", "down", mlp_bias),
            )
            for layer in (f"layers.{number}" for number in range(config["num_hidden_layers"]))
        ]


def rotary_frequencies(config: Mapping[str, Any], head_size: int) -> Any:
    """In float32, as the models were trained."""
    rope = {**config, **(config.get("rope_scaling") or config.get("rope_parameters") or {})}
    kind = rope.setdefault("rope_type", rope.get("type", "default"))
    checkpoint.require(rope, ROPE)
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / head_size
    plain = 1 / np.float32(rope.get("rope_theta", 10000)) ** exponents
    if kind == "default":
        return plain
    kept = 0.0
    if kind == "llama3":  # only the waves that are long for the original context are stretched
        turns = rope["original_max_position_embeddings"] * plain / (2 * math.pi)
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((turns - low) / (high - low), 0, 1)
    return kept * plain + (1 - kept) * plain / rope["factor"]


class Sampling(NamedTuple):
    """Draws among the `top_k` best tokens, and of those the fewest that have the share `top_p`."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0

    def choose(self, logits: cl.Matrix) -> cl.Matrix:
        if not self.temperature:
            return cl.argmax(logits, -1)
        scores, vocabulary = logits.astype(cl.float32) / self.temperature, logits.shape[-1]
        if self.top_k is None and self.top_p == 1:
            return draw(scores)
        scores, tokens = cl.topk(scores, min(self.top_k or vocabulary, vocabulary))
        if self.top_p < 1:
            before = cl.cumulative_sum(cl.softmax(scores), axis=-1, include_initial=True)[:, :-1]
            scores = cl.where(before < self.top_p, scores, -math.inf)
        return cl.take_along_axis(tokens, draw(scores)[:, None])[:, 0]


def draw(scores: cl.Matrix) -> cl.Matrix:
    """The greatest score after Gumbel noise is a draw from the softmax of the scores."""
    return cl.argmax(scores - cl.log(-cl.log(cl.rand(scores.shape))), -1)


class Decoder:
    """Prompts are padded on the left, so all sequences write to the same place in the cache."""

    def __init__(
        self, model: Model, prompts: Sequence[Sequence[int]], count: int, sampling: Sampling
    ) -> None:
        self.model, self.count, self.sampling = model, count, sampling
        self.engine, dtype, longest = model.head.engine, model.head.dtype, max(map(len, prompts))
        self.prompts = cl.asarray([[0] * (longest - len(ids)) + list(ids) for ids in prompts])
        positions = np.array([np.arange(len(ids) - longest, len(ids) + count) for ids in prompts])
        self.is_text = cl.asarray(positions[:, None, None] >= 0) if positions.min() < 0 else None
        angles = positions.astype(np.float32)[..., None, None, None] * model.frequencies
        self.cos = cl.asarray(np.cos(angles)).astype(dtype)
        self.sin = cl.asarray(np.sin(angles) * [[-1], [1]]).astype(dtype)
        shape = (2, *positions.shape, model.key_heads, model.head_size)
        self.caches = [cl.zeros(shape, dtype) for _ in model.layers]
        self.tokens = cl.empty(len(prompts), cl.int64)
        self.place, self.length = cl.asarray(longest), cl.asarray(longest + 1)
        self.plan = self.engine.capture(self.step)

    def prefill(self) -> cl.Matrix:
        """Records the reading of all the prompts at once, and gives the last logits."""
        longest = self.prompts.shape[1]
        return self.read(self.prompts, slice(longest), longest)

    def step(self) -> cl.Matrix:
        """Records the reading of each sequence's latest token, and gives the logits."""
        logits = self.read(self.tokens[:, None], self.place[None], self.length)
        self.place += 1
        self.length += 1
        return logits

    def read(self, tokens: cl.Matrix, places: Any, length: Any) -> cl.Matrix:
        model = self.model
        x = model.embedding[tokens]
        for layer, cache in zip(model.layers, self.caches, strict=True):
            x = x + self.attend(x, layer, cache, places, length)
            x = x + self.feed_forward(x, layer)
        logits = cl.linear(cl.rms_norm(x[:, -1], model.final_norm, model.epsilon), model.head)
        self.tokens[...] = self.sampling.choose(logits)
        return logits

    def attend(
        self, x: cl.Matrix, layer: Layer, cache: cl.Matrix, places: Any, length: Any
    ) -> cl.Matrix:
        model, (batch, tokens, _) = self.model, x.shape
        qkv = cl.linear(cl.rms_norm(x, layer.attention_norm, model.epsilon), *layer.qkv)
        qkv = qkv.reshape(batch, tokens, -1, model.head_size)

        def rotate(heads: cl.Matrix) -> cl.Matrix:
            halves = heads.reshape(*heads.shape[:3], 2, -1)
            turned = halves * self.cos[:, places] + halves[..., ::-1, :] * self.sin[:, places]
            return turned.reshape(heads.shape)

        keys, values = cache
        queries = rotate(qkv[:, :, : model.heads])
        keys[:, places] = rotate(qkv[:, :, model.heads : -model.key_heads])
        values[:, places] = qkv[:, :, -model.key_heads :]
        attended = cl.attention(
            *(part.transpose(0, 2, 1, 3) for part in (queries, keys, values)),
            causal=True,
            length=length,
            mask=self.is_text,
            window=model.window,
        )
        return cl.linear(attended.transpose(0, 2, 1, 3).reshape(batch, tokens, -1), *layer.output)

    def feed_forward(self, x: cl.Matrix, layer: Layer) -> cl.Matrix:
        both = cl.linear(cl.rms_norm(x, layer.mlp_norm, self.model.epsilon), *layer.gate_and_up)
        width = both.shape[-1] // 2
        return cl.linear(cl.silu(both[..., :width]) * both[..., width:], *layer.down)

    def generate(self, ends: Collection[int] = ()) -> Iterator[dict[int, int]]:
        """Yields a new token for each sequence that has not yet had one of `ends`."""
        self.prefill()
        running = list(range(len(self.tokens)))
        for number in range(self.count):
            if number:
                self.engine.submit(self.plan)
            tokens = self.tokens.tolist()
            yield {sequence: tokens[sequence] for sequence in running}
            if not (running := [sequence for sequence in running if tokens[sequence] not in ends]):
                return


def end_tokens(folder: Path, config: Mapping[str, Any]) -> list[int]:
    if (generation := folder / checkpoint.GENERATION).exists():
        config = json.loads(generation.read_bytes())
    ends = config.get("eos_token_id")
    return [ends] if isinstance(ends, int) else ends or []


def main(arguments: Sequence[str] | None = None) -> None:
    parser = checkpoint.make_parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", required=True, action="append", help="repeat it for a batch")
    parser.add_argument("--temperature", type=float, help="0, the default, takes the best token")
    parser.add_argument("--top-k", type=int, help="samples among this many best tokens")
    parser.add_argument("--top-p", type=float, default=1.0, help="and those that have this share")
    parser.add_argument("--seed", type=int, help="makes sampling repeatable")
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error(f"--tokens is at least 1; got {options.tokens}")
    if options.top_k is not None and options.top_k < 1:
        parser.error(f"--top-k is at least 1; got {options.top_k}")
    if not 0 < options.top_p <= 1:
        parser.error(f"--top-p is above 0, and at most 1; got {options.top_p}")
    if options.temperature is None:
        options.temperature = float(options.top_k is not None or options.top_p < 1)
    if not 0 <= options.temperature < math.inf:
        parser.error(f"--temperature is 0 or more; got {options.temperature}")
    if options.seed is None:
        options.seed = int(np.random.default_rng().integers(2**63))
    elif not 0 <= options.seed < 2**64:
        parser.error(f"--seed is from 0 to 2**64 - 1; got {options.seed}")

    folder = checkpoint.find_model(options.model)
    with cl.Engine(seed=options.seed):
        with checkpoint.reading(folder):
            config = checkpoint.read_config(folder, ARCHITECTURE)
            tokenizer, ends = checkpoint.read_tokenizer(folder), end_tokens(folder, config)
            limits = options.tokens, config["max_position_embeddings"]
            prompts = [checkpoint.encode(tokenizer, text, *limits) for text in options.prompt]
            model = Model(config, checkpoint.read_arrays(folder), checkpoint.DTYPES[options.dtype])
        sampling = Sampling(options.temperature, options.top_k, options.top_p)
        steps = Decoder(model, prompts, options.tokens, sampling).generate(ends)
        if len(prompts) == 1 and not options.json:
            checkpoint.stream(tokenizer, options.prompt[0], (step[0] for step in steps))
            return
        taken = list(steps)
    for sequence, (text, prompt) in enumerate(zip(options.prompt, prompts, strict=True)):
        ids = [step[sequence] for step in taken if sequence in step]
        if options.json:
            print(json.dumps({"ids": ids, "text": tokenizer.decode(ids)}))
        else:
            print(f"{text}{checkpoint.continuation(tokenizer, prompt, ids)}\n")


if __name__ == "__main__":
    main()
