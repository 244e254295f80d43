"""A checkpoint's setting that changes tokens is followed as in transformers, or refused by name."""

import json
import re

import pytest
import transformers
from safetensors.numpy import load_file, save_file

from examples import checkpoint, generation, gpt2, llama, llama_config
from tests.examples.test_llama import LLAMA_3, generated_by_transformers, random_model
from tests.support.tokenizer import byte_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")  # those of transformers

PROMPTS = ["The capital of France is", "Hi"]
SMALL = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 32, "eos_token_id": None}
MIXED = ["sliding_attention", "full_attention"]
# With these, a random Gemma's text depends on its context. Otherwise it repeats one token.
GEMMA_3 = {"initializer_range": 0.05, "query_pre_attn_scalar": 1, "layer_types": MIXED}
LINEAR = {"rope_type": "linear", "factor": 8.0}


class Checkpoint:
    """A tiny random model in a folder."""

    def __init__(self, folder, kind, capsys):
        self.folder, self.capsys = folder, capsys
        self.example, self.prompts = (gpt2, PROMPTS[:1]) if kind == "gpt2" else (llama, PROMPTS)
        options = SMALL | {"initializer_range": 0.2, "head_dim": 8}
        if kind.startswith("gemma3"):
            options |= GEMMA_3
        random_model(folder, kind, options)
        byte_tokenizer().save(str(folder / "tokenizer.json"))

    def change(self, file, **settings):
        path = self.folder / file
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))

    def ours(self, options="--tokens 8"):
        prompts = [word for prompt in self.prompts for word in ("--prompt", prompt)]
        self.example.main(["--model", str(self.folder), "--json", *prompts, *options.split()])
        return [json.loads(line)["ids"] for line in self.capsys.readouterr().out.splitlines()]

    def theirs(self):
        tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer())
        return [x["ids"] for x in generated_by_transformers(self.folder, tokenizer, self.prompts)]


@pytest.fixture
def make(tmp_path, capsys, monkeypatch):
    def made(kind, device="cpu"):
        monkeypatch.setenv("CUELIST_DEVICE", device)
        return Checkpoint(tmp_path, kind, capsys)

    return made


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("mistral", {"sliding_window": 3, "layer_types": MIXED}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 3, "layer_types": MIXED}),
        (
            "qwen2",
            {"use_sliding_window": True, "sliding_window": 3}
            | {"layer_types": None, "max_window_layers": 1},
        ),
        (
            "llama",
            {"original_max_position_embeddings": 4}
            | {
                "rope_scaling": {"rope_type": "llama3", "original_max_position_embeddings": 10**6}
                | LLAMA_3
            },
        ),
        ("qwen3", {"use_sliding_window": True, "sliding_window": 3, "layer_types": MIXED}),
        ("gemma3_text", {"sliding_window": 3, "layer_types": None, "sliding_window_pattern": 2}),
        ("gemma3_text", {"rope_parameters": None, "rope_theta": 3.0}),
        ("gemma3_text", {"rope_parameters": None, "rope_local_base_freq": 3.0}),
        ("gemma3_text", {"rope_parameters": None, "rope_scaling": LINEAR}),
        ("gemma3_text", {"rope_parameters": {"sliding_attention": LINEAR}}),
        ("gemma3_text", {"hidden_activation": "silu"}),
        ("gpt2", {"num_attention_heads": 1}),
    ],
)
def test_the_configuration_is_followed(make, kind, settings):
    model = make(kind)
    before = model.theirs()
    model.change("config.json", **settings)
    assert model.ours() == model.theirs() != before


@pytest.mark.parametrize("kind", llama_config.FAMILIES)
def test_the_defaults_are_those_of_transformers(kind):
    defaults = llama_config.FAMILIES[kind].defaults
    implicit = transformers.AutoConfig.for_model(kind)
    explicit = transformers.AutoConfig.for_model(kind, **defaults)
    assert implicit.to_dict().items() <= explicit.to_dict().items()


def test_a_multimodal_checkpoint_in_the_published_form(make):
    """Its text_config leaves out what is a default, and has the older names for the rest."""
    model = make("gemma3")
    text = {key: value for key, value in SMALL.items() if value}
    text |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    text |= {"head_dim": 8, "sliding_window": 3, "rope_scaling": LINEAR}
    model.change("config.json", text_config=text)
    (model.folder / checkpoint.GENERATION).unlink()
    ids = model.theirs()[0]
    assert model.ours() == model.theirs()
    early, late = list(dict.fromkeys(ids))[1:3]
    model.change("config.json", text_config=text | {"eos_token_id": early})
    assert model.ours()[0] == model.theirs()[0] == ids[: ids.index(early) + 1]
    model.change("config.json", eos_token_id=[255, late])
    assert model.ours()[0] == model.theirs()[0] == ids[: ids.index(late) + 1]


@pytest.mark.parametrize("prefix", ["language_model.model.", "model.language_model."])
def test_a_multimodal_checkpoint_may_have_a_head_of_its_own(make, rng, prefix):
    model = make("gemma3")
    model.change("config.json", tie_word_embeddings=False)
    with pytest.raises(SystemExit, match="lacks 'lm_head"):
        model.ours()
    arrays = load_file(file := model.folder / "model.safetensors")
    arrays = {re.sub(r".*language_model\.(model\.)?", prefix, k): v for k, v in arrays.items()}
    head = "lm_head.weight" if prefix.startswith("model") else "language_model.lm_head.weight"
    save_file(arrays | {head: rng.standard_normal((256, 32), "f4")}, file)
    assert model.ours() == model.theirs()


def test_an_overflow_of_float16_is_reported(make):
    model = make("gemma3_text")
    arrays = load_file(file := model.folder / "model.safetensors")
    arrays["model.layers.0.post_feedforward_layernorm.weight"][:] = 6e4
    save_file(arrays, file)
    assert model.ours() == model.theirs()
    with pytest.raises(SystemExit, match="--dtype bfloat16"):
        model.ours("--dtype float16")


def test_a_token_that_only_the_tokenizer_has_is_named(make):
    model, tokenizer = make("gemma3_text"), byte_tokenizer()
    tokenizer.add_special_tokens(["<image>"])
    tokenizer.save(str(model.folder / "tokenizer.json"))
    with pytest.raises(SystemExit, match="lacks the token '<image>'"):
        model.ours("--prompt <image>")


@pytest.mark.parametrize(("kind", "embedding"), [("llama", "embed_tokens"), ("gpt2", "wte")])
def test_a_stored_head_comes_before_tying(make, rng, kind, embedding):
    model = make(kind)
    model.change("config.json", tie_word_embeddings=True)
    arrays = load_file(file := model.folder / "model.safetensors")
    (shape,) = [values.shape for name, values in arrays.items() if embedding in name]
    save_file(arrays | {"lm_head.weight": rng.standard_normal(shape, "f4")}, file)
    assert model.ours() == model.theirs()


@pytest.mark.parametrize(("kind", "penalty"), [("llama", 0.6), ("gpt2", 1.5)])
def test_the_repetition_penalty_is_followed(make, device, kind, penalty):
    model = make(kind, device)
    before = model.theirs()
    model.change(checkpoint.GENERATION, repetition_penalty=penalty)
    assert model.ours() == model.theirs() != before


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_end_tokens_and_lengths_come_from_either_file(make, kind):
    model = make(kind)
    ids = model.theirs()[0]
    early, late = list(dict.fromkeys(ids))[1:3]
    model.change("config.json", eos_token_id=early)
    (model.folder / checkpoint.GENERATION).write_text("{}")
    assert model.ours()[0] == ids[: ids.index(early) + 1]
    model.change(checkpoint.GENERATION, eos_token_id=[late], max_length=len(PROMPTS[0]) + 1)
    assert model.ours()[0] == model.theirs()[0] == ids[: ids.index(late) + 1]
    assert model.ours("")[0] == ids[:1]
    model.change(checkpoint.GENERATION, max_new_tokens=2)
    assert model.ours("")[0] == ids[:2]


def test_without_a_file_for_generation_its_settings_are_in_the_configuration(make):
    model = make("llama")
    before = model.theirs()
    (model.folder / checkpoint.GENERATION).unlink()
    model.change("config.json", repetition_penalty=0.6)
    assert model.ours() == model.theirs() != before


def test_a_checkpoint_that_samples_does_so_until_an_option_says_otherwise(make, device):
    model = make("gpt2", device)
    model.change(checkpoint.GENERATION, do_sample=True, temperature=3.0, top_p=0.9)
    greedy, seeded = model.theirs(), "--tokens 8 --seed 1"
    assert model.ours(seeded) != greedy
    assert model.ours(f"{seeded} --temperature 0") == greedy


@pytest.mark.parametrize(
    ("settings", "options", "expected"),
    [
        ({"temperature": 0.5, "top_k": 3, "min_p": 0.1}, "", ()),
        ({"do_sample": True}, "", (1, 50)),
        ({"do_sample": True, "temperature": 0.5, "top_k": 0, "top_p": 0.8}, "", (0.5, None, 0.8)),
        ({"do_sample": True, "temperature": 0.5, "top_p": 0.8}, "--top-k 4 --top-p 1", (0.5, 4)),
        ({}, "--temperature 2", (2,)),
        ({}, "--top-p 0.5", (1, None, 0.5)),
    ],
)
def test_options_come_before_the_settings_for_sampling(tmp_path, settings, options, expected):
    parsed = generation.make_parser("", "").parse_args(options.split())
    (tmp_path / "config.json").write_text(json.dumps(settings))
    assert generation.read(tmp_path, parsed, 1).sampling == generation.Sampling(*expected)


def test_every_setting_of_transformers_is_accounted_for():
    followed = """do_sample temperature top_k top_p repetition_penalty eos_token_id max_length
        max_new_tokens"""
    # These concern speed, what `generate` returns, or only settings that are refused.
    harmless = """early_stopping length_penalty diversity_penalty num_beam_groups low_memory
        use_cache cache_config max_cache_len compile_config disable_compile prefill_chunk_size
        continuous_batching_config renormalize_logits output_attentions output_hidden_states
        output_scores output_logits return_dict_in_generate pad_token_id bos_token_id use_mtp
        decoder_start_token_id prompt_lookup_num_tokens max_matching_ngram_size target_lookbehind
        speculation_type _from_model_config transformers_version"""
    known = {*generation.NOT_FOLLOWED, *generation.NOT_FOLLOWED_IN_SAMPLING}
    unknown = vars(transformers.GenerationConfig()).keys() - known
    assert {key for key in unknown if "assistant" not in key} <= {*f"{followed} {harmless}".split()}


REFUSED = {
    "config.json": [
        ({"rope_parameters": None, "rope_theta": None}, "rope_theta"),
        ({"rope_parameters": {"rope_theta": None}}, "rope_theta"),
        ({"rope_parameters": {"full_attention": {"rope_theta": 5.0}}}, "rope_parameters"),
        ({"rope_scaling": {"rope_type": "linear", "factor": "2"}}, "factor"),
        ({"rope_scaling": "linear"}, "rope_scaling"),
        ({"rms_norm_eps": None}, "rms_norm_eps"),
        ({"tie_word_embeddings": "false"}, "tie_word_embeddings"),
        ({"num_key_value_heads": 1}, "num_key_value_heads"),
        ({"num_hidden_layers": None}, "num_hidden_layers"),
        ({"is_causal": False}, "is_causal"),
        ({"sliding_window": 3}, "sliding_window"),
        ({"model_type": "mistral", "layer_types": MIXED[:1]}, "layer_types"),
        ({"model_type": "qwen2", "layer_types": MIXED}, "layer_types"),
    ],
    checkpoint.GENERATION: [
        ({"num_beams": 4}, "num_beams"),
        ({"no_repeat_ngram_size": 2}, "no_repeat_ngram_size"),
        ({"suppress_tokens": [0]}, "suppress_tokens"),
        ({"do_sample": True, "min_p": 0.1}, "min_p"),
        ({"repetition_penalty": 0}, "repetition_penalty"),
        ({"eos_token_id": "2"}, "eos_token_id"),
    ],
}


def test_any_other_setting_is_refused_by_name(make):
    model = make("llama")
    for file, cases in REFUSED.items():
        original = (model.folder / file).read_text()
        for settings, mention in cases:
            model.change(file, **settings)
            with pytest.raises(SystemExit, match=mention):
                model.ours()
            (model.folder / file).write_text(original)


REFUSED_IN_GEMMA_3 = [
    ({"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ({"final_logit_softcapping": 0}, "final_logit_softcapping"),
    ({"use_bidirectional_attention": True}, "use_bidirectional_attention"),
    ({"hidden_activation": "gelu"}, "hidden_activation"),
    ({"query_pre_attn_scalar": None}, "query_pre_attn_scalar"),
    ({"sliding_window": None}, "sliding_window"),
    ({"layer_types": None, "sliding_window_pattern": "LG"}, "sliding_window_pattern"),
    ({"rope_parameters": LINEAR}, "rope_parameters"),
    ({"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}, "rope_type is 'yarn'"),
    ({"rope_scaling": {"type": "linear", "factor": 8.0}}, "rope_scaling"),
    ({"quantization_config": {"bits": 4}}, "quantization_config"),
]
REFUSED_IN_A_TEXT_CONFIG = [
    ({"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
    ({"model_type": "llama"}, "model_type is 'llama'"),
]


@pytest.mark.parametrize("kind", ["gemma3_text", "gemma3"])
def test_any_other_setting_of_gemma_is_refused_by_name(make, kind):
    model = make(kind)
    original = checkpoint.read_json(model.folder / "config.json")
    is_nested = kind == "gemma3"
    for settings, mention in REFUSED_IN_GEMMA_3 + REFUSED_IN_A_TEXT_CONFIG * is_nested:
        change = {"text_config": original["text_config"] | settings} if is_nested else settings
        (model.folder / "config.json").write_text(json.dumps(original | change))
        with pytest.raises(SystemExit, match=mention):
            model.ours()


@pytest.mark.parametrize("text", ["{", "[]"])
def test_a_broken_file_is_named(make, text):
    model = make("llama")
    for file in ("model.safetensors", checkpoint.GENERATION, "tokenizer.json", "config.json"):
        (model.folder / file).write_text(text)
        with pytest.raises(SystemExit, match=f"{file} is broken"):
            model.ours()
