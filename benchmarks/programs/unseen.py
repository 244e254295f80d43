"""Programs from other fields. They were written after the tuning, and must not be tuned on."""

from math import pi
from typing import Any

from benchmarks.programs.case import Case, integers, normal, uniform

MILLION = 1_000_000


def edges(xp: Any, image: Any) -> Any:
    """Image processing: grey levels, Sobel's gradient, and its size relative to the largest."""
    grey = 0.299 * image[:, :, 0] + 0.587 * image[:, :, 1] + 0.114 * image[:, :, 2]
    down = grey[:-2] + 2 * grey[1:-1] + grey[2:]
    across = grey[:, :-2] + 2 * grey[:, 1:-1] + grey[:, 2:]
    size = xp.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)
    return size / xp.max(size)


def life(xp: Any, noise: Any) -> Any:
    """Cellular automata: eight generations on a torus."""
    cells = xp.astype(noise > 0.625, noise.dtype)
    for _ in range(8):
        rows = cells + xp.concat([cells[1:], cells[:1]]) + xp.concat([cells[-1:], cells[:-1]])
        left = xp.concat([rows[:, 1:], rows[:, :1]], axis=1)
        right = xp.concat([rows[:, -1:], rows[:, :-1]], axis=1)
        around = rows + left + right - cells
        cells = xp.astype((around == 3) | ((around == 2) & (cells > 0)), noise.dtype)
    return cells


def lennard_jones(xp: Any, places: Any, neighbours: Any) -> Any:
    """Molecular dynamics: forces from neighbour lists, with a soft core."""
    gaps = places[:, None] - places[neighbours]
    inverse = 1 / (xp.sum(gaps * gaps, axis=2, keepdims=True) + 0.5)
    return xp.sum(24 * inverse * (2 * inverse**6 - inverse**3) * gaps, axis=1)


def mixture_step(xp: Any, x: Any, means: Any, variances: Any, weights: Any) -> Any:
    """Statistics: the new means of a Gaussian mixture with diagonal covariances."""
    scores = xp.log(weights) - 0.5 * xp.sum(
        (x[:, None] - means) ** 2 / variances + xp.log(2 * pi * variances), axis=2
    )
    shares = xp.exp(scores - xp.max(scores, axis=1, keepdims=True))
    shares = shares / xp.sum(shares, axis=1, keepdims=True)
    return (shares.T @ x) / xp.sum(shares, axis=0)[:, None]


def lattice_collision(xp: Any, populations: Any, directions: Any, weights: Any) -> Any:
    """Fluid dynamics: the collision step of a lattice Boltzmann method."""
    density = xp.sum(populations, axis=2, keepdims=True)
    velocity = (populations @ directions) / density
    along = 3 * (velocity @ directions.T)
    speed = 1.5 * xp.sum(velocity * velocity, axis=2, keepdims=True)
    balance = weights * density * (1 + along + along * along / 2 - speed)
    return populations + 1.2 * (balance - populations)


def shortest_paths(xp: Any, lengths: Any) -> Any:
    """Graphs: three squarings in the min-plus algebra."""
    for _ in range(3):
        lengths = xp.minimum(lengths, xp.min(lengths[:, :, None] + lengths[None], axis=1))
    return lengths


def band_power(xp: Any, signals: Any, taps: Any) -> Any:
    """Signal processing: a filter on each channel, and its power in decibels for each frame."""
    length = signals.shape[1] - taps.shape[0] + 1
    filtered: Any = sum(taps[n] * signals[:, n : n + length] for n in range(taps.shape[0]))
    return 10 * xp.log10(xp.mean(filtered.reshape(signals.shape[0], -1, 256) ** 2, axis=2))


def within_reach(xp: Any, homes: Any, shops: Any, sizes: Any) -> Any:
    """Geography: the pull of all shops on each home, by great-circle distance."""
    north, east = (homes[:, n, None] - shops[:, n] for n in range(2))
    spread = xp.cos(homes[:, :1]) * xp.cos(shops[:, 0])
    angles = 2 * xp.asin(xp.sqrt(xp.sin(north / 2) ** 2 + spread * xp.sin(east / 2) ** 2))
    return xp.sum(sizes * xp.exp(-20 * angles), axis=1)


def rating_error(xp: Any, people: Any, films: Any, who: Any, what: Any, ratings: Any) -> Any:
    """Recommenders: the root mean square error of a matrix factorisation."""
    return xp.sqrt(xp.mean((xp.sum(people[who] * films[what], axis=1) - ratings) ** 2))


def epidemic(xp: Any, infected: Any, contact: Any, recovery: Any) -> Any:
    """Epidemiology: 20 midpoint steps of an SIR model, for an ensemble of parameters."""

    def change(state: Any) -> Any:
        caught, healed = contact * state[0] * state[1], recovery * state[1]
        return xp.stack([-caught, caught - healed, healed])

    state = xp.stack([1 - infected / 100, infected / 100, 0 * infected])
    for _ in range(20):
        state = state + 0.5 * change(state + 0.25 * change(state))
    return state


_RATINGS = 2 * MILLION
CASES = [
    Case("Sobel edges", edges, (uniform(2160, 3840, 3),)),
    Case("game of life", life, (uniform(2048, 2048),)),
    Case(
        "Lennard-Jones", lennard_jones, (normal(200_000, 3), integers(200_000, 48, below=200_000))
    ),
    Case(
        "Gaussian mixture",
        mixture_step,
        (normal(500_000, 8), normal(20, 8), uniform(20, 8, low=0.5), uniform(20, low=0.5)),
    ),
    Case(
        "lattice Boltzmann",
        lattice_collision,
        (uniform(1024, 2048, 9, low=0.5), normal(9, 2), uniform(9)),
    ),
    Case("shortest paths", shortest_paths, (uniform(600, 600),)),
    Case("filter bank", band_power, (normal(64, 256 * 1000 + 14), normal(15))),
    Case("great circles", within_reach, (uniform(20_000, 2), uniform(3000, 2), uniform(3000))),
    Case(
        "factorisation error",
        rating_error,
        (
            normal(100_000, 48),
            normal(20_000, 48),
            integers(_RATINGS, below=100_000),
            integers(_RATINGS, below=20_000),
            uniform(_RATINGS),
        ),
    ),
    Case("epidemic ensemble", epidemic, (uniform(100_000),) * 3),
]
