"""The Llama example, against transformers."""

import json

import numpy as np
import pytest
import torch
import transformers

import cuelist as cl
from examples import checkpoint, generation, llama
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
}


def random_model(folder, kind="llama", options=()):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **TINY | dict(options))
    reference = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for parameter in reference.parameters():
        if parameter.ndim == 1:  # biases start as 0 and norms as 1, which hides a dropped one
            parameter.add_(0.1 * torch.randn_like(parameter))
    reference.save_pretrained(folder)
    return reference


def load(folder, dtype=cl.float32):
    config = checkpoint.read_config(folder, llama.ARCHITECTURE)
    return llama.Model(config, checkpoint.read_arrays(folder), dtype)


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


def test_a_layer_takes_six_launches_on_an_h100(tmp_path):
    random_model(tmp_path, options={"hidden_size": 512, "intermediate_size": 1024})
    with cl.Engine("cpu") as engine:
        model, counts = load(tmp_path, cl.bfloat16), []
        for _ in range(2):
            decoder = llama.Decoder(model, [[1, 2]], 100, generation.Sampling())
            counts.append(len(launches_on(engine, H100, decoder.step)))
            model.layers *= 2
    assert counts[1] - counts[0] == 2 * 6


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
