"""The families of models that llama.py reads, and what a config.json means for each of them."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import cuelist as cl

if TYPE_CHECKING or __package__:
    from examples import checkpoint
else:  # run as a script
    import checkpoint

Config = Mapping[str, Any]

FULL, SLIDING = "full_attention", "sliding_attention"
ACTIVATIONS: dict[str, Callable[[cl.Matrix], cl.Matrix]] = {
    "silu": cl.silu,
    "swish": cl.silu,
    "gelu_pytorch_tanh": cl.gelu,
}
ROPE: dict[str, tuple[Any, ...]] = {
    "rope_type": ("default", "linear", "llama3"),
    "partial_rotary_factor": (1.0, None),
}


class Family(NamedTuple):
    """How the models of one `model_type` differ from Llama."""

    # Values for the settings that config.json leaves out. They are those of transformers. A family
    # has an optional setting, such as a bias or a window, only if that setting is listed here.
    defaults: Config
    # Settings that are refused unless they have one of these values.
    supported: Mapping[str, tuple[Any, ...]] = {}
    activation_key: str = "hidden_act"
    always_has_qkv_bias: bool = False
    # Each head of the queries and keys is normalised, before the rotary embedding.
    has_head_norms: bool = False
    # The results of attention and of the MLP are normalised, before they join the residual.
    has_output_norms: bool = False
    # A norm multiplies by 1 + weight, in float32.
    has_zero_centred_norms: bool = False
    # Embeddings are multiplied by the square root of their width.
    scales_embedding: bool = False


_COMMON = {
    "hidden_act": "silu",
    "rms_norm_eps": 1e-6,
    "rope_theta": 10_000,
    "tie_word_embeddings": False,
}
_MISTRAL = _COMMON | {"num_key_value_heads": 8, "sliding_window": 4096}
_QWEN = _COMMON | {
    "num_key_value_heads": 32,
    "use_sliding_window": False,
    "sliding_window": 4096,
    "max_window_layers": 28,
}
# Published checkpoints with a vision model leave out most of these.
_GEMMA_3 = {
    "hidden_size": 2304,
    "num_hidden_layers": 26,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "max_position_embeddings": 131_072,
    "hidden_activation": "gelu_pytorch_tanh",
    "rms_norm_eps": 1e-6,
    "rope_theta": 1_000_000,
    "rope_local_base_freq": 10_000,
    "tie_word_embeddings": True,
    "attention_bias": False,
    "query_pre_attn_scalar": 256,
    "sliding_window": 4096,
    "sliding_window_pattern": 6,
    "final_logit_softcapping": None,
}
FAMILIES = {
    "llama": Family(_COMMON | {"attention_bias": False, "mlp_bias": False}),
    "mistral": Family(_MISTRAL),
    "ministral": Family(_MISTRAL),
    "qwen2": Family(_QWEN, always_has_qkv_bias=True),
    "qwen3": Family(_QWEN | {"head_dim": 128, "attention_bias": False}, has_head_norms=True),
    "gemma3_text": Family(
        _GEMMA_3,
        # transformers drops a cap on the scores, though a model that has one was trained with it.
        {"attn_logit_softcapping": (None,), "use_bidirectional_attention": (False, None)},
        activation_key="hidden_activation",
        has_head_norms=True,
        has_output_norms=True,
        has_zero_centred_norms=True,
        scales_embedding=True,
    ),
}
# The types of checkpoint that also hold a vision model, each with the type of its text model.
MULTIMODAL = {"gemma3": "gemma3_text"}


class Architecture(NamedTuple):
    """All that config.json says about the arithmetic of one model."""

    family: Family
    heads: int
    key_heads: int
    head_size: int
    epsilon: float
    activation: Callable[[cl.Matrix], cl.Matrix]
    is_tied: bool
    has_attention_bias: bool
    has_mlp_bias: bool
    score_scale: float | None
    logit_cap: float | None
    # For each layer, how many tokens it looks back over, or None for all of them.
    windows: list[int | None]
    # The rotary frequencies of the layers that have each of those windows.
    frequencies: dict[int | None, Any]


def read(folder: Path) -> dict[str, Any]:
    """The settings of the text model, with defaults for those that config.json leaves out."""
    config = checkpoint.read_config(folder, {"model_type": (*FAMILIES, *MULTIMODAL)})
    if config.setdefault("model_type", "llama") in MULTIMODAL:
        config = _text_config(config)
    family = FAMILIES[config["model_type"]]
    checkpoint.require(config, {**family.supported, family.activation_key: tuple(ACTIVATIONS)})
    return {**family.defaults, **config}


def _text_config(outer: Config) -> dict[str, Any]:
    kind, text = MULTIMODAL[outer["model_type"]], checkpoint.section(outer, "text_config")
    # transformers drops the cap on the logits when the text model is part of a larger one.
    supported = {"model_type": (kind,), "final_logit_softcapping": (None,)}
    checkpoint.require(text, {**supported, **checkpoint.EVERY_MODEL})
    # The head belongs to the outer model, so that model says whether it is tied.
    return text | {
        "model_type": kind,
        "tie_word_embeddings": checkpoint.switch(outer, "tie_word_embeddings", True),
    }


def architecture(config: Config) -> Architecture:
    """Checks and interprets the settings that `read` gave."""
    family = FAMILIES[config["model_type"]]
    given = {key: value for key, value in config.items() if value is not None}

    def has(key: str) -> bool:
        return key in family.defaults

    heads, width = (checkpoint.count(config, key) for key in ("num_attention_heads", "hidden_size"))
    head_size = checkpoint.count(given, "head_dim", width // heads)
    windows = _windows(config, family)
    score_scale = logit_cap = None
    if has("query_pre_attn_scalar"):
        score_scale = checkpoint.positive(config, "query_pre_attn_scalar") ** -0.5
    if has("final_logit_softcapping") and "final_logit_softcapping" in given:
        logit_cap = checkpoint.positive(config, "final_logit_softcapping")
    if has("rope_local_base_freq"):
        ropes = _rope_for_each_layer_type(config)
    else:
        ropes = dict.fromkeys((FULL, SLIDING), _rope_for_all_layers(config))
    return Architecture(
        family=family,
        heads=heads,
        key_heads=checkpoint.count(given, "num_key_value_heads", heads),
        head_size=head_size,
        epsilon=checkpoint.positive(config, "rms_norm_eps"),
        activation=ACTIVATIONS[config[family.activation_key]],
        is_tied=checkpoint.switch(config, "tie_word_embeddings"),
        has_attention_bias=has("attention_bias") and checkpoint.switch(config, "attention_bias"),
        has_mlp_bias=has("mlp_bias") and checkpoint.switch(config, "mlp_bias"),
        score_scale=score_scale,
        logit_cap=logit_cap,
        windows=windows,
        frequencies={
            window: _frequencies(config, ropes[SLIDING if window else FULL], head_size)
            for window in dict.fromkeys(windows)
        },
    )


def _windows(config: Config, family: Family) -> list[int | None]:
    layers, types = checkpoint.count(config, "num_hidden_layers"), config.get("layer_types")
    may_slide = "sliding_window" in family.defaults and config["sliding_window"] is not None
    if "use_sliding_window" in family.defaults:
        may_slide &= checkpoint.switch(config, "use_sliding_window")
    window = checkpoint.count(config, "sliding_window") if may_slide else None
    if types is None and "sliding_window_pattern" in family.defaults:
        period = checkpoint.count(config, "sliding_window_pattern")
        types = [SLIDING if number % period else FULL for number in range(1, layers + 1)]
    elif types is None:
        first = 0
        if "max_window_layers" in family.defaults:
            first = checkpoint.count(config, "max_window_layers", least=0)
        types = [SLIDING if window and number >= first else FULL for number in range(layers)]
    known = [FULL, SLIDING] if window else [FULL]
    if not isinstance(types, list) or len(types) != layers or any(t not in known for t in types):
        raise ValueError(
            f"With a sliding_window of {window}, layer_types has {' or '.join(known)} for each "
            f"of {layers} layers; got {types}."
        )
    return [window if layer_type == SLIDING else None for layer_type in types]


def require_no_stray_window(config: Config, length: int) -> None:
    """Llama has no window. Given one, transformers applies it to new tokens but not to a prompt."""
    has_windows = "sliding_window" in FAMILIES[config["model_type"]].defaults
    if not has_windows and config.get("sliding_window") is not None:
        window = checkpoint.count(config, "sliding_window")
        if length > window:
            raise SystemExit(
                f"A Llama model has no sliding_window, but this one gives {window}, which the "
                "text would outgrow. Remove it from config.json, or make the model_type 'mistral'."
            )


def _rope_for_all_layers(config: Config) -> dict[str, Any]:
    """Older files have `rope_theta` and `rope_scaling`. Newer ones have `rope_parameters`."""
    rope = {"rope_theta": config["rope_theta"]}
    if key := next(filter(config.get, ("rope_scaling", "rope_parameters")), None):
        rope |= checkpoint.section(config, key)
        if FULL in rope or SLIDING in rope:
            raise ValueError(f"{key} is given for each type of layer, but this model has one set.")
    if (original := "original_max_position_embeddings") in config:
        rope[original] = config[original]
    return rope


def _rope_for_each_layer_type(config: Config) -> dict[str, dict[str, Any]]:
    """Older files have two bases, and a `rope_scaling` that is for full attention only."""
    ropes = {
        FULL: {"rope_theta": config["rope_theta"]},
        SLIDING: {"rope_theta": config["rope_local_base_freq"]},
    }
    if config.get("rope_parameters"):
        sets = checkpoint.section(config, "rope_parameters")
        if not sets.keys() <= ropes.keys():
            raise ValueError(f"rope_parameters has the keys {FULL} and {SLIDING}; got {[*sets]}.")
        for layer_type in filter(sets.get, ropes):
            ropes[layer_type] |= checkpoint.section(sets, layer_type)
    if config.get("rope_scaling"):
        scaling = checkpoint.section(config, "rope_scaling")
        if "rope_type" not in scaling:  # transformers would then leave the scaling out
            raise ValueError("rope_scaling has no rope_type. If it has a 'type', rename that.")
        ropes[FULL] |= scaling
    return ropes


def _frequencies(config: Config, rope: Config, head_size: int) -> Any:
    """In float32, as the models were trained."""
    rope = {
        "rope_type": rope.get("type", "default"),
        "partial_rotary_factor": config.get("partial_rotary_factor"),
        **rope,
    }
    checkpoint.require(rope, ROPE)
    exponents = np.arange(0, head_size, 2, dtype=np.float32) / head_size
    plain = 1 / np.float32(checkpoint.positive(rope, "rope_theta")) ** exponents
    if rope["rope_type"] == "default":
        return plain
    kept: Any = 0.0
    if rope["rope_type"] == "llama3":  # stretches only the waves that are long for the old context
        context = checkpoint.count(config, "max_position_embeddings")
        original = checkpoint.count(rope, "original_max_position_embeddings", context)
        turns = original * plain / (2 * math.pi)
        low, high = (checkpoint.positive(rope, f"{end}_freq_factor") for end in ("low", "high"))
        kept = np.clip((turns - low) / (high - low), 0, 1)
    return kept * plain + (1 - kept) * plain / checkpoint.positive(rope, "factor")
