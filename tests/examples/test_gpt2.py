"""The GPT-2 example, against transformers and against values that transformers gave."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file

import cuelist as cl
from examples import checkpoint, gpt2
from tests.support.checks import assert_close
from tests.support.hub import require_hub
from tests.support.offline import H100, launches_on
from tests.support.tokenizer import byte_tokenizer

RECORDED = json.loads(Path(__file__).with_name("distilgpt2_greedy.json").read_text())
TINY = {
    "n_layer": 2,
    "n_head": 2,
    "n_embd": 128,
    "n_positions": 24,
    "vocab_size": 256,
    "layer_norm_epsilon": 1e-5,
}
ONE_LAYER_OF_SMALL = TINY | {
    "n_layer": 1,
    "n_head": 12,
    "n_embd": 768,
    "n_positions": 1024,
    "vocab_size": 50257,
}


def shapes_of(config):
    width = config["n_embd"]
    layer = {
        "ln_1": (width,),
        "attn.c_attn": (width, 3 * width),
        "attn.c_proj": (width, width),
        "ln_2": (width,),
        "mlp.c_fc": (width, 4 * width),
        "mlp.c_proj": (4 * width, width),
    }
    parts = {f"h.{n}.{part}": layer[part] for n in range(config["n_layer"]) for part in layer}
    shapes = {
        "wte.weight": (config["vocab_size"], width),
        "wpe.weight": (config["n_positions"], width),
    }
    for part, shape in (parts | {"ln_f": (width,)}).items():
        shapes |= {f"{part}.weight": shape, f"{part}.bias": shape[-1:]}
    return shapes


@pytest.fixture
def arrays(rng):
    """Every float type holds these values exactly."""
    return {
        name: (rng.integers(-16, 17, shape) / 128 + ("ln_" in name and "weight" in name)).astype(
            "f"
        )
        for name, shape in shapes_of(TINY).items()
    }


@pytest.fixture
def tokenizer():
    return byte_tokenizer()


@pytest.fixture
def folder(tmp_path, arrays, tokenizer):
    (tmp_path / "config.json").write_text(json.dumps(TINY))
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    save_file(arrays, tmp_path / "model.safetensors")
    return tmp_path


@pytest.fixture
def run(monkeypatch, capsys):
    def command(model, *options, prompt="Hello", tokens=8, device="cpu"):
        monkeypatch.setenv("CUELIST_DEVICE", device)
        gpt2.main(["--model", str(model), "--prompt", prompt, "--tokens", str(tokens), *options])
        return capsys.readouterr()

    return command


@pytest.fixture(scope="module")
def distilgpt2():
    require_hub(RECORDED["model"])
    return gpt2.find_model(RECORDED["model"])


def test_distilgpt2_gives_the_recorded_ids_and_logits(distilgpt2, engine):
    model = gpt2.Model(gpt2.read_config(distilgpt2), gpt2.read_arrays(distilgpt2), cl.float32)
    decoder = gpt2.Decoder(model, 32)
    for case in RECORDED["cases"]:
        tokens = decoder.generate(case["prompt_ids"], 20)
        ids, top = zip(*[(t, decoder.plan.outputs.numpy().max()) for t in tokens], strict=True)
        assert list(ids) == case["greedy_ids"]
        np.testing.assert_allclose(top, case["top1_logits"], rtol=0, atol=2e-3)


@pytest.mark.parametrize("dtype", gpt2.DTYPES)
@pytest.mark.usefixtures("distilgpt2")
def test_distilgpt2_loads_by_name_in_each_type(run, device, dtype):
    """Its activations pass 256, whose square overflows float16."""
    case = RECORDED["cases"][1]
    options = "--json", "--dtype", dtype
    printed = run(RECORDED["model"], *options, prompt=case["prompt"], tokens=3, device=device)
    assert json.loads(printed.out) == {"ids": case["greedy_ids"][:3], "text": " the capital of"}
    assert printed.err == ""


@pytest.mark.filterwarnings("ignore")  # those of importing transformers
@pytest.mark.parametrize(("dtype", "bound"), [("float32", 1e-5), ("bfloat16", 3e-2)])
def test_every_step_equals_transformers(engine, tmp_path, rng, dtype, bound):
    transformers, torch = map(pytest.importorskip, ("transformers", "torch"))
    torch.manual_seed(0)
    sizes = {"n_positions": 160, "vocab_size": 1001, "bos_token_id": 0, "eos_token_id": 0}
    config = transformers.GPT2Config(**TINY | sizes, initializer_range=0.06)
    reference = transformers.GPT2LMHeadModel(config).eval().requires_grad_(False)
    for parameter in reference.parameters():
        if parameter.ndim == 1:  # biases start as 0 and norms as 1, which hides a dropped one
            parameter.add_(0.1 * torch.randn_like(parameter))
    reference.to(getattr(torch, dtype)).save_pretrained(tmp_path)
    model = gpt2.Model(gpt2.read_config(tmp_path), gpt2.read_arrays(tmp_path), gpt2.DTYPES[dtype])

    decoder, ids, logits = gpt2.Decoder(model, 160), rng.integers(1001, size=140).tolist(), []
    decoder.start(ids)
    for position in range(160):
        engine.submit(decoder.plan)
        logits.append(decoder.plan.outputs.copy())
        if position + 1 == len(ids):
            ids.append(int(logits[-1].numpy().argmax()))
        assert int(decoder.token) == ids[position + 1]
    expected = reference.double()(torch.tensor([ids[:-1]])).logits[0].numpy()
    for got, wanted in zip(logits, expected, strict=True):
        assert_close(got, wanted, bound)


def test_close_negative_logits_do_not_tie_in_bfloat16(engine, arrays):
    arrays["ln_f.weight"][:], arrays["ln_f.bias"][:] = 0, 1
    arrays["wte.weight"][:] = -1
    arrays["wte.weight"][77, 0] += 1 / 64
    decoder = gpt2.Decoder(gpt2.Model(TINY, arrays, cl.bfloat16), 4)
    assert list(decoder.generate([5], 1)) == [77]
    assert decoder.plan.outputs.numpy()[76:78].tolist() == [-128, -128 + 1 / 64]


def test_activations_of_3000_survive_float16(engine, arrays):
    arrays["wpe.weight"][:, 3] = 3000
    exact, half = (gpt2.Decoder(gpt2.Model(TINY, arrays, t), 4) for t in (cl.float32, cl.float16))
    for decoder in (exact, half):
        next(decoder.generate([5, 6, 7], 1))
    assert_close(half.plan.outputs, exact.plan.outputs.numpy(), 4e-3)


@pytest.mark.parametrize("dtype", [cl.float32, cl.bfloat16])
def test_gpt2_small_takes_five_launches_a_layer_on_an_h100(dtype):
    zeros = {name: np.zeros(shape, dtype) for name, shape in shapes_of(ONE_LAYER_OF_SMALL).items()}
    with cl.Engine("cpu") as engine:
        model = gpt2.Model(ONE_LAYER_OF_SMALL, zeros, dtype)
        model.layers *= 12
        decoder = gpt2.Decoder(model, 1024)
        names = [launch.name for launch in launches_on(engine, H100, decoder.step)]
    per_layer = ["gemv_layer_norm", "attention_decode", "gemv_add", "gemv_layer_norm", "gemv_add"]
    expected = [*(per_layer * 12)[:-1], "gemv"]  # the last residual may join the final norm
    assert all(part in name for part, name in zip(expected, names[1:61], strict=True))
    assert len(names) <= 70


def test_memory_in_use_is_the_weights_and_the_cache(engine, arrays):
    decoder = gpt2.Decoder(gpt2.Model(TINY, arrays, cl.bfloat16), TINY["n_positions"])
    cache = TINY["n_layer"] * 2 * TINY["n_positions"] * TINY["n_embd"]
    needed = 2 * (sum(values.size for values in arrays.values()) + cache)
    for _ in decoder.generate([1, 2], 20):
        assert needed <= engine.memory().in_use <= 1.2 * needed


def test_stale_weights_are_never_mixed_in(run, folder, arrays):
    expected, shard = run(folder, "--json").out, "model-00001-of-00001.safetensors"
    save_file({name: -values for name, values in arrays.items()}, folder / "model-old.safetensors")
    assert run(folder, "--json").out == expected
    (folder / "model.safetensors").rename(folder / shard)
    with pytest.raises(SystemExit, match="stale"):
        run(folder)
    (folder / checkpoint.INDEX).write_text(json.dumps({"weight_map": dict.fromkeys(arrays, shard)}))
    assert run(folder, "--json").out == expected


def test_tied_weights_may_be_stored_as_the_head(run, folder, arrays):
    expected = run(folder, "--json").out
    renamed = {name.replace("wte.", "lm_head."): values for name, values in arrays.items()}
    save_file(renamed, folder / "model.safetensors")
    assert run(folder, "--json").out == expected


@pytest.mark.parametrize(("prefix", "stored"), [("transformer.", cl.float16), ("", cl.bfloat16)])
def test_prefixed_16_bit_and_sharded_checkpoints_load(run, folder, arrays, device, prefix, stored):
    expected = run(folder, "--json", device=device).out
    (folder / "model.safetensors").unlink()
    named = [(prefix + name, values.astype(stored)) for name, values in arrays.items()]
    for shard in (1, 2):
        save_file(dict(named[shard - 1 :: 2]), folder / f"model-0000{shard}-of-00002.safetensors")
    assert run(folder, "--json", device=device).out == expected


@pytest.mark.parametrize("tokens", [1, 20])
def test_the_stream_shows_the_same_text_and_a_rate(run, folder, tokens):
    result, streamed = (
        json.loads(run(folder, "--json", tokens=tokens).out),
        run(folder, tokens=tokens),
    )
    assert len(result["ids"]) == tokens
    assert streamed.out == f"Hello{result['text']}\n"
    assert streamed.err.endswith(" tokens per second\n")


def test_a_character_that_spans_tokens_is_printed_whole(tokenizer, capsys):
    gpt2.stream(tokenizer, ">", tokenizer.encode("né 日本").ids)
    assert capsys.readouterr().out == ">né 日本\n"


def test_the_end_token_ends_the_text(run, folder):
    ids = json.loads(run(folder, "--json").out)["ids"]
    (folder / "config.json").write_text(json.dumps(TINY | {"eos_token_id": ids[2]}))
    assert json.loads(run(folder, "--json").out)["ids"] == ids[: ids.index(ids[2]) + 1]


def assert_refused(run, model, mention, **options):
    with pytest.raises(SystemExit, match=mention) as caught:
        run(model, **options)
    assert "\n" not in caught.value.code


@pytest.mark.parametrize(
    ("prompt", "tokens", "mention"),
    [("", 1, "is empty"), ("x" * 25, 1, "25 tokens.* 24"), ("x" * 20, 6, "--tokens 5")],
)
def test_a_bad_prompt_gets_one_line(run, folder, prompt, tokens, mention):
    assert_refused(run, folder, mention, prompt=prompt, tokens=tokens)


@pytest.mark.parametrize("name", ["nobody/nothing", "./no/such/folder"])
def test_a_missing_model_gets_one_line(run, monkeypatch, name):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_refused(run, name, f"'{name}' is no folder")


@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_broken_or_missing_file_gets_one_line(run, folder, file):
    (folder / file).write_text("{")
    assert_refused(run, folder, "Cannot read the model")
    (folder / file).unlink()
    assert_refused(run, folder, f"lacks .*{Path(file).suffix}")


@pytest.mark.parametrize(
    ("change", "mention"), [({"model_type": "bert"}, "is 'bert'"), ({"n_layer": 3}, "lacks 'h.2")]
)
def test_another_architecture_gets_one_line(run, folder, change, mention):
    (folder / "config.json").write_text(json.dumps(TINY | change))
    assert_refused(run, folder, mention)
