"""What the language models share: reading a checkpoint as transformers saves it, and text."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors import SafetensorError
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import cuelist as cl

DTYPES = {"float32": cl.float32, "bfloat16": cl.bfloat16, "float16": cl.float16}
INDEX = "model.safetensors.index.json"
FILES = ["config.json", "tokenizer.json", "model*.safetensors"]
GENERATION = "generation_config.json"
# transformers heeds these in the configuration of any model.
EVERY_MODEL: dict[str, tuple[Any, ...]] = {
    "attention_chunk_size": (None,),
    "is_causal": (True,),
    "per_layer_config": (None, {}),
    "quantization_config": (None,),
    "transformers_weights": (None, "model.safetensors", INDEX),
}


def find_model(name: str) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        disable_progress_bars()
        try:
            folder = Path(snapshot_download(name, allow_patterns=[*FILES, INDEX, GENERATION]))
        except (OSError, ValueError) as error:
            cause = str(error).strip().splitlines()[0]
            raise SystemExit(f"{name!r} is no folder, and the hub gave no model: {cause}") from None
    if missing := [pattern for pattern in FILES if not any(folder.glob(pattern))]:
        raise SystemExit(f"The model {name!r} lacks {', '.join(missing)}.")
    return folder


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turns whatever is wrong with the model's files into one line."""
    try:
        yield
    except KeyError as error:
        raise SystemExit(f"The model in {folder} lacks {error}.") from None
    except (OSError, ValueError) as error:
        raise SystemExit(f"Cannot read the model in {folder}: {error}") from None


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, SafetensorError) as error:
        raise ValueError(f"{file.name} is broken: {error}") from None


def read_json(file: Path) -> dict[str, Any]:
    with _naming(file):
        settings = json.loads(file.read_bytes())
        if not isinstance(settings, dict):
            raise ValueError("it holds no JSON object.")
    return settings


def read_config(folder: Path, supported: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    require(config, {**supported, **EVERY_MODEL})
    return config


def require(config: Mapping[str, Any], supported: Mapping[str, tuple[Any, ...]]) -> None:
    for key, values in supported.items():
        if config.get(key, values[0]) not in values:
            choices = " or ".join(map(repr, values))
            raise SystemExit(f"This model's {key} is {config[key]!r}; only {choices} is supported.")


def positive(config: Mapping[str, Any], key: str, default: float | None = None) -> float:
    """Like `count`, it takes the default only if the key is absent. A null is an error."""
    value = config[key] if default is None else config.get(key, default)
    if type(value) not in (int, float) or not 0 < value < math.inf:
        raise ValueError(f"{key} is a number above 0; got {json.dumps(value)}.")
    return float(value)


def count(config: Mapping[str, Any], key: str, default: int | None = None, least: int = 1) -> int:
    value = config[key] if default is None else config.get(key, default)
    if type(value) is not int or value < least:
        raise ValueError(f"{key} is an integer from {least} up; got {json.dumps(value)}.")
    return value


def switch(config: Mapping[str, Any], key: str, default: bool = False) -> bool:
    value = config.get(key, default)
    if value not in (True, False):
        raise ValueError(f"{key} is true or false; got {json.dumps(value)}.")
    return bool(value)


def section(config: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = config[key]
    if not isinstance(value, dict):
        raise ValueError(f"{key} is a JSON object; got {json.dumps(value)}.")
    return value


def embedding_and_head(arrays: Mapping[str, Any], name: str, is_tied: bool) -> tuple[str, str]:
    """The names of these two weights, which are the same if the model shares one.

    A tied weight may be stored under either name. If both are stored and they differ,
    transformers leaves them untied, whatever the configuration says.
    """
    head = "lm_head.weight"
    if is_tied and name not in arrays and head in arrays:
        return head, head
    if is_tied and (head not in arrays or np.array_equal(arrays[name], arrays[head])):
        return name, name
    return name, head


def read_tokenizer(folder: Path) -> Tokenizer:
    with _naming(file := folder / "tokenizer.json"):
        tokenizer: Tokenizer = Tokenizer.from_buffer(file.read_text("utf-8-sig").encode())
    return tokenizer


def read_arrays(folder: Path) -> dict[str, Any]:
    """As in transformers, a whole file comes first, and then the shards that an index lists."""
    whole, index = folder / "model.safetensors", folder / INDEX
    if whole.exists():
        files = {whole}
    elif index.exists():
        files = {folder / name for name in section(read_json(index), "weight_map").values()}
    else:
        files = set(folder.glob("model*.safetensors"))
    arrays: dict[str, Any] = {}
    for file in sorted(files):
        with _naming(file):
            shard = load_file(file)
        if repeated := sorted(shard.keys() & arrays.keys()):
            raise ValueError(
                f"{repeated[0]} is in {file.name} and in another file. Remove the stale one."
            )
        arrays |= shard
    return arrays


def encode(tokenizer: Tokenizer, text: str) -> list[int]:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    prompt: list[int] = tokenizer.encode(text).ids
    if not text or not prompt:
        raise SystemExit("The prompt is empty. Give some text to continue.")
    return prompt


def require_room(prompt_length: int, new_tokens: int, context: int) -> None:
    room = context - prompt_length + 1  # the last new token is never read
    if room < 1:
        raise SystemExit(f"The prompt has {prompt_length} tokens, but the context is {context}.")
    if new_tokens > room:
        raise SystemExit(f"After this prompt, the context of {context} allows --tokens {room}.")


def continuation(tokenizer: Tokenizer, old: list[int], new: list[int]) -> str:
    text: str = tokenizer.decode(old + new)
    return text[len(tokenizer.decode(old)) :]


def stream(tokenizer: Tokenizer, prompt: str, tokens: Iterable[int]) -> None:
    print(prompt, end="", flush=True)
    # Some tokenizers drop the space that starts a text, so new tokens are decoded after old ones.
    printed, unprinted, times = tokenizer.encode(prompt).ids, [], [perf_counter()]
    for token in tokens:
        times.append(perf_counter())
        unprinted.append(token)
        text = continuation(tokenizer, printed, unprinted)
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):  # a character may span tokens
            print(text, end="", flush=True)
            printed, unprinted = unprinted if text.strip() else printed + unprinted, []
    print(continuation(tokenizer, printed, unprinted), flush=True)
    timed = times[1:] if len(times) > 2 else times  # the first token waits for the whole prompt
    print(f"{(len(timed) - 1) / (timed[-1] - timed[0]):,.1f} tokens per second", file=sys.stderr)
