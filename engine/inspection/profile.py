"""The time of each launch in one run of a plan."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any

from attrs import asdict, fields_dict, frozen

from cuelist.engine.inspection import text
from cuelist.engine.inspection.report import LaunchInfo, PlanNode

# A spreadsheet runs a cell that starts with one of these, even after spaces.
_FORMULA_STARTS = ("=", "+", "-", "@")


@frozen
class TimedLaunch(LaunchInfo):
    """A launch, or a whole loop. `start_ms` counts from the start of the plan."""

    start_ms: float
    elapsed_ms: float


class Profile(Sequence[TimedLaunch]):
    """The time of each launch in one run of a plan, which ``Plan.profile`` returns.

    It is a sequence that prints as a table. Each entry has the attributes listed under
    ``Plan.launches``, and two more: ``start_ms``, which counts from the start of the plan, and
    ``elapsed_ms``.

    Attributes
    ----------
    total_ms : float
        The sum of the launches' times.
    device : str
        Where they were taken: "cpu" or "cuda:N".

    Examples
    --------
    >>> profile = cl.current_engine().capture(lambda: cl.ones(4) + 1).profile()
    >>> len(profile), profile[0].start_ms
    (1, 0.0)
    >>> profile.total_ms == profile[0].elapsed_ms
    True
    """

    def __init__(self, device: str, nodes: Sequence[PlanNode], times_ms: Sequence[float]) -> None:
        self.device = device
        *starts, self.total_ms = accumulate(times_ms, initial=0.0)
        self._launches = tuple(
            TimedLaunch(**asdict(node.launch), start_ms=start, elapsed_ms=elapsed)
            for node, start, elapsed in zip(nodes, starts, times_ms, strict=True)
        )

    def __getitem__(self, index: Any) -> Any:
        return self._launches[index]

    def __iter__(self) -> Iterator[TimedLaunch]:
        return iter(self._launches)

    def __len__(self) -> int:
        return len(self._launches)

    def __repr__(self) -> str:
        header = ("#", "launch", "time (us)", "share", "GFLOP/s", "GB/s", "route", "source")
        rows = [self._row(number, launch) for number, launch in enumerate(self)]
        heading = f"{self.total_ms * 1e3:,.1f} us on {self.device}, one launch at a time"
        return "\n".join([heading, "", *text.aligned([header, *rows], numeric=range(2, 6))])

    def to_chrome_trace(self, path: str | PathLike[str] | None = None) -> str:
        """Export the times as a trace for Perfetto or ``chrome://tracing``.

        Parameters
        ----------
        path
            A file to write the trace to. By default none is written.

        Returns
        -------
        str
            The trace, as JSON.

        Examples
        --------
        >>> import json
        >>> profile = cl.current_engine().capture(lambda: cl.ones(4) + 1).profile()
        >>> events = json.loads(profile.to_chrome_trace())["traceEvents"]
        >>> events[-1]["name"] == profile[-1].name
        True
        """
        track = {"pid": 0, "tid": 0}
        title: dict[str, Any] = {
            "ph": "M",
            "name": "process_name",
            "args": {"name": f"cuelist on {self.device}"},
        }
        spans: Iterator[dict[str, Any]] = (
            {
                "ph": "X",
                "name": launch.name,
                "ts": launch.start_ms * 1e3,
                "dur": launch.elapsed_ms * 1e3,
                "args": asdict(launch),
            }
            for launch in self
        )
        events = [{**event, **track} for event in (title, *spans)]
        return _saved(json.dumps({"traceEvents": events, "displayTimeUnit": "ns"}), path)

    def to_csv(self, path: str | PathLike[str] | None = None) -> str:
        """Export the times as a table of comma-separated values.

        Parameters
        ----------
        path
            A file to write the table to. By default none is written.

        Returns
        -------
        str
            A header, and a row for each launch. A cell that a spreadsheet would take for a formula
            starts with an apostrophe.

        Examples
        --------
        >>> profile = cl.current_engine().capture(lambda: cl.ones(4) + 1).profile()
        >>> print(profile.to_csv().splitlines()[0])
        "name","route","reason","flops","bytes","file","line","start_ms","elapsed_ms"
        """
        table = io.StringIO()
        writer = csv.writer(table, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(fields_dict(TimedLaunch))
        writer.writerows(map(_inert, asdict(launch).values()) for launch in self)
        return _saved(table.getvalue(), path)

    def _row(self, number: int, launch: TimedLaunch) -> tuple[str, ...]:
        elapsed = launch.elapsed_ms
        rates = (
            f"{amount / elapsed / 1e6:,.2f}" if amount and elapsed else ""
            for amount in (launch.flops, launch.bytes)
        )
        return (
            str(number),
            text.printable(launch.name),
            f"{elapsed * 1e3:,.1f}",
            f"{elapsed / self.total_ms:.0%}" if self.total_ms else "",
            *rates,
            launch.route,
            text.shortened(launch.source, text.MAX_SOURCE_WIDTH),
        )


def _inert(value: object) -> object:
    """Returns a cell's value in a form that a spreadsheet will not run as a formula."""
    if not isinstance(value, str):
        return value
    cell = text.printable(value)
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _saved(content: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        Path(path).expanduser().write_text(content, "utf-8")
    return content
