"""A pretrained sentence encoder from Hugging Face, sped up by one line."""

import argparse
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

SENTENCES = [
    "A cat sleeps on the warm windowsill.",
    "The kitten is napping in the sun.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing dearer.",
]


def embed(model: Any, batch: Any) -> Any:
    """The mean over each sentence's tokens, at length 1."""
    with torch.no_grad():
        tokens = model(**batch).last_hidden_state
    totals = (tokens * batch["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(totals).cpu()


def milliseconds(model: Any, batch: Any) -> float:
    times = []
    for _ in range(5):
        began = perf_counter()
        embed(model, batch)
        times.append(perf_counter() - began)
    return min(times) * 1e3


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    name = parser.parse_args(arguments).model
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModel.from_pretrained(name).to(device)
    sentences = SENTENCES * (256 if device == "cuda" else 1)
    tokenizer = AutoTokenizer.from_pretrained(name)
    batch = tokenizer(sentences, padding=True, return_tensors="pt").to(device)

    fast = torch.compile(model, backend="cuelist")

    vectors = embed(fast, batch)
    print(f"Differs from eager PyTorch by {(vectors - embed(model, batch)).abs().max():.0e}")
    eager, ours = milliseconds(model, batch), milliseconds(fast, batch)
    print(f"On {device}: eager {eager:.1f} ms, cuelist {ours:.1f} ms")
    for sentence, similarity in zip(SENTENCES, vectors @ vectors[0], strict=False):
        print(f"{similarity:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
