"""The tables that `cuelist tutorial` prints."""

from collections.abc import Sequence

from cuelist._tools.terminal import Column, print_table
from cuelist._tools.tutorial.accuracy import AccuracyCheck
from cuelist._tools.tutorial.report import Record, check_record, timing_record
from cuelist._tools.tutorial.sections import Timing

_SHAPE = Column("name", "shape")
_HOW = Column("precision", "precision"), Column("route", "route"), Column("error", "error", ".1e")
_CHECK = _SHAPE, *_HOW, Column("tolerance", "allowed", ".0e"), Column("verdict", "")
_TIMING = (
    _SHAPE,
    *(Column(key, key.upper(), "d") for key in "mnk"),
    *_HOW,
    Column("samples", "samples", "d"),
    Column("p50_ms", "p50 ms", ".4f"),
    Column("p95_ms", "p95 ms", ".4f"),
)
_PER_PRODUCT = Column("per_product_ms", "ms each", ".4f")
_THROUGHPUT = Column("gflops", "GFLOP/s", ".1f")
_RATIO = Column("ratio", "ratio", ".2f")
_PEER = Column("peer_p50_ms", "peer ms", ".4f"), _RATIO
_SUMMARY = (
    *(Column(key, key) for key in ("precision", "group", "section")),
    Column("shapes", "shapes", "d"),
    _RATIO,
    Column("worst", "worst"),
)


def print_checks(title: str, checks: Sequence[AccuracyCheck]) -> None:
    rows = [{**check_record(c), "verdict": "ok" if c.ok else "FAILED"} for c in checks]
    print_table(title, _CHECK, rows)


def print_timings(timings: Sequence[Timing]) -> None:
    for section in dict.fromkeys(timing.section for timing in timings):
        rows = [timing for timing in timings if timing.section == section]
        each = (_PER_PRODUCT,) if section.batch > 1 else ()
        columns = *_TIMING, *each, _THROUGHPUT, *(_PEER if rows[0].peer else ())
        print_table(f"{section.label}: {section.meaning}", columns, list(map(timing_record, rows)))


def print_summary(peer_name: str, summary: Sequence[Record]) -> None:
    rows = [
        {**row, "worst": f"{row['worst_ratio']:.2f} {row['worst_shape']}" * (row["shapes"] > 1)}
        for row in summary
    ]
    print_table(f"Time of {peer_name} over ours; geometric means", _SUMMARY, rows)
