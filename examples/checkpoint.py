"""What the language models share: reading a checkpoint as transformers saves it, and text."""

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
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
GENERATION = "generation_config.json"


def make_parser(description: str | None, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help="a hub name or a folder")
    parser.add_argument("--tokens", type=int, default=50, help="the most new tokens")
    parser.add_argument("--dtype", choices=DTYPES, default="float32")
    parser.add_argument("--json", action="store_true", help="print only the new ids and text")
    return parser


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
    except (OSError, ValueError, SafetensorError) as error:
        raise SystemExit(f"Cannot read the model in {folder}: {error}") from None


def read_config(folder: Path, supported: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
    require(config, supported)
    return config


def require(config: Mapping[str, Any], supported: Mapping[str, tuple[Any, ...]]) -> None:
    for key, values in supported.items():
        if config.get(key, values[0]) not in values:
            choices = " or ".join(map(repr, values))
            raise SystemExit(f"This model's {key} is {config[key]!r}; only {choices} is supported.")


def read_tokenizer(folder: Path) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    return tokenizer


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
    if not text or not prompt:
        raise SystemExit("The prompt is empty. Give some text to continue.")
    if room < 1:
        raise SystemExit(f"The prompt has {len(prompt)} tokens, but the context is {context}.")
    if new_tokens > room:
        raise SystemExit(f"After this prompt, the context of {context} allows --tokens {room}.")
    return prompt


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
