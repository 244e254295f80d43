"""Scripts from machine learning."""

from typing import Any

import numpy as np

from benchmarks.scripts.script import Inputs, Results, Run


def classifier(inputs: Inputs) -> Run:
    """Trains two layers with Adam, on a slice of the data and with other scalars at each step."""
    batch, features, hidden = inputs.size(256, 4), inputs.size(128, 6), inputs.size(256, 5)
    batches, steps = inputs.size(100, 2), inputs.size(400, 3)
    samples = inputs.normal(batches * batch, features)
    labels = np.eye(10, dtype=np.float32)[(samples @ inputs.normal(features, 10)).argmax(axis=1)]
    initial = [0.1 * inputs.normal(*s) for s in ((features, hidden), (hidden,), (hidden, 10))]

    def run(xp: Any) -> Results:
        data, targets, losses = xp.asarray(samples), xp.asarray(labels), []
        w1, b1, w2 = parameters = [xp.array(values) for values in initial]
        m, v = ([xp.zeros_like(p) for p in parameters] for _ in range(2))
        for step in range(1, steps + 1):
            start = step % batches * batch
            x, y = data[start : start + batch], targets[start : start + batch]
            h = xp.tanh(x @ w1 + b1)
            logits = h @ w2
            p = xp.exp(logits - logits.max(axis=1, keepdims=True))
            p /= p.sum(axis=1, keepdims=True)
            if step % 50 == 1:
                losses.append(float(-(y * xp.log(p)).sum() / batch))
            d_logits = (p - y) / batch
            d_h = (d_logits @ w2.T) * (1 - h**2)
            gradients = x.T @ d_h, d_h.sum(axis=0), h.T @ d_logits
            rate = 0.002 * 0.995**step
            for i, g in enumerate(gradients):
                m[i] = 0.9 * m[i] + 0.1 * g
                v[i] = 0.999 * v[i] + 0.001 * g * g
                scale = xp.sqrt(v[i] / (1 - 0.999**step)) + 1e-5
                parameters[i] -= rate / (1 - 0.9**step) * m[i] / scale
        return w1, w2, losses

    return run


def sentence_encoder(inputs: Inputs) -> Run:
    """Self-attention over one text at a time. Each is uploaded, and has its own length."""
    words, width = inputs.size(20_000, 30), inputs.size(128, 8)
    lengths = inputs.integers(3, inputs.size(300, 9), inputs.size(600, 3))
    texts = [inputs.integers(0, words, length) for length in lengths]
    table = inputs.normal(words, width)
    projections = inputs.normal(3, width, width) / width**0.5

    def run(xp: Any) -> Results:
        embeddings, (wq, wk, wv) = xp.asarray(table), map(xp.asarray, projections)
        encoded = xp.zeros((len(texts), width), dtype=xp.float32)
        for number, text in enumerate(texts):
            x = embeddings[xp.asarray(text)]
            scores = (x @ wq) @ (x @ wk).T / width**0.5
            weights = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
            x = x + weights / xp.sum(weights, axis=-1, keepdims=True) @ (x @ wv)
            encoded[number] = xp.mean(x, axis=0)
        return (encoded,)

    return run


def k_means(inputs: Inputs) -> Run:
    """Each cluster's points are picked by a mask, so their number changes from turn to turn."""
    count, clusters, turns = inputs.size(200_000, 60), inputs.size(16, 3), inputs.size(20, 2)
    true_centres = inputs.normal(clusters, 16)
    samples = true_centres[inputs.integers(0, clusters, count)] + inputs.normal(count, 16)
    guesses = true_centres + 0.5 * inputs.normal(clusters, 16)

    def run(xp: Any) -> Results:
        points, centres = xp.asarray(samples), xp.array(guesses)
        for _ in range(turns):
            nearest = xp.argmin((centres**2).sum(axis=1) - 2 * (points @ centres.T), axis=1)
            for cluster in range(clusters):
                members = points[nearest == cluster]
                if len(members):
                    centres[cluster] = members.mean(axis=0)
        return (centres,)

    return run


def whitening(inputs: Inputs) -> Run:
    """The inverse square root of a covariance by Newton-Schulz steps: large products."""
    features, steps = inputs.size(4096, 6), inputs.size(12, 3)
    samples = inputs.normal(2 * features, features)

    def run(xp: Any) -> Results:
        x, identity = xp.asarray(samples), xp.eye(features, dtype=xp.float32)
        root, inverse_root = x.T @ x / (3 * len(x)), identity
        for _ in range(steps):
            correction = 1.5 * identity - 0.5 * (inverse_root @ root)
            root, inverse_root = root @ correction, correction @ inverse_root
        return (x[:100] @ inverse_root,)

    return run


def page_rank(inputs: Inputs) -> Run:
    """Power iteration on a graph whose edges are gathered through an array of indices."""
    pages, steps = inputs.size(300_000, 20), inputs.size(600, 3)
    links = inputs.integers(0, pages, pages, 12, dtype=np.int32)
    out_degrees = np.bincount(links.ravel(), minlength=pages).astype(np.float32)

    def run(xp: Any) -> Results:
        sources, degree = xp.asarray(links), xp.asarray(out_degrees)
        rank = xp.full(pages, 1 / pages, dtype=xp.float32)
        for _ in range(steps):
            share = xp.where(degree > 0, rank / xp.maximum(degree, 1), 0)
            rank = 0.85 * share[sources].sum(axis=1)
            rank += (1 - rank.sum()) / pages
        return (rank,)

    return run


SCRIPTS = [classifier, sentence_encoder, k_means, whitening, page_rank]
