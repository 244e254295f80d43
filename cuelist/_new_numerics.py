"""Temporary hub of new public names."""

# fmt: off
# isort: off
from cuelist._functions.binning import digitize, histogram2d
from cuelist._functions.convolution import convolve, correlate
from cuelist._functions.nan_reductions import (
    nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin, nanprod, nanstd, nansum,
    nanvar,
)
from cuelist._functions.polynomials import polyfit, polyval
from cuelist._functions.quantiles import nanmedian, nanpercentile, nanquantile, percentile
from cuelist._functions.reduce import max, min
from cuelist._functions.sampled_functions import gradient, interp, trapezoid, unwrap
from cuelist._functions.summaries import array_equal, average, corrcoef, ptp
from cuelist._functions.tensor_products import inner, kron, vdot

amax, amin = max, min

__all__ = [
    "amax", "amin", "array_equal", "average", "convolve", "corrcoef", "correlate", "digitize",
    "gradient", "histogram2d", "inner", "interp", "kron", "nanargmax", "nanargmin", "nancumprod",
    "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile", "nanprod",
    "nanquantile", "nanstd", "nansum", "nanvar", "percentile", "polyfit", "polyval", "ptp",
    "trapezoid", "unwrap", "vdot",
]
# fmt: on
