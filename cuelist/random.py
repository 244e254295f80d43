"""Random values with NumPy's interface, drawn on the device.

``default_rng`` makes a generator with a stream of its own. The other functions are those of NumPy's
older interface. They draw from the current engine's stream, which ``seed`` starts again.

Each replay of a plan, and each call of a ``jit`` function, draws new values. A seed gives the same
values on every run, but not the ones that NumPy draws from it.
"""

from typing import TYPE_CHECKING, NoReturn

import numpy as np

from cuelist._random.generator import Generator, default_rng, missing_draw
from cuelist._random.legacy import EngineRandomState, RandomState

__all__ = [
    "Generator", "RandomState", "default_rng", "beta", "binomial", "chisquare", "choice",
    "dirichlet", "exponential", "gamma", "geometric", "laplace", "lognormal", "multivariate_normal",
    "normal", "permutation", "poisson", "rand", "randint", "randn", "random", "random_sample",
    "seed", "shuffle", "standard_exponential", "standard_gamma", "standard_normal", "standard_t",
    "uniform",
]  # fmt: skip

_of_engine = EngineRandomState()

beta = _of_engine.beta
binomial = _of_engine.binomial
chisquare = _of_engine.chisquare
choice = _of_engine.choice
dirichlet = _of_engine.dirichlet
exponential = _of_engine.exponential
gamma = _of_engine.gamma
geometric = _of_engine.geometric
laplace = _of_engine.laplace
lognormal = _of_engine.lognormal
multivariate_normal = _of_engine.multivariate_normal
normal = _of_engine.normal
permutation = _of_engine.permutation
poisson = _of_engine.poisson
rand = _of_engine.rand
randint = _of_engine.randint
randn = _of_engine.randn
random = random_sample = _of_engine.random
seed = _of_engine.seed
shuffle = _of_engine.shuffle
standard_exponential = _of_engine.standard_exponential
standard_gamma = _of_engine.standard_gamma
standard_normal = _of_engine.standard_normal
standard_t = _of_engine.standard_t
uniform = _of_engine.uniform

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> NoReturn:
        raise missing_draw(__name__, name, np.random)
