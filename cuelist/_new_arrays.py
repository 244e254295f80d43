"""Temporary hub of new public names."""

from cuelist import lib
from cuelist._functions.assembling import append, block, column_stack, delete, dstack, insert
from cuelist._functions.conditions import compress, extract, piecewise, select
from cuelist._functions.coordinates import (
    argwhere,
    diag_indices,
    ravel_multi_index,
    tril_indices,
    tril_indices_from,
    triu_indices,
    triu_indices_from,
    unravel_index,
)
from cuelist._functions.copying import (
    asanyarray,
    ascontiguousarray,
    copy,
    copyto,
    fill_diagonal,
    put,
    put_along_axis,
)
from cuelist._functions.files import load, save, savez, savez_compressed
from cuelist._functions.geometric_ranges import geomspace, logspace
from cuelist._functions.grids import c_, fromfunction, index_exp, indices, ix_, mgrid, ogrid, r_, s_
from cuelist._functions.ordering import argpartition, lexsort, partition
from cuelist._functions.set_operations import intersect1d, setdiff1d, setxor1d, union1d
from cuelist._functions.special_matrices import (
    bartlett,
    blackman,
    diagflat,
    hamming,
    hanning,
    identity,
    tri,
    vander,
)
from cuelist._functions.view_shorthands import (
    array_split,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    dsplit,
    fliplr,
    flipud,
    hsplit,
    rollaxis,
    rot90,
    vsplit,
)

__all__ = [
    "append", "argpartition", "argwhere", "array_split", "asanyarray", "ascontiguousarray",
    "atleast_1d", "atleast_2d", "atleast_3d", "bartlett", "blackman", "block", "c_", "column_stack",
    "compress", "copy", "copyto", "delete", "diag_indices", "diagflat", "dsplit", "dstack",
    "extract", "fill_diagonal", "fliplr", "flipud", "fromfunction", "geomspace", "hamming",
    "hanning", "hsplit", "identity", "index_exp", "indices", "insert", "intersect1d", "ix_",
    "lexsort", "lib", "load", "logspace", "mgrid", "ogrid", "partition", "piecewise", "put",
    "put_along_axis", "r_", "ravel_multi_index", "rollaxis", "rot90", "s_", "save", "savez",
    "savez_compressed", "select", "setdiff1d", "setxor1d", "tri", "tril_indices",
    "tril_indices_from", "triu_indices", "triu_indices_from", "union1d", "unravel_index", "vander",
    "vsplit",
]  # fmt: skip
