"""One step of inference or of training, on inputs of one size. Errors are against float64."""

import copy
from collections.abc import Callable
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import torch
import transformers as hf
from attrs import frozen

from benchmarks.torch_models.ways import Timing, settings_of

ROUNDS, STEPS = 5, 8
LLAMA_SIZES = {"hidden_size": 2048, "intermediate_size": 8192, "num_key_value_heads": 8}

ModelAndInputs = tuple[Any, dict[str, Any]]


def bert(batch: int) -> ModelAndInputs:
    mask = torch.arange(128) < torch.randint(4, 128, (batch, 1))
    inputs = {"input_ids": torch.randint(30000, (batch, 128)), "attention_mask": mask.long()}
    return hf.BertModel(hf.BertConfig(), add_pooling_layer=False).eval(), inputs


def vit() -> ModelAndInputs:
    model = hf.ViTModel(hf.ViTConfig(), add_pooling_layer=False)
    return model.eval(), {"pixel_values": torch.randn(32, 3, 224, 224)}


def llama() -> ModelAndInputs:
    config = hf.LlamaConfig(vocab_size=1000, num_hidden_layers=8, use_cache=False, **LLAMA_SIZES)
    return hf.LlamaModel(config).eval(), {"input_ids": torch.randint(1000, (1, 1024))}


def llama_in_training() -> ModelAndInputs:
    config = hf.LlamaConfig(vocab_size=32000, num_hidden_layers=4, use_cache=False, **LLAMA_SIZES)
    ids = torch.randint(config.vocab_size, (4, 1024))
    return hf.LlamaForCausalLM(config).train(), {"input_ids": ids, "labels": ids}


def gpt2_in_training(dropout: float, length: int = 512) -> ModelAndInputs:
    rates = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), dropout)
    config = hf.GPT2Config(use_cache=False, **rates)
    ids = torch.randint(config.vocab_size, (8, length))
    return hf.GPT2LMHeadModel(config).train(), {"input_ids": ids, "labels": ids}


def resnet(is_training: bool) -> ModelAndInputs:
    model = hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=1000)).train(is_training)
    labels = {"labels": torch.randint(1000, (64,))} if is_training else {}
    return model, {"pixel_values": torch.randn(64, 3, 224, 224), **labels}


@frozen
class FixedSizeCase:
    make: Callable[[], ModelAndInputs]
    dtype: Any = torch.float32
    uses_autocast: bool = False
    is_symbolic: bool = False  # whether Dynamo is told that the length of the text varies
    has_dropout: bool = False  # each way then draws other masks, so there is no error to report

    def step(self, model: Any, call: Callable[..., Any], inputs: dict[str, Any]) -> Any:
        """Returns the output, or in training the gradient of an early weight."""
        torch.compiler.cudagraph_mark_step_begin()
        autocast = torch.autocast("cuda", torch.bfloat16, enabled=self.uses_autocast)
        with torch.set_grad_enabled(model.training), autocast:
            result = call(**inputs)[0]
        if not model.training:
            return result
        parameters = vars(model).setdefault("listed_parameters", list(model.parameters()))
        for parameter in parameters:
            parameter.grad = None
        result.backward()
        return [parameter for parameter in parameters if parameter.ndim > 1][2].grad

    def __call__(self, way: str, turn: Any) -> Callable[[], Timing]:
        run, notes = self.compile(way, turn)

        def measure() -> Timing:
            seconds = []
            for _ in range(ROUNDS):
                began = perf_counter()
                for _ in range(STEPS):
                    run()
                torch.cuda.synchronize()
                seconds.append((perf_counter() - began) / STEPS)
            return Timing(median(seconds), f"{median(seconds) * 1e3:7.2f} ms  {notes}")

        return measure

    def compile(self, way: str, turn: Any) -> tuple[Callable[[], Any], str]:
        """Returns the warm step, and notes on its error, its first call and its memory."""
        torch.backends.cudnn.allow_tf32 = False
        with torch.device("cuda"):
            model, given = self.make()

        def inputs_in(dtype: Any) -> dict[str, Any]:
            return {key: x.to(dtype) if x.is_floating_point() else x for key, x in given.items()}

        model, inputs = model.to(self.dtype), inputs_in(self.dtype)
        with turn:  # float64 takes too much memory to do it all at once
            exact = copy.deepcopy(model).double()
            expected = self.step(exact, exact, inputs_in(torch.float64))
            del exact
            torch.cuda.empty_cache()
            eager_peak = _peak_memory(partial(self.step, model, model, inputs))
            torch.cuda.empty_cache()
        for tensor in inputs.values() if self.is_symbolic else ():
            torch._dynamo.mark_dynamic(tensor, 1)
        compiled = torch.compile(model, **settings_of(way, has_fixed_sizes=True))
        run, began = partial(self.step, model, compiled, inputs), perf_counter()
        run().sum().item()
        notes = f"first result {perf_counter() - began:3.0f} s"
        errors = [float((run() - expected).abs().max() / expected.abs().max()) for _ in range(4)]
        notes += "" if self.has_dropout else f"  error {errors[-1]:.1e}"
        if way.startswith("cuelist"):  # Inductor's graphs have a pool that these counters miss
            notes += f"  memory {_peak_memory(run) / eager_peak:.2f} of eager's"
        return run, notes


def _peak_memory(run: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    run()
    return int(torch.cuda.max_memory_allocated())


INFERENCE = {
    "BERT 32x128": FixedSizeCase(partial(bert, 32)),
    "BERT 1x128": FixedSizeCase(partial(bert, 1)),
    "ViT 32": FixedSizeCase(vit),
    "Llama 1x1024": FixedSizeCase(llama),
    "BERT 32x128 bfloat16": FixedSizeCase(partial(bert, 32), torch.bfloat16),
    "Llama 1x1024 bfloat16": FixedSizeCase(llama, torch.bfloat16),
    "ResNet-50 64": FixedSizeCase(partial(resnet, False)),
}
_GPT2, _GPT2_WITH_DROPOUT = partial(gpt2_in_training, 0.0), partial(gpt2_in_training, 0.1)
TRAINING = {
    "GPT-2 8x512": FixedSizeCase(_GPT2),
    "GPT-2 dropout": FixedSizeCase(_GPT2_WITH_DROPOUT, has_dropout=True),
    "GPT-2 bfloat16": FixedSizeCase(_GPT2, torch.bfloat16),
    "GPT-2 bfloat16 dropout": FixedSizeCase(_GPT2_WITH_DROPOUT, torch.bfloat16, has_dropout=True),
    "GPT-2 bfloat16 symbolic": FixedSizeCase(
        partial(gpt2_in_training, 0.0, 480), torch.bfloat16, is_symbolic=True
    ),
    "Llama 4x1024 autocast": FixedSizeCase(llama_in_training, uses_autocast=True),
    "ResNet-50 64": FixedSizeCase(partial(resnet, True)),
}
