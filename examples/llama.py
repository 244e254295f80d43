"""Text from Llama, Mistral, Qwen or Gemma 3, for a batch of prompts. One plan makes each token."""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cuelist as cl

if TYPE_CHECKING or __package__:
    from examples import checkpoint, generation, llama_config
else:  # run as a script
    import checkpoint
    import generation
    import llama_config

# What comes before a weight's own name depends on the class and the version that saved it.
PREFIX = re.compile(r"^(model\.|language_model\.)+")


class Block(NamedTuple):
    """The attention or the MLP of a layer. A projection is a weight, and perhaps a bias."""

    input_norm: cl.Matrix
    input_projection: list[cl.Matrix]
    output_projection: list[cl.Matrix]
    output_norm: cl.Matrix | None


class Layer(NamedTuple):
    attention: Block
    mlp: Block
    query_norm: cl.Matrix | None
    key_norm: cl.Matrix | None
    window: int | None


class Model:
    """The weights on the current engine, from a configuration and arrays as transformers saves."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, Any], dtype: Any) -> None:
        self.architecture = architecture = llama_config.architecture(config)
        family = architecture.family
        arrays = {PREFIX.sub("", name): values for name, values in arrays.items()}
        require_sizes(architecture, arrays)

        def load(*names: str) -> cl.Matrix:
            return cl.asarray(np.concatenate([arrays[name] for name in names])).astype(dtype)

        def norm(name: str) -> cl.Matrix:
            weight = load(f"{name}.weight")
            return 1 + weight.astype(cl.float32) if family.has_zero_centred_norms else weight

        def projection(block: str, parts: str, has_bias: bool) -> list[cl.Matrix]:
            """Those that read the same input become one product."""
            names = [f"{block}.{part}_proj" for part in parts.split()]
            kinds = ("weight", "bias") if has_bias else ("weight",)
            return [load(*(f"{name}.{kind}" for name in names)) for kind in kinds]

        def layer(name: str, window: int | None) -> Layer:
            attention, mlp = f"{name}.self_attn", f"{name}.mlp"
            between = norm(f"{name}.post_attention_layernorm")
            after_attention, before_mlp, after_mlp = None, between, None
            if family.has_output_norms:
                after_attention = between
                before_mlp = norm(f"{name}.pre_feedforward_layernorm")
                after_mlp = norm(f"{name}.post_feedforward_layernorm")
            has_qkv_bias = architecture.has_attention_bias or family.always_has_qkv_bias
            return Layer(
                Block(
                    norm(f"{name}.input_layernorm"),
                    projection(attention, "q k v", has_qkv_bias),
                    projection(attention, "o", architecture.has_attention_bias),
                    after_attention,
                ),
                Block(
                    before_mlp,
                    projection(mlp, "gate up", architecture.has_mlp_bias),
                    projection(mlp, "down", architecture.has_mlp_bias),
                    after_mlp,
                ),
                norm(f"{attention}.q_norm") if family.has_head_norms else None,
                norm(f"{attention}.k_norm") if family.has_head_norms else None,
                window,
            )

        is_tied = architecture.is_tied
        embedding, head = checkpoint.embedding_and_head(arrays, "embed_tokens.weight", is_tied)
        self.embedding, self.final_norm = load(embedding), norm("norm")
        self.head = self.embedding if head == embedding else load(head)
        self.layers = [layer(f"layers.{n}", w) for n, w in enumerate(architecture.windows)]

    def embed(self, tokens: cl.Matrix) -> cl.Matrix:
        x = self.embedding[tokens]
        if not self.architecture.family.scales_embedding:
            return x
        # Gemma rounds the factor to the type of the weights: in bfloat16, 55.43 becomes 55.5.
        return x * float(np.float32(math.sqrt(x.shape[-1])).astype(x.dtype))

    def norm(self, x: cl.Matrix, weight: cl.Matrix | None) -> cl.Matrix:
        """Where a family has no norm, the weight is None, and `x` stays as it is."""
        if weight is None:
            return x
        return cl.rms_norm(x, weight, self.architecture.epsilon).astype(x.dtype, copy=False)

    def enter(self, x: cl.Matrix, block: Block) -> cl.Matrix:
        return cl.linear(self.norm(x, block.input_norm), *block.input_projection)

    def leave(self, x: cl.Matrix, block: Block) -> cl.Matrix:
        return self.norm(cl.linear(x, *block.output_projection), block.output_norm)

    def feed_forward(self, x: cl.Matrix, mlp: Block) -> cl.Matrix:
        both = self.enter(x, mlp)
        width = both.shape[-1] // 2
        return self.leave(self.architecture.activation(both[..., :width]) * both[..., width:], mlp)

    def logits(self, x: cl.Matrix) -> cl.Matrix:
        logits = cl.linear(self.norm(x, self.final_norm), self.head)
        cap = self.architecture.logit_cap
        return logits if cap is None else cl.tanh(logits / cap) * cap


def require_sizes(architecture: llama_config.Architecture, arrays: Mapping[str, Any]) -> None:
    for part, heads in (("q", architecture.heads), ("k", architecture.key_heads)):
        if len(arrays[f"layers.0.self_attn.{part}_proj.weight"]) != heads * architecture.head_size:
            raise ValueError(
                f"{part}_proj does not fit num_attention_heads, num_key_value_heads and "
                f"head_dim, which give it {heads} heads of {architecture.head_size}."
            )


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
        self.cos, self.sin = {}, {}
        for window, frequencies in model.architecture.frequencies.items():
            angles = positions.astype(np.float32)[..., None, None, None] * frequencies
            self.cos[window] = cl.asarray(np.cos(angles)).astype(dtype)
            self.sin[window] = cl.asarray(np.sin(angles) * [[-1], [1]]).astype(dtype)
        shape = (2, *positions.shape, model.architecture.key_heads, model.architecture.head_size)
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
        x = model.embed(tokens)
        for layer, cache in zip(model.layers, self.caches, strict=True):
            x = x + self.attend(x, layer, cache, places, length)
            x = x + model.feed_forward(x, layer.mlp)
        logits = model.logits(x[:, -1])
        self.tokens[...] = self.sampling.choose(logits, self.is_seen)
        if self.is_seen is not None:
            self.is_seen |= self.tokens[:, None] == cl.arange(len(model.head), engine=self.engine)
        return logits

    def attend(
        self, x: cl.Matrix, layer: Layer, cache: cl.Matrix, places: Any, length: Any
    ) -> cl.Matrix:
        model, architecture, (batch, tokens, _) = self.model, self.model.architecture, x.shape
        qkv = model.enter(x, layer.attention).reshape(batch, tokens, -1, architecture.head_size)
        cos, sin = self.cos[layer.window], self.sin[layer.window]

        def rotate(heads: cl.Matrix, norm: cl.Matrix | None) -> cl.Matrix:
            halves = model.norm(heads, norm).reshape(*heads.shape[:3], 2, -1)
            turned = halves * cos[:, places] + halves[..., ::-1, :] * sin[:, places]
            return turned.reshape(heads.shape)

        keys, values = cache
        first_key, first_value = architecture.heads, architecture.heads + architecture.key_heads
        queries = rotate(qkv[:, :, :first_key], layer.query_norm)
        keys[:, places] = rotate(qkv[:, :, first_key:first_value], layer.key_norm)
        values[:, places] = qkv[:, :, first_value:]
        attended = cl.attention(
            *(part.transpose(0, 2, 1, 3) for part in (queries, keys, values)),
            causal=True,
            length=length,
            mask=self.is_text,
            window=layer.window,
            scale=architecture.score_scale,
        )
        merged = attended.transpose(0, 2, 1, 3).reshape(batch, tokens, -1)
        return model.leave(merged, layer.attention)

    def generate(self, ends: Collection[int] = ()) -> Iterator[dict[int, int]]:
        """Yields a new token for each sequence that has not yet had one of `ends`."""
        if not cl.isfinite(self.prefill()).all():
            raise SystemExit(
                "The model's logits are not finite. If its values overflow float16, use "
                "--dtype bfloat16 or float32."
            )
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
            config = llama_config.read(folder)
            tokenizer = checkpoint.read_tokenizer(folder)
            prompts = [checkpoint.encode(tokenizer, text) for text in options.prompt]
            longest = max(map(len, prompts))
            sampling, ends, count = generation.read(folder, options, longest)
            context = checkpoint.count(config, "max_position_embeddings")
            checkpoint.require_room(longest, count, context)
            llama_config.require_no_stray_window(config, longest + count - 1)
            model = Model(config, checkpoint.read_arrays(folder), checkpoint.DTYPES[options.dtype])
        if (highest := max(map(max, prompts))) >= len(model.embedding):
            raise SystemExit(f"The model lacks the token {tokenizer.id_to_token(highest)!r}.")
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
