"""Scripts from statistics, finance and imaging."""

from typing import Any

import numpy as np

from benchmarks.scripts.script import Inputs, Results, Run


def backtest(inputs: Inputs) -> Run:
    """A momentum strategy that looks at a moving window of returns on each day."""
    days, assets, window = inputs.size(1200, 9), inputs.size(500, 4), inputs.size(60, 5)
    history = 0.0004 + 0.01 * inputs.normal(days, assets)

    def run(xp: Any) -> Results:
        returns, profits = xp.asarray(history), xp.zeros(days, dtype=xp.float32)
        held = xp.zeros(assets, dtype=xp.float32)
        for day in range(window, days):
            recent = returns[day - window : day]
            signal = xp.clip(recent.mean(axis=0) / recent.std(axis=0), -0.2, 0.2)
            wanted = signal / xp.abs(signal).sum()
            profits[day] = wanted @ returns[day] - 0.0005 * xp.abs(wanted - held).sum()
            held = wanted
        return (xp.cumprod(1 + profits) - 1,)

    return run


def camera(inputs: Inputs) -> Run:
    """Finds motion against a running background. Each frame is uploaded as bytes."""
    height, width = inputs.size(480, 8), inputs.size(640, 8)
    frames = inputs.integers(0, 256, inputs.size(500, 3), height, width, dtype=np.uint8)

    def run(xp: Any) -> Results:
        background, activity = xp.full((height, width), 0.5, dtype=xp.float32), []
        heat_map = xp.zeros((height // 4, width // 4), dtype=xp.float32)
        for frame in frames:
            image = xp.asarray(frame).astype(xp.float32) / 255
            motion = xp.maximum(xp.abs(image - background) - 0.1, 0)
            background = 0.95 * background + 0.05 * image
            heat_map += motion.reshape(height // 4, 4, width // 4, 4).mean(axis=(1, 3))
            activity.append(motion.mean())
        return heat_map, xp.stack(activity)

    return run


def bootstrap(inputs: Inputs) -> Run:
    """A confidence interval for the Gini coefficient: resamples, sorts and cumulative sums."""
    people, resamples = inputs.size(100_000, 20), inputs.size(300, 3)
    survey = np.exp(inputs.normal(people, dtype=np.float64))
    draws = inputs.integers(0, people, resamples, people, dtype=np.int32)

    def run(xp: Any) -> Results:
        incomes, coefficients = xp.asarray(survey), []
        for chosen in xp.asarray(draws):
            lorenz_curve = xp.cumsum(xp.sort(incomes[chosen]))
            coefficients.append(1 + 1 / people - 2 * xp.mean(lorenz_curve / lorenz_curve[-1]))
        return (xp.sort(xp.stack(coefficients)),)

    return run


def sensor_report(inputs: Inputs) -> Run:
    """Cleans and summarises a table once. It has no loop, so nothing recurs."""
    rows, columns = inputs.size(3_000_000, 60), inputs.size(24, 4)
    readings = inputs.normal(rows, columns) + inputs.normal(rows, 1)
    readings[inputs.rng.random(readings.shape, np.float32) < 0.01] = np.nan

    def run(xp: Any) -> Results:
        table = xp.asarray(readings)
        is_missing = xp.isnan(table)
        present = (~is_missing).sum(axis=0)
        means = xp.where(is_missing, 0, table).sum(axis=0) / present.astype(xp.float32)
        centred = xp.where(is_missing, 0, table - means)
        scores = centred / xp.sqrt((centred**2).mean(axis=0))
        clean = scores[xp.abs(scores).max(axis=1) < 3]
        correlation = clean.T @ clean / len(clean)
        level = xp.sort(clean.mean(axis=1))
        quartiles = level[xp.arange(1, 4) * (len(level) // 4)]
        slopes = clean[:, 0] @ clean[:, 1:] / xp.sum(clean[:, 0] ** 2)
        roughness = xp.abs(xp.diff(scores, axis=0)).mean(axis=0)
        return present, correlation, quartiles, slopes, roughness

    return run


def survival(inputs: Inputs) -> Run:
    """Follows a cohort month by month. A mask drops those who leave, so the arrays shrink."""
    people, months = inputs.size(500_000, 40), inputs.size(300, 3)
    months_stayed = inputs.rng.geometric(0.2 if inputs.tiny else 0.01, people).astype(np.int32)
    deposits = inputs.uniform(100, 5000, people)

    def run(xp: Any) -> Results:
        stay, balance = xp.asarray(months_stayed), xp.asarray(deposits)
        remaining, paid_out = [], xp.zeros(months, dtype=xp.float32)
        for month in range(months):
            balance = balance * 1.002 + 10
            leaves = stay == month + 1
            paid_out[month] = balance[leaves].sum()
            stay, balance = stay[~leaves], balance[~leaves]
            remaining.append(len(stay))
        return paid_out, remaining

    return run


SCRIPTS = [backtest, camera, bootstrap, sensor_report, survival]
