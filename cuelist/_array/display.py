"""A matrix as text and as HTML. Only the values that are shown are read."""

from html import escape

import numpy as np

from cuelist._array.operands import to_host
from cuelist.engine import dtypes
from cuelist.engine.dtypes import Array
from cuelist.engine.errors import Error
from cuelist.engine.runtime.runtime import View
from cuelist.engine.runtime.transfer import failure_in

SHOWN_WHOLE = 1000
TEXT_EDGE = 3
TABLE_EDGE = 5


def as_text(view: View) -> str:
    try:
        is_long = view.layout.size > SHOWN_WHOLE
        values = _edges(view, TEXT_EDGE if is_long else SHOWN_WHOLE)
    except Error as error:
        return f"Matrix({_heading(view)}; no values to show: {error})"
    threshold = 0 if is_long else SHOWN_WHOLE
    text = np.array2string(values, separator=", ", threshold=threshold, edgeitems=TEXT_EDGE)
    return f"Matrix({_heading(view)}{_caution(view)})\n{text}"


def as_html(view: View) -> str | None:
    """Returns a table for a notebook, or None if the notebook should show the text instead."""
    shape = view.layout.shape
    if len(shape) not in (1, 2) or view.layout.size == 0:
        return None
    try:
        values = np.atleast_2d(_edges(view, TABLE_EDGE))
    except Error as error:
        return f"<pre>Matrix({_heading(view)}; no values to show: {escape(str(error))})</pre>"
    rows, columns = _labels(shape[0]) if len(shape) == 2 else [""], _labels(shape[-1])
    lines = ["<tr><th></th>" + "".join(f"<th>{label}</th>" for label in columns) + "</tr>"]
    for row, label in zip(values, rows, strict=True):
        cells = ["…" if "…" in (label, c) else _cell(v) for v, c in zip(row, columns, strict=True)]
        lines.append(
            f"<tr><th>{label}</th>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"
        )
    heading = _heading(view) + escape(_caution(view))
    return f"<div><code>Matrix({heading})</code><table>{''.join(lines)}</table></div>"


def _heading(view: View) -> str:
    layout = view.layout
    return f"shape={layout.shape}, dtype={layout.dtype.name}, device={view.runtime.device.label}"


def _caution(view: View) -> str:
    """Returns a remark about an error that is waiting to be raised, or "" if there is none.

    A debugger or a log may print a matrix at any time. So printing mentions the error, but leaves
    it for the next wait to raise.
    """
    if error := view.runtime.timeline.first_deferred_error():
        return f"; the next wait will raise: {error}"
    error = failure_in(view)
    return f"; its work failed: {error}" if error else ""


def _cell(value: np.generic) -> str:
    return f"{value:.6g}" if isinstance(value, np.inexact) else str(value)


def _labels(extent: int) -> list[str]:
    if extent <= 2 * TABLE_EDGE + 1:
        return [str(index) for index in range(extent)]
    return [*map(str, range(TABLE_EDGE)), "…", *map(str, range(extent - TABLE_EDGE, extent))]


def _edges(view: View, edge: int) -> Array:
    """Reads the values to show: of a long axis, only the first and the last `edge` entries.

    One more entry stays between those, where the caller prints an ellipsis.
    """
    layout, long_axes = view.layout, []
    for axis in reversed(range(len(layout.shape))):
        extent, stride = layout.shape[axis], layout.strides[axis]
        if extent > 2 * edge + 1:
            layout = layout.narrow(axis, 0, edge + 1).insert_axis(
                axis, 2, (extent - edge - 1) * stride
            )
            long_axes.append(axis)
    shape = [2 * edge + 2 if axis in long_axes else n for axis, n in enumerate(view.layout.shape)]
    values = to_host(view.with_layout(layout), reports=False, only_looks=True).reshape(shape)
    for axis in long_axes:
        values = np.delete(values, edge, axis)
    return values.astype(dtypes.float32) if values.dtype == dtypes.bfloat16 else values
