"""Text from GPT-2. One replayed plan reads a token and chooses the next."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cuelist as cl

if TYPE_CHECKING or __package__:
    from examples import checkpoint, generation
else:  # run as a script
    import checkpoint
    import generation

ARCHITECTURE: dict[str, tuple[Any, ...]] = {
    "model_type": ("gpt2",),
    "activation_function": ("gelu_new",),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "sliding_window": (None,),
    "layer_types": (None,),
}
# transformers takes these names too, and they come first.
OTHER_NAMES = {
    "num_attention_heads": "n_head",
    "num_hidden_layers": "n_layer",
    "max_position_embeddings": "n_positions",
}
LAYER_PARTS = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
PAST_THE_PROMPT = -1
DTYPES, find_model, read_arrays = checkpoint.DTYPES, checkpoint.find_model, checkpoint.read_arrays
encode, stream = checkpoint.encode, checkpoint.stream


class Model:
    """The weights on the current engine, from a configuration and arrays as transformers saves."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, Any], dtype: Any) -> None:
        arrays = {name.removeprefix("transformer."): values for name, values in arrays.items()}
        is_tied = checkpoint.switch(config, "tie_word_embeddings", True)
        embedding, head = checkpoint.embedding_and_head(arrays, "wte.weight", is_tied)

        def load(name: str) -> cl.Matrix:
            return cl.asarray(arrays[name]).astype(dtype)

        def weight_and_bias(part: str) -> tuple[cl.Matrix, cl.Matrix]:
            # Checkpoints hold [K, N]. A product of one row is fastest on [N, K].
            return load(f"{part}.weight").T.copy(), load(f"{part}.bias")

        self.heads = checkpoint.count(config, "n_head")
        self.epsilon = checkpoint.positive(config, "layer_norm_epsilon", 1e-5)
        self.embedding, self.positions = load(embedding), load("wpe.weight")
        self.head = self.embedding if head == embedding else load(head)
        if (width := self.embedding.shape[1]) % self.heads:
            raise ValueError(f"n_head is {self.heads}, which does not divide the width of {width}.")
        self.final_norm = weight_and_bias("ln_f")
        self.layers = [
            [weight_and_bias(f"h.{number}.{part}") for part in LAYER_PARTS]
            for number in range(checkpoint.count(config, "n_layer"))
        ]

    def logits(self, x: cl.Matrix) -> cl.Matrix:
        x = cl.layer_norm(x, *self.final_norm, self.epsilon)
        if x.dtype == cl.float32:
            return cl.linear(x, self.head)
        # Logits lie near -100, where bfloat16 counts in halves and the best tokens would tie.
        # This is still one kernel that reads 16-bit weights, but its result is float32.
        return cl.sum(self.head.astype(cl.float32) * x, axis=1)


class Decoder:
    """All that carries over from token to token, for up to `capacity` of them, and the plan."""

    def __init__(
        self, model: Model, capacity: int, sampling: generation.Sampling = generation.GREEDY
    ) -> None:
        self.model, self.engine, self.sampling = model, model.embedding.engine, sampling
        width, dtype = model.embedding.shape[1], model.embedding.dtype
        # A row holds the query too, so that the product stores it whole, in the same launch.
        self.caches = [cl.zeros((capacity, 3 * width), dtype) for _ in model.layers]
        self.prompt = cl.empty(capacity + 1, cl.int64)
        self.token, self.position, self.length = (cl.empty((), cl.int64) for _ in range(3))
        self.is_seen = cl.empty(len(model.head), cl.bool) if sampling.penalises else None
        self.plan = self.engine.capture(self.step)

    def start(self, prompt: Sequence[int]) -> None:
        self.prompt[...] = [*prompt, *[PAST_THE_PROMPT] * (len(self.prompt) - len(prompt))]
        self.token[...], self.position[...], self.length[...] = prompt[0], 0, 1
        if self.is_seen is not None:
            self.is_seen[...] = False

    def step(self) -> cl.Matrix:
        """Records the reading of one token and the choice of the next, and gives the logits."""
        model = self.model
        x = model.embedding[self.token] + model.positions[self.position]
        for layer, cache in zip(model.layers, self.caches, strict=True):
            norm_1, project, merge, norm_2, expand, contract = layer
            row = cl.linear(cl.layer_norm(x, *norm_1, model.epsilon), *project)
            cache[self.position] = row
            query = row.reshape(3, model.heads, 1, -1)[0]
            _, keys, values = cache.reshape(len(cache), 3, model.heads, -1).transpose(1, 2, 0, 3)
            attended = cl.attention(query, keys, values, length=self.length)
            x = x + cl.linear(attended.reshape(-1), *merge)
            hidden = cl.linear(cl.layer_norm(x, *norm_2, model.epsilon), *expand, activation="gelu")
            x = x + cl.linear(hidden, *contract)
        logits = model.logits(x)
        if self.is_seen is not None:
            self.is_seen[self.token] = True
        chosen, given = self.sampling.choose(logits, self.is_seen), self.prompt[self.length]
        self.token[...] = cl.where(given == PAST_THE_PROMPT, chosen, given)
        self.position += 1
        self.length += 1
        return logits

    def generate(
        self, prompt: Sequence[int], count: int, ends: Collection[int] = ()
    ) -> Iterator[int]:
        """Yields `count` new tokens, or fewer if the last is one of `ends`."""
        self.start(prompt)
        for number in range(count):
            self.engine.submit(self.plan, repeat=1 if number else len(prompt))
            yield (token := int(self.token))
            if token in ends:
                return


def read_config(folder: Path) -> dict[str, Any]:
    config = checkpoint.read_config(folder, ARCHITECTURE)
    return config | {own: config[other] for other, own in OTHER_NAMES.items() if other in config}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = generation.make_parser(__doc__, "openai-community/gpt2")
    parser.add_argument("--prompt", required=True, help="the text to continue")
    options = parser.parse_args(arguments)
    generation.check_options(parser, options)

    folder = find_model(options.model)
    with cl.Engine(seed=options.seed):
        with checkpoint.reading(folder):
            config, tokenizer = read_config(folder), checkpoint.read_tokenizer(folder)
            prompt = encode(tokenizer, options.prompt)
            sampling, ends, count = generation.read(folder, options, len(prompt))
            checkpoint.require_room(len(prompt), count, checkpoint.count(config, "n_positions"))
            model = Model(config, read_arrays(folder), DTYPES[options.dtype])
        decoder = Decoder(model, len(prompt) + count - 1, sampling)
        tokens = decoder.generate(prompt, count, ends)
        if options.json:
            ids = list(tokens)
            print(json.dumps({"ids": ids, "text": tokenizer.decode(ids)}))
        else:
            stream(tokenizer, options.prompt, tokens)


if __name__ == "__main__":
    main()
