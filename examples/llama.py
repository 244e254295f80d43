"""Text from a model of the Llama family, for a batch of prompts. One plan makes each token."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cuelist as cl

if TYPE_CHECKING or __package__:
    from examples import checkpoint, generation
else:  # run as a script
    import checkpoint
    import generation

ARCHITECTURE: dict[str, tuple[Any, ...]] = {
    "model_type": ("llama", "mistral", "ministral", "qwen2"),
    "hidden_act": ("silu", "swish"),
}
ROPE: dict[str, tuple[Any, ...]] = {
    "rope_type": ("default", "linear", "llama3"),
    "partial_rotary_factor": (1.0, None),
}
FULL, SLIDING = "full_attention", "sliding_attention"


class Layer(NamedTuple):
    """A projection is a weight, and perhaps a bias."""

    attention_norm: cl.Matrix
    qkv: list[cl.Matrix]
    output: list[cl.Matrix]
    mlp_norm: cl.Matrix
    gate_and_up: list[cl.Matrix]
    down: list[cl.Matrix]
    window: int | None


class Model:
    """The weights on the current engine, from a configuration and arrays as transformers saves."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, Any], dtype: Any) -> None:
        arrays = {name.removeprefix("model."): values for name, values in arrays.items()}
        kind, is_tied = config.get("model_type"), checkpoint.switch(config, "tie_word_embeddings")
        embedding, head = checkpoint.embedding_and_head(arrays, "embed_tokens.weight", is_tied)

        def load(*names: str) -> cl.Matrix:
            return cl.asarray(np.concatenate([arrays[name] for name in names])).astype(dtype)

        def projection(block: str, parts: str, has_bias: bool) -> list[cl.Matrix]:
            """Those that read the same input become one product."""
            names = [f"{block}.{part}_proj" for part in parts.split()]
            kinds = ("weight", "bias") if has_bias else ("weight",)
            return [load(*(f"{name}.{kind}" for name in names)) for kind in kinds]

        self.heads, self.key_heads, self.head_size = attention_sizes(config)
        for part, heads in (("q", self.heads), ("k", self.key_heads)):
            if len(arrays[f"layers.0.self_attn.{part}_proj.weight"]) != heads * self.head_size:
                raise ValueError(
                    f"{part}_proj does not fit num_attention_heads, num_key_value_heads and "
                    f"head_dim, which give it {heads} heads of {self.head_size}."
                )
        self.epsilon = checkpoint.positive(config, "rms_norm_eps", 1e-6)
        self.frequencies = rotary_frequencies(config, self.head_size)
        self.embedding, self.final_norm = load(embedding), load("norm.weight")
        self.head = self.embedding if head == embedding else load(head)
        attention_bias, mlp_bias = (
            kind == "llama" and checkpoint.switch(config, key)
            for key in ("attention_bias", "mlp_bias")
        )
        self.layers = [
            Layer(
                load(f"{layer}.input_layernorm.weight"),
                projection(f"{layer}.self_attn", "q k v", attention_bias or kind == "qwen2"),
                projection(f"{layer}.self_attn", "o", attention_bias),
                load(f"{layer}.post_attention_layernorm.weight"),
                projection(f"{layer}.mlp", "gate up", mlp_bias),
                projection(f"{layer}.mlp", "down", mlp_bias),
                window,
            )
            for layer, window in {f"layers.{n}": w for n, w in enumerate(windows(config))}.items()
        ]


def attention_sizes(config: Mapping[str, Any]) -> tuple[int, int, int]:
    """The numbers of heads and of key heads, and a head's size. A null asks for the usual one."""
    given = {key: value for key, value in config.items() if value is not None}
    heads, width = (checkpoint.count(config, key) for key in ("num_attention_heads", "hidden_size"))
    key_heads = checkpoint.count(given, "num_key_value_heads", heads)
    return heads, key_heads, checkpoint.count(given, "head_dim", width // heads)


def windows(config: Mapping[str, Any]) -> list[int | None]:
    """How many tokens each layer looks back over, or None for all of them."""
    kind, layers = config.get("model_type", "llama"), checkpoint.count(config, "num_hidden_layers")
    if kind == "llama":
        checkpoint.require(config, {"layer_types": (None, [FULL] * layers)})
        return [None] * layers
    may_slide = kind != "qwen2" or checkpoint.switch(config, "use_sliding_window")
    window = None
    if may_slide and config.get("sliding_window", 4096) is not None:
        window = checkpoint.count(config, "sliding_window", 4096)
    types = config.get("layer_types")
    if types is None:
        first = checkpoint.count(config, "max_window_layers", 28, 0) if kind == "qwen2" else 0
        return [window if number >= first else None for number in range(layers)]
    known = [FULL, SLIDING] if window else [FULL]
    if not isinstance(types, list) or len(types) != layers or any(t not in known for t in types):
        raise ValueError(
            f"With a sliding_window of {window}, layer_types has {' or '.join(known)} for each "
            f"of {layers} layers; got {types}."
        )
    return [window if layer_type == SLIDING else None for layer_type in types]


def require_no_stray_window(config: Mapping[str, Any], length: int) -> None:
    """Llama has no window. Given one, transformers applies it to new tokens but not to a prompt."""
    if config.get("model_type", "llama") == "llama" and config.get("sliding_window") is not None:
        window = checkpoint.count(config, "sliding_window")
        if length > window:
            raise SystemExit(
                f"A Llama model has no sliding_window, but this one gives {window}, which the "
                "text would outgrow. Remove it from config.json, or make the model_type 'mistral'."
            )


def rotary_frequencies(config: Mapping[str, Any], head_size: int) -> Any:
    """In float32, as the models were trained."""
    rope = {key: config[key] for key in ("rope_theta", "partial_rotary_factor") if key in config}
    if key := next(filter(config.get, ("rope_scaling", "rope_parameters")), None):
        rope |= checkpoint.section(config, key)
        if FULL in rope or SLIDING in rope:
            raise ValueError(f"{key} is given for each type of layer; only one set is supported.")
    kind = rope.setdefault("rope_type", rope.get("type", "default"))
    checkpoint.require(rope, ROPE)
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / head_size
    plain = 1 / np.float32(checkpoint.positive(rope, "rope_theta", 10000)) ** exponents
    if kind == "default":
        return plain
    kept: Any = 0.0
    if kind == "llama3":  # only the waves that are long for the original context are stretched
        original = "original_max_position_embeddings"
        sources = {original: config["max_position_embeddings"], **rope, **config}  # the last wins
        turns = checkpoint.count(sources, original) * plain / (2 * math.pi)
        low, high = (checkpoint.positive(rope, f"{end}_freq_factor") for end in ("low", "high"))
        kept = np.clip((turns - low) / (high - low), 0, 1)
    return kept * plain + (1 - kept) * plain / checkpoint.positive(rope, "factor")


class Decoder:
    """Prompts are padded on the left, so all sequences write to the same place in the cache."""

    def __init__(
        self,
        model: Model,
        prompts: Sequence[Sequence[int]],
        count: int,
        sampling: generation.Sampling,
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
        self.is_seen = None
        if sampling.penalises:
            vocabulary = np.arange(len(model.head))
            self.is_seen = cl.asarray(np.array([np.isin(vocabulary, ids) for ids in prompts]))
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
        self.tokens[...] = self.sampling.choose(logits, self.is_seen)
        if self.is_seen is not None:
            self.is_seen |= self.tokens[:, None] == cl.arange(len(model.head), engine=self.engine)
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
            window=layer.window,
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


def main(arguments: Sequence[str] | None = None) -> None:
    parser = generation.make_parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", required=True, action="append", help="repeat it for a batch")
    options = parser.parse_args(arguments)
    generation.check_options(parser, options)

    folder = checkpoint.find_model(options.model)
    with cl.Engine(seed=options.seed):
        with checkpoint.reading(folder):
            config = checkpoint.read_config(folder, ARCHITECTURE)
            tokenizer = checkpoint.read_tokenizer(folder)
            prompts = [checkpoint.encode(tokenizer, text) for text in options.prompt]
            longest = max(map(len, prompts))
            sampling, ends, count = generation.read(folder, config, options, longest)
            context = checkpoint.count(config, "max_position_embeddings")
            checkpoint.require_room(longest, count, context)
            require_no_stray_window(config, longest + count - 1)
            model = Model(config, checkpoint.read_arrays(folder), checkpoint.DTYPES[options.dtype])
        steps = Decoder(model, prompts, count, sampling).generate(ends)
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
