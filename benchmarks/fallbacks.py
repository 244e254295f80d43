"""How many tiles of real models' float32 products fall back from three products to six.

It needs no GPU: the check of kernels_cu/gemm/row_summary.cuh is worked out in NumPy, on the weights
and on the activations for 512 tokens of this project's manual. A test holds the two to each other.
"""

import argparse
from functools import partial
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from numpy.typing import NDArray

MODELS = "openai-community/gpt2", "google-bert/bert-base-uncased"
TILE, TOKENS, WHOLE = 128, 512, 255


def worst_summaries(rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Zeros, depth and mean, for the worst row of each tile."""
    k, bits = rows.shape[1], np.abs(rows).view(np.uint32).astype(np.int64)
    exponent, counted = bits.max(1) >> 23, bits >> 23 > 0
    depths = (((exponent[:, None] + 1) * 8 - (bits >> 20)) * counted).sum(1)
    mean = np.abs(rows).mean(1) / 2.0 ** (exponent - 126)
    summaries = np.ceil(np.stack([(~counted).sum(1) * WHOLE / k, depths / k, mean * WHOLE], 1))
    summaries[np.abs(exponent - 127) > 64] = WHOLE
    summaries[bits.max(1) == 0] = 0
    return np.maximum.reduceat(summaries.clip(0, WHOLE), np.arange(0, len(rows), TILE))


def suits_float16(
    a: NDArray[np.float32], b: NDArray[np.float32], spare_bits: int = 17
) -> NDArray[np.bool_]:
    """For each tile of A times B transposed. A route that packs A has 27 bits to spare."""
    zeros, depth, mean = (worst_summaries(a)[:, None] + worst_summaries(b)).transpose(2, 0, 1)
    overlap = np.maximum(WHOLE - zeros, 1)
    bits_needed = depth / 8 * WHOLE / overlap + np.log2(np.maximum(mean, 1) / overlap)
    return np.asarray((overlap >= WHOLE / 8) & (bits_needed <= spare_bits))


def judge(verdicts: list[NDArray[np.bool_]], layer: Any, inputs: Any) -> None:
    weights = layer.weight.T if type(layer).__name__ == "Conv1D" else layer.weight
    verdicts.append(suits_float16(inputs[0].flatten(0, -2).numpy(), weights.numpy()))


def main() -> None:
    import transformers

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    text = topics["execmodel"]  # English prose that comes with Python
    for name in parser.parse_args().models:
        model = transformers.AutoModel.from_pretrained(name).float().requires_grad_(False)
        verdicts: list[NDArray[np.bool_]] = []
        for layer in model.modules():
            if type(layer).__name__ in ("Linear", "Conv1D"):
                layer.register_forward_pre_hook(partial(judge, verdicts))
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model(**tokenizer(text, truncation=True, max_length=TOKENS, return_tensors="pt"))
        failed, tiles = sum(np.sum(~v) for v in verdicts), sum(v.size for v in verdicts)
        touched = sum(not v.all() for v in verdicts)
        print(f"{name}: {failed} of {tiles} tiles, in {touched} of {len(verdicts)} products")


if __name__ == "__main__":
    main()
