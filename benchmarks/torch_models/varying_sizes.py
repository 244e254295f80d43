"""Models whose sizes differ from call to call: batches of any length, and generated text."""

from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import torch
import transformers as hf

from benchmarks.torch_models.fixed_sizes import LLAMA_SIZES
from benchmarks.torch_models.ways import Timing, settings_of

BATCHES, BATCH_SIZE, LENGTHS = 300, 16, (16, 400)
TEXT_LENGTH, WARM_PROMPTS, TIMED_PROMPTS = 256, (20, 45, 90), (33, 58, 71, 100)


def bert_on_any_length(way: str, turn: Any) -> Callable[[], Timing]:
    """Two passes, over different random lengths. The first includes all compiling."""
    model = hf.BertModel(hf.BertConfig(), add_pooling_layer=False).eval().cuda()
    compiled = torch.compile(model, **settings_of(way, has_fixed_sizes=False))

    @torch.no_grad()  # type: ignore[untyped-decorator]
    def one_pass() -> tuple[float, float]:
        lengths = torch.randint(*LENGTHS, (BATCHES,)).tolist()
        batches = [torch.randint(30000, (BATCH_SIZE, n), device="cuda") for n in lengths]
        torch.cuda.synchronize()
        began = perf_counter()
        for ids in batches:
            result = compiled(input_ids=ids)[0]
        torch.cuda.synchronize()
        seconds = perf_counter() - began
        return seconds, float((result - model(input_ids=ids)[0]).abs().max())

    def measure() -> Timing:
        (first, _), (second, difference) = one_pass(), one_pass()
        report = f"first pass {first:.1f} s  second {second:.2f} s  from eager {difference:.0e}"
        return Timing(second, report)

    return measure


def llama_generating(cache: str, way: str) -> Callable[[int], Any]:
    """Returns a function that continues a random prompt of some length to `TEXT_LENGTH` tokens."""
    sizes = {"vocab_size": 128256, "num_hidden_layers": 16, **LLAMA_SIZES}
    config = hf.LlamaConfig(tie_word_embeddings=True, eos_token_id=None, **sizes)
    with torch.device("cuda"):
        model = hf.LlamaForCausalLM(config).eval().to(torch.bfloat16)
    settings = settings_of(way, has_fixed_sizes=cache == "static")
    options: dict[str, Any] = {"max_length": TEXT_LENGTH, "do_sample": False, "pad_token_id": 0}
    if cache == "static":  # transformers then compiles the steps after the prompt by itself
        options |= {"cache_implementation": cache, "compile_config": hf.CompileConfig(**settings)}
    else:
        model.forward = torch.compile(model.forward, **settings)

    def generate(length: int) -> Any:
        ids = torch.randint(1, config.vocab_size, (1, length), device="cuda")
        return model.generate(ids, attention_mask=torch.ones_like(ids), **options)

    return generate


def generation(cache: str, way: str, turn: Any) -> Callable[[], Timing]:
    """The timed prompts have other lengths than those that warm up."""
    generate, began = llama_generating(cache, way), perf_counter()
    for length in WARM_PROMPTS:
        generate(length)
    warm_up = perf_counter() - began

    def measure() -> Timing:
        began = perf_counter()
        tokens = sum(generate(length).shape[1] - length for length in TIMED_PROMPTS)
        torch.cuda.synchronize()
        seconds = (perf_counter() - began) / tokens
        return Timing(seconds, f"{seconds * 1e3:7.2f} ms a token  warm-up {warm_up:.0f} s")

    return measure


LENGTHS_THAT_VARY = {"BERT": bert_on_any_length}
GENERATION = {f"Llama 1B {kind} cache": partial(generation, kind) for kind in ("default", "static")}
