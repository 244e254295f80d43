"""The Llama example, against transformers."""

import copy
import json

import numpy as np
import pytest
import torch
import transformers

import cuelist as cl
from examples import checkpoint, generation, llama, llama_config
from tests.support.checks import assert_close
from tests.support.hub import require_download
from tests.support.offline import H100, launches_on
from tests.support.tokenizer import byte_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")  # those of transformers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {
    "vocab_size": 301,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "initializer_range": 0.1,
}
LLAMA_3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA_3 = {
    "head_dim": 48,
    "query_pre_attn_scalar": 20,
    "sliding_window": 9,
    "sliding_window_pattern": 2,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
VARIANTS = {
    "tied": ("llama", {"tie_word_embeddings": True, "head_dim": 48}),
    "biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "linear": ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
    "llama3": (
        "llama",
        {"rope_scaling": {"rope_type": "llama3", "original_max_position_embeddings": 64} | LLAMA_3},
    ),
    "mistral": ("mistral", {"sliding_window": 9}),
    "qwen2": ("qwen2", {"rope_theta": 5e5}),
    "qwen3": (
        "qwen3",
        {"head_dim": 48, "attention_bias": True}
        | {"use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    ),
    "gemma3_text": ("gemma3_text", GEMMA_3 | {"final_logit_softcapping": 3.0}),
    "gemma3": ("gemma3", GEMMA_3 | {"attention_bias": True}),
}


def random_model(folder, kind="llama", options=()):
    torch.manual_seed(0)
    settings = copy.deepcopy(TINY | dict(options))  # transformers changes the nested ones
    if kind == "gemma3":
        settings = {"text_config": settings, "vision_config": dict(VISION)}
    config = transformers.AutoConfig.for_model(kind, **settings)
    reference = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in reference.parameters():
        if parameter.ndim == 1:  # biases start as 0 and norms as 1, which hides a dropped one
            parameter.add_(0.1 * torch.randn_like(parameter))
    reference.save_pretrained(folder)
    return reference


def load(folder, dtype=cl.float32):
    return llama.Model(llama_config.read(folder), checkpoint.read_arrays(folder), dtype)


@pytest.fixture
def folder(tmp_path):
    random_model(tmp_path, options={"vocab_size": 256, "eos_token_id": None})
    byte_tokenizer().save(str(tmp_path / "tokenizer.json"))
    return tmp_path


@pytest.fixture
def run(monkeypatch, capsys, device):
    def command(prompts, *options):
        monkeypatch.setenv("CUELIST_DEVICE", device)
        llama.main([word for prompt in prompts for word in ("--prompt", prompt)] + list(options))
        return capsys.readouterr().out

    return command


def generated_by_transformers(model, tokenizer, prompts):
    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    for prompt in prompts:
        given = tokenizer(prompt, return_tensors="pt", return_token_type_ids=False)
        ids = reference.generate(**given, max_new_tokens=8, do_sample=False)
        ids = ids[0, given.input_ids.shape[1] :].tolist()
        yield {"ids": ids, "text": tokenizer.decode(ids, skip_special_tokens=True)}


def test_a_batch_from_smollm2_equals_transformers_token_for_token(run):
    require_download(SMOL, ["*.json", "*.txt", "model.safetensors"])
    ends_soon = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello! How can I help"
    prompts = ["The capital of France is", "Hi", ends_soon]
    lines = run(prompts, "--tokens", "8", "--json").splitlines()
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    expected = list(generated_by_transformers(SMOL, tokenizer, prompts))
    assert list(map(json.loads, lines)) == expected
    assert len(expected[-1]["ids"]) < 8


def test_a_batch_from_a_folder_equals_transformers_where_one_text_ends_early(run, folder):
    prompts = ["The capital of France is", "Hi", "né 日本"]
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=byte_tokenizer())
    end = next(generated_by_transformers(folder, tokenizer, prompts))["ids"][2]
    (folder / checkpoint.GENERATION).write_text(json.dumps({"eos_token_id": end}))
    lines = run(prompts, "--model", str(folder), "--tokens", "8", "--json").splitlines()
    expected = list(generated_by_transformers(folder, tokenizer, prompts))
    assert list(map(json.loads, lines)) == expected
    assert len(expected[0]["ids"]) < len(expected[1]["ids"])


def test_a_seed_repeats_the_text(run, folder):
    options = "--model", str(folder), "--tokens", "8", "--temperature", "1.5"
    first, again, other = (run(["Once"], *options, "--seed", seed) for seed in "112")
    assert first == again != other
    assert first.startswith("Once")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("lengths", [(5,), (70, 1, 23)], ids=str)
def test_every_logit_equals_transformers(engine, tmp_path, rng, variant, lengths):
    reference = random_model(tmp_path, *VARIANTS[variant])
    texts = [rng.integers(301, size=length).tolist() for length in lengths]
    decoder = llama.Decoder(load(tmp_path), texts, 6, generation.Sampling())
    logits = decoder.prefill()
    for _ in range(6):
        for sequence, ids in enumerate(texts):
            expected = reference(torch.tensor([ids])).logits[0, -1].numpy()
            assert_close(logits[sequence], expected, 2e-5)
            ids.append(int(decoder.tokens[sequence]))
        engine.submit(decoder.plan)
        logits = decoder.plan.outputs


def in_bfloat16(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.bfloat16
    ).requires_grad_(False)


@pytest.mark.parametrize("variant", ["qwen3", "gemma3_text"])
def test_bfloat16_is_as_accurate_as_in_transformers(engine, tmp_path, rng, variant):
    random_model(tmp_path, *VARIANTS[variant])
    rounded, exact = in_bfloat16(tmp_path), in_bfloat16(tmp_path).float()
    texts = [rng.integers(301, size=length).tolist() for length in (30, 1, 12)]
    decoder = llama.Decoder(load(tmp_path, cl.bfloat16), texts, 4, generation.Sampling())
    logits, our_errors, their_errors = decoder.prefill(), [], []
    for _ in range(4):
        assert logits.dtype == cl.bfloat16
        for sequence, ids in enumerate(texts):
            theirs, expected = (
                model(torch.tensor([ids])).logits[0, -1].float().numpy()
                for model in (rounded, exact)
            )
            our_errors.append(logits[sequence].numpy().astype(np.float32) - expected)
            their_errors.append(theirs - expected)
            ids.append(int(decoder.tokens[sequence]))
        engine.submit(decoder.plan)
        logits = decoder.plan.outputs
    assert np.linalg.norm(our_errors) < 1.5 * np.linalg.norm(their_errors)


def test_gemma_rounds_its_embedding_and_norms_where_transformers_does(engine, tmp_path):
    random_model(tmp_path, "gemma3_text", GEMMA_3 | {"hidden_size": 96})
    model, reference = load(tmp_path, cl.bfloat16), in_bfloat16(tmp_path).model
    ours, theirs = model.embed(cl.arange(301)), reference.embed_tokens(torch.arange(301))
    assert ours.astype(cl.float32).tolist() == theirs.tolist()
    ours, theirs = model.norm(ours, model.final_norm), reference.norm(theirs)
    # The order of a sum can tip a rare rounding. A 16-bit 1 + weight would change a quarter.
    assert np.mean(ours.astype(cl.float32).numpy() != theirs.float().numpy()) < 0.01


@pytest.mark.parametrize(
    ("limits", "kept"),
    [({}, 4), ({"top_k": 3}, 3), ({"top_p": 0.6}, 2), ({"top_k": 2, "top_p": 0.6}, 1)],
)
def test_sampling_follows_the_softmax_of_what_is_kept(engine, limits, kept):
    shares = np.array([0.15, 0.5, 0.05, 0.3])
    logits = cl.broadcast_to(cl.asarray(2 * np.log(shares), cl.float32), (40_000, 4))
    plan = engine.capture(lambda: generation.Sampling(2, **limits).choose(logits))
    engine.submit(plan)
    shares[np.argsort(-shares)[kept:]] = 0
    counts = np.bincount(plan.outputs.numpy(), minlength=4)
    np.testing.assert_allclose(counts / counts.sum(), shares / shares.sum(), rtol=0.06)


@pytest.mark.parametrize(("kind", "launches"), [("llama", 6), ("qwen3", 6), ("gemma3_text", 8)])
def test_the_launches_of_a_layer_on_an_h100(tmp_path, kind, launches):
    random_model(tmp_path, kind, {"hidden_size": 512, "intermediate_size": 1024})
    with cl.Engine("cpu") as engine:
        model, counts = load(tmp_path, cl.bfloat16), []
        for _ in range(2):
            decoder = llama.Decoder(model, [[1, 2]], 100, generation.Sampling())
            counts.append(len(launches_on(engine, H100, decoder.step)))
            model.layers *= 2
    assert counts[1] - counts[0] == 2 * launches


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ({"model_type": "gemma"}, "model_type is 'gemma'"),
        ({"hidden_act": "gelu"}, "hidden_act is 'gelu'"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_type is 'yarn'"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor is 0.5"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, change, mention):
    random_model(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with cl.Engine("cpu"), pytest.raises(SystemExit, match=mention):
        load(tmp_path)
