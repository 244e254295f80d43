"""Unchanged models from transformers under torch.compile: our backend against Inductor.

Inductor runs with mode="reduce-overhead". Each way of each case compiles in a process of its own,
with empty caches, all at once; they are then timed one at a time. Errors are against float64.
"""

import argparse
import copy
import multiprocessing
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import torch
import transformers as hf

from cuelist._torch.backend import compile_graph

WAYS = "inductor", "cuelist", "inductor-tf32", "cuelist-fast"
ROUNDS, STEPS = 5, 8


def bert(batch: int) -> tuple[Any, dict[str, Any]]:
    mask = torch.arange(128) < torch.randint(4, 128, (batch, 1))
    inputs = {"input_ids": torch.randint(30000, (batch, 128)), "attention_mask": mask.long()}
    return hf.BertModel(hf.BertConfig(), add_pooling_layer=False).eval(), inputs


def vit() -> tuple[Any, dict[str, Any]]:
    model = hf.ViTModel(hf.ViTConfig(), add_pooling_layer=False)
    return model.eval(), {"pixel_values": torch.randn(32, 3, 224, 224)}


def llama() -> tuple[Any, dict[str, Any]]:
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_key_value_heads": 8}
    config = hf.LlamaConfig(vocab_size=1000, num_hidden_layers=8, use_cache=False, **sizes)
    return hf.LlamaModel(config).eval(), {"input_ids": torch.randint(1000, (1, 1024))}


def gpt2() -> tuple[Any, dict[str, Any]]:
    config = hf.GPT2Config(use_cache=False, resid_pdrop=0.0, embd_pdrop=0.0, attn_pdrop=0.0)
    ids = torch.randint(config.vocab_size, (8, 512))
    return hf.GPT2LMHeadModel(config).train(), {"input_ids": ids, "labels": ids}


CASES: dict[str, tuple[Callable[[], tuple[Any, dict[str, Any]]], Any]] = {
    "BERT 32x128": (partial(bert, 32), torch.float32),
    "BERT 1x128": (partial(bert, 1), torch.float32),
    "ViT 32": (vit, torch.float32),
    "Llama 1x1024": (llama, torch.float32),
    "GPT-2 training 8x512": (gpt2, torch.float32),
    "BERT 32x128 bfloat16": (partial(bert, 32), torch.bfloat16),
    "Llama 1x1024 bfloat16": (llama, torch.bfloat16),
}


def step(model: Any, call: Callable[..., Any], inputs: dict[str, Any]) -> Any:
    """The output, or in training one gradient."""
    torch.compiler.cudagraph_mark_step_begin()
    with torch.set_grad_enabled(model.training):
        result = call(**inputs)[0]
    if model.training:
        model.zero_grad()
        result.backward()
        return model.transformer.h[0].attn.c_attn.weight.grad
    return result


def peak_memory(run: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    run()
    return int(torch.cuda.max_memory_allocated())


def measure(name: str, way: str, all_ready: Any, turn: Any) -> str:
    caches = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    for variable in ("CUELIST_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = caches.name
    try:
        run, notes = prepare(name, way, turn)
    finally:
        all_ready.wait()
    with turn, caches:
        seconds = []
        for _ in range(ROUNDS):
            began = perf_counter()
            for _ in range(STEPS):
                run()
            torch.cuda.synchronize()
            seconds.append((perf_counter() - began) / STEPS)
    return f"{name:22} {way:14} {median(seconds) * 1e3:7.2f} ms  {notes}"


def prepare(name: str, way: str, turn: Any) -> tuple[Callable[[], Any], str]:
    (make, dtype), _ = CASES[name], torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    with torch.device("cuda"):
        model, given = make()

    def inputs_in(dtype: Any) -> dict[str, Any]:
        return {key: x.to(dtype) if x.is_floating_point() else x for key, x in given.items()}

    model, inputs = model.to(dtype), inputs_in(dtype)
    with turn:  # float64 takes too much memory to do it all at once
        exact = copy.deepcopy(model).double()
        expected = step(exact, exact, inputs_in(torch.float64))
        del exact
        eager_peak = peak_memory(partial(step, model, model, inputs))
        torch.cuda.empty_cache()
    torch.set_float32_matmul_precision("high" if "-" in way else "highest")
    settings = {"backend": compile_graph} if "cuelist" in way else {"mode": "reduce-overhead"}
    run, began = partial(step, model, torch.compile(model, **settings), inputs), perf_counter()
    run().sum().item()
    first = perf_counter() - began
    error = [float((run() - expected).abs().max() / expected.abs().max()) for _ in range(4)][-1]
    memory = f"  memory {peak_memory(run) / eager_peak:.2f} of eager's" * ("cuelist" in way)
    return run, f"error {error:.1e}  first result {first:3.0f} s{memory}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases with one of these")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS[:2])
    options, context = parser.parse_args(), multiprocessing.get_context("fork")
    names = [name for name in CASES if not options.words or any(w in name for w in options.words)]
    jobs = [(n, way) for n in names for way in options.ways if "-" not in way or "bfloat" not in n]
    with context.Manager() as manager, ProcessPoolExecutor(len(jobs), context) as pool:
        shared = manager.Barrier(len(jobs)), manager.Lock()
        for job, result in [(job, pool.submit(measure, *job, *shared)) for job in jobs]:
            print(
                f"{job}: {result.exception()!r:.300}" if result.exception() else result.result(),
                flush=True,
            )


if __name__ == "__main__":
    main()
