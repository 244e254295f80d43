"""How the language models choose tokens and when they stop, as a checkpoint's settings say."""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cuelist as cl

if TYPE_CHECKING or __package__:
    from examples import checkpoint
else:  # run as a script
    import checkpoint

DEFAULT_TOKENS = 50
DEFAULT_TOP_K = 50  # in transformers, for a checkpoint that samples and gives no top_k

# The settings of transformers that change tokens and are not followed here, each with the values
# under which it does nothing. Those of the second table matter only to sampling.
_UNSET = """bad_words_ids begin_suppress_tokens constraints dola_layers force_words_ids max_time
    exponential_decay_length_penalty forced_bos_token_id forced_eos_token_id sequence_bias
    stop_strings suppress_tokens watermarking_config"""
_ZERO = """encoder_no_repeat_ngram_size min_length min_new_tokens no_repeat_ngram_size
    penalty_alpha"""
_ONE = "encoder_repetition_penalty guidance_scale num_beams num_return_sequences"
_FALSE = "force_bos_token_to_be_generated remove_invalid_values token_healing"
NOT_FOLLOWED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(_UNSET.split(), (None, [])),
    **dict.fromkeys(_ZERO.split(), (0,)),
    **dict.fromkeys(_ONE.split(), (1,)),
    **dict.fromkeys(_FALSE.split(), (False,)),
    "cache_implementation": ("dynamic", "static", "hybrid", "sliding_window", "offloaded"),
}
NOT_FOLLOWED_IN_SAMPLING: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "min_p"), (0,)),
    "top_h": (None,),
    "typical_p": (1,),
}


class Sampling(NamedTuple):
    """Draws among the `top_k` best tokens, and of those the fewest that have the share `top_p`."""

    temperature: float = 0.0
    top_k: int | None = None
    top_p: float = 1.0
    repetition_penalty: float = 1.0

    @property
    def penalises(self) -> bool:
        return self.repetition_penalty != 1

    def choose(self, logits: cl.Matrix, is_seen: cl.Matrix | None = None) -> cl.Matrix:
        """`is_seen` marks the tokens that the text already has, which the penalty applies to."""
        if is_seen is not None:
            logits, penalty = logits.astype(cl.float32), self.repetition_penalty
            lowered = cl.where(logits < 0, logits * penalty, logits / penalty)
            logits = cl.where(is_seen, lowered, logits)
        if not self.temperature:
            return cl.argmax(logits, -1)
        scores, vocabulary = logits.astype(cl.float32) / self.temperature, logits.shape[-1]
        if self.top_k is None and self.top_p == 1:
            return draw(scores)
        scores, tokens = cl.topk(scores, min(self.top_k or vocabulary, vocabulary))
        if self.top_p < 1:
            totals = cl.cumulative_sum(cl.softmax(scores), axis=-1, include_initial=True)
            scores = cl.where(totals[..., :-1] < self.top_p, scores, -math.inf)
        return cl.take_along_axis(tokens, draw(scores)[..., None], axis=-1)[..., 0]


GREEDY = Sampling()


def draw(scores: cl.Matrix) -> cl.Matrix:
    """The greatest score after Gumbel noise is a draw from the softmax of the scores."""
    return cl.argmax(scores - cl.log(-cl.log(cl.rand(scores.shape))), -1)


class Generation(NamedTuple):
    sampling: Sampling
    ends: list[int]
    most_tokens: int


def make_parser(description: str | None, model: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help="a hub name or a folder")
    parser.add_argument("--tokens", type=int, help="the most new tokens")
    parser.add_argument("--dtype", choices=checkpoint.DTYPES, default="float32")
    parser.add_argument("--json", action="store_true", help="print only the new ids and text")
    parser.add_argument("--temperature", type=float, help="0 takes the best token")
    parser.add_argument("--top-k", type=int, help="samples among this many best tokens")
    parser.add_argument("--top-p", type=float, help="and those that have this share")
    parser.add_argument("--seed", type=int, help="makes sampling repeatable")
    return parser


def check_options(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.tokens is not None and options.tokens < 1:
        parser.error(f"--tokens is at least 1; got {options.tokens}")
    if options.top_k is not None and options.top_k < 1:
        parser.error(f"--top-k is at least 1; got {options.top_k}")
    if options.top_p is not None and not 0 < options.top_p <= 1:
        parser.error(f"--top-p is above 0, and at most 1; got {options.top_p}")
    if options.temperature is not None and not 0 <= options.temperature < math.inf:
        parser.error(f"--temperature is 0 or more; got {options.temperature}")
    if options.seed is None:
        options.seed = int(np.random.default_rng().integers(2**63))
    elif not 0 <= options.seed < 2**64:
        parser.error(f"--seed is from 0 to 2**64 - 1; got {options.seed}")


def read(folder: Path, options: argparse.Namespace, prompt_length: int) -> Generation:
    """An option comes before the checkpoint's setting, as an argument of `generate` would."""
    config = _without_nulls(checkpoint.read_json(folder / "config.json"))
    if "text_config" in config:  # the text model supplies what a multimodal one leaves out
        config = _without_nulls(checkpoint.section(config, "text_config")) | config
    file = folder / checkpoint.GENERATION
    settings = _without_nulls(checkpoint.read_json(file)) if file.exists() else config
    checkpoint.require(settings, NOT_FOLLOWED)
    ends = settings.get("eos_token_id", config.get("eos_token_id"))
    ends = [] if ends is None else ends if isinstance(ends, list) else [ends]
    if any(type(end) is not int for end in ends):
        raise ValueError(f"eos_token_id holds token numbers; got {ends}.")
    count = options.tokens or min(DEFAULT_TOKENS, _most_tokens(settings, prompt_length))
    return Generation(_sampling(settings, options), ends, count)


def _without_nulls(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def _most_tokens(settings: Mapping[str, Any], prompt_length: int) -> int:
    if "max_new_tokens" in settings or "max_length" not in settings:
        return checkpoint.count(settings, "max_new_tokens", DEFAULT_TOKENS)
    room = checkpoint.count(settings, "max_length") - prompt_length
    if room < 1:
        raise SystemExit("The prompt already has this model's max_length. Pass --tokens.")
    return room


def _sampling(settings: Mapping[str, Any], options: argparse.Namespace) -> Sampling:
    penalty = checkpoint.positive(settings, "repetition_penalty", 1.0)
    by_default = checkpoint.switch(settings, "do_sample")
    is_asked = options.temperature or options.top_k or (options.top_p or 1) < 1
    if options.temperature == 0 or not (by_default or is_asked):
        return Sampling(repetition_penalty=penalty)
    checkpoint.require(settings, NOT_FOLLOWED_IN_SAMPLING)
    top_k = options.top_k or settings.get("top_k", DEFAULT_TOP_K * by_default)
    return Sampling(
        options.temperature or checkpoint.positive(settings, "temperature", 1.0),
        checkpoint.count({"top_k": top_k}, "top_k") if top_k else None,  # 0 means no limit
        options.top_p or min(checkpoint.positive(settings, "top_p", 1.0), 1.0),
        penalty,
    )
