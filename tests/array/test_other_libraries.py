"""scikit-learn, SciPy and einops on matrices, through the array API, against their own NumPy path.

SciPy reads its switch as it is imported, so each case runs in a process of its own.
"""

from tests.support.checks import run_script

PRELUDE = """
import numpy as np
import cuelist as cl

rng = np.random.default_rng(0)

def agree(got, expected, name):
    assert isinstance(got, cl.Matrix), (name, type(got))
    np.testing.assert_allclose(got.numpy(), expected, rtol=1e-5, atol=1e-6, err_msg=name)
"""


def run(source, device):
    return run_script(PRELUDE + source, device, SCIPY_ARRAY_API="1")


def test_scikit_learn_fits_and_predicts(device):
    source = """
import sklearn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import MinMaxScaler, StandardScaler

labels = rng.integers(3, size=200)
x = rng.normal(size=(200, 5)) * [1, 2, 3, 1, 1] + 2 * np.eye(5)[labels]
for model, y, method in [
    (PCA(3, svd_solver="full"), None, "transform"),
    (PCA(3, svd_solver="covariance_eigh"), None, "transform"),
    (Ridge(solver="svd"), x[:, 0] - x[:, 1], "predict"),
    (LinearDiscriminantAnalysis(), labels, "predict_proba"),
    (GaussianMixture(2, init_params="random", random_state=0), None, "predict"),
    (LogisticRegression(tol=1e-10, max_iter=500), labels, "predict_proba"),
    (StandardScaler(), None, "transform"),
    (MinMaxScaler(), None, "transform"),
]:
    expected = getattr(sklearn.clone(model).fit(x, y), method)(x)
    with sklearn.config_context(array_api_dispatch=True):
        model.fit(cl.asarray(x), None if y is None else cl.asarray(y))
        agree(getattr(model, method)(cl.asarray(x)), expected, repr(model))
    print("agreed")
"""
    assert len(run(source, device)) == 8


def test_scipy_and_einops(device):
    source = """
import einops.array_api as einops
from scipy import integrate, special, stats
from scipy.cluster.vq import whiten

x = rng.random((6, 40)) + 0.1
functions = [
    *(special.logsumexp, special.softmax, special.log_softmax, special.erf, special.expit),
    *(stats.zscore, stats.gmean, stats.hmean, stats.skew, stats.kurtosis, stats.sem),
    *(stats.variation, stats.entropy, stats.tmean, whiten),
    *(integrate.trapezoid, stats.tstd, integrate.cumulative_trapezoid),
    lambda x: stats.moment(x, 3),
    lambda x: stats.pearsonr(x[0], x[1]).pvalue,
    lambda x: stats.ttest_ind(x[0], x[1]).statistic,
    lambda x: einops.rearrange(x, "a (b c) -> c (a b)", c=4),
    lambda x: einops.reduce(x, "a (b c) -> b", "max", c=4),
    lambda x: einops.repeat(x, "a b -> a n b", n=2),
]
for function in functions:
    agree(function(cl.asarray(x)), function(x), function.__name__)
    print("agreed")
"""
    assert len(run(source, device)) == 24
