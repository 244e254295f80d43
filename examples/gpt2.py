"""Greedy text from GPT-2. One replayed plan reads a token and chooses the next."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import cuelist as cl

DTYPES = {"float32": cl.float32, "bfloat16": cl.bfloat16, "float16": cl.float16}
INDEX = "model.safetensors.index.json"
FILES = ["config.json", "tokenizer.json", "model*.safetensors"]
ARCHITECTURE = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "tie_word_embeddings": True,
}
LAYER_PARTS = ("ln_1", "attn.c_attn", "attn.c_proj", "ln_2", "mlp.c_fc", "mlp.c_proj")
PAST_THE_PROMPT = -1


class Model:
    """The weights on the current engine, from a configuration and arrays as transformers saves."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, Any], dtype: Any) -> None:
        arrays = {name.removeprefix("transformer."): values for name, values in arrays.items()}
        if "lm_head.weight" in arrays:  # tied weights may be stored under either name
            arrays.setdefault("wte.weight", arrays["lm_head.weight"])

        def load(name: str) -> cl.Matrix:
            return cl.asarray(arrays[name]).astype(dtype)

        def weight_and_bias(part: str) -> tuple[cl.Matrix, cl.Matrix]:
            # Checkpoints hold [K, N]. A product of one row is fastest on [N, K].
            return load(f"{part}.weight").T.copy(), load(f"{part}.bias")

        self.heads, self.epsilon = config["n_head"], config["layer_norm_epsilon"]
        self.embedding, self.positions = load("wte.weight"), load("wpe.weight")
        self.final_norm = weight_and_bias("ln_f")
        self.layers = [
            [weight_and_bias(f"h.{number}.{part}") for part in LAYER_PARTS]
            for number in range(config["n_layer"])
        ]

    def logits(self, x: cl.Matrix) -> cl.Matrix:
        x = cl.layer_norm(x, *self.final_norm, self.epsilon)
        if x.dtype == cl.float32:
            return cl.linear(x, self.embedding)
        # Logits lie near -100, where bfloat16 counts in halves and the best tokens would tie.
        # This is still one kernel that reads 16-bit weights, but its result is float32.
        return cl.sum(self.embedding.astype(cl.float32) * x, axis=1)


class Decoder:
    """All that carries over from token to token, for up to `capacity` of them, and the plan."""

    def __init__(self, model: Model, capacity: int) -> None:
        self.model, self.engine = model, model.embedding.engine
        width, dtype = model.embedding.shape[1], model.embedding.dtype
        # A row holds the query too, so that the product stores it whole, in the same launch.
        self.caches = [cl.zeros((capacity, 3 * width), dtype) for _ in model.layers]
        self.prompt = cl.empty(capacity + 1, cl.int64)
        self.token, self.position, self.length = (cl.empty((), cl.int64) for _ in range(3))
        self.plan = self.engine.capture(self.step)

    def start(self, prompt: Sequence[int]) -> None:
        self.prompt[...] = [*prompt, *[PAST_THE_PROMPT] * (len(self.prompt) - len(prompt))]
        self.token[...], self.position[...], self.length[...] = prompt[0], 0, 1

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
        best, given = cl.argmax(logits), self.prompt[self.length]
        self.token[...] = cl.where(given == PAST_THE_PROMPT, best, given)
        self.position += 1
        self.length += 1
        return logits

    def generate(self, prompt: Sequence[int], count: int, end: int | None = None) -> Iterator[int]:
        """Yields `count` new tokens, or fewer if the last is `end`."""
        self.start(prompt)
        for number in range(count):
            self.engine.submit(self.plan, repeat=1 if number else len(prompt))
            yield (token := int(self.token))
            if token == end:
                return


def find_model(name: str) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        disable_progress_bars()
        try:
            folder = Path(snapshot_download(name, allow_patterns=[*FILES, INDEX]))
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise SystemExit(f"{name!r} is no folder, and the hub gave no model: {cause}") from None
    if missing := [pattern for pattern in FILES if not any(folder.glob(pattern))]:
        raise SystemExit(f"The model {name!r} lacks {', '.join(missing)}.")
    return folder


def read_config(folder: Path) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    for key, supported in ARCHITECTURE.items():
        if config.get(key, supported) != supported:
            raise SystemExit(f"This model's {key} is {config[key]!r}; GPT-2's is {supported!r}.")
    return config


def read_arrays(folder: Path) -> dict[str, Any]:
    """As in transformers, a whole file comes first, and then the shards that an index lists."""
    whole, index = folder / "model.safetensors", folder / INDEX
    if whole.exists():
        files = {whole}
    elif index.exists():
        files = {folder / name for name in json.loads(index.read_bytes())["weight_map"].values()}
    else:
        files = set(folder.glob("model*.safetensors"))
    arrays: dict[str, Any] = {}
    for file in sorted(files):
        shard = load_file(file)
        if repeated := sorted(shard.keys() & arrays.keys()):
            raise ValueError(
                f"{repeated[0]} is in {file.name} and in another file. Remove the stale one."
            )
        arrays |= shard
    return arrays


def encode(tokenizer: Tokenizer, text: str, new_tokens: int, context: int) -> list[int]:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    prompt: list[int] = tokenizer.encode(text).ids
    room = context - len(prompt) + 1  # the last new token is never read
    if not prompt:
        raise SystemExit("The prompt is empty. Give some text to continue.")
    if room < 1:
        raise SystemExit(f"The prompt has {len(prompt)} tokens, but the context is {context}.")
    if new_tokens > room:
        raise SystemExit(f"After this prompt, the context of {context} allows --tokens {room}.")
    return prompt


def stream(tokenizer: Tokenizer, prompt: str, tokens: Iterable[int]) -> None:
    print(prompt, end="", flush=True)
    unprinted, times = [], [perf_counter()]
    for token in tokens:
        times.append(perf_counter())
        unprinted.append(token)
        text = tokenizer.decode(unprinted)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):  # a character may span tokens
            print(text, end="", flush=True)
            unprinted.clear()
    print(tokenizer.decode(unprinted), flush=True)
    timed = times[1:] if len(times) > 2 else times  # the first token waits for the whole prompt
    print(f"{(len(timed) - 1) / (timed[-1] - timed[0]):,.1f} tokens per second", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2", help="a hub name or a folder")
    parser.add_argument("--prompt", required=True, help="the text to continue")
    parser.add_argument("--tokens", type=int, default=50, help="the most new tokens")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--json", action="store_true", help="print only the new ids and text")
    options = parser.parse_args(arguments)
    if options.tokens < 1:
        parser.error(f"--tokens is at least 1; got {options.tokens}")

    folder = find_model(options.model)
    with cl.Engine():
        try:
            config = read_config(folder)
            tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
            prompt = encode(tokenizer, options.prompt, options.tokens, config["n_positions"])
            model = Model(config, read_arrays(folder), DTYPES[options.dtype])
        except KeyError as error:
            raise SystemExit(f"The model in {folder} lacks {error}.") from None
        except (OSError, ValueError, SafetensorError) as error:
            raise SystemExit(f"Cannot read the model in {folder}: {error}") from None
        decoder = Decoder(model, len(prompt) + options.tokens - 1)
        tokens = decoder.generate(prompt, options.tokens, config.get("eos_token_id"))
        if options.json:
            ids = list(tokens)
            print(json.dumps({"ids": ids, "text": tokenizer.decode(ids)}))
        else:
            stream(tokenizer, options.prompt, tokens)


if __name__ == "__main__":
    main()
