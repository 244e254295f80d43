"""The tutorial's results as plain records, for tables, JSON and CSV."""

from collections.abc import Sequence
from statistics import geometric_mean
from typing import Any

from attrs import asdict

from cuelist._tools.tutorial import shapes
from cuelist._tools.tutorial.accuracy import AccuracyCheck
from cuelist._tools.tutorial.sections import PUBLIC, REPLAY, SUSTAINED, Section, Timing
from cuelist._tools.tutorial.shapes import Case

Record = dict[str, Any]

GRID_COLUMNS = ("shape", "m", "n", "k", "precision", "p50_ms", "p95_ms", "gflops")

_TUTORIAL_GROUPS = (
    ("dense eight", shapes.DENSE_EIGHT, SUSTAINED),
    ("all twelve", shapes.TIMED, SUSTAINED),
    (shapes.GEMV.name, (shapes.GEMV,), SUSTAINED),
    *((case.name, (case,), section) for section in (REPLAY, PUBLIC) for case in shapes.NLP),
)
_GRID_GROUPS = (("grid", shapes.GRID, SUSTAINED), ("grid", shapes.GRID, REPLAY))


def check_record(check: AccuracyCheck) -> Record:
    return {**asdict(check), "tolerance": check.tolerance, "ok": check.ok}


def timing_record(timing: Timing) -> Record:
    case, section, check = timing.case, timing.section, timing.check
    record = {
        "name": case.name,
        "m": case.m,
        "n": case.n,
        "k": case.k,
        "section": section.name,
        "precision": check.precision,
        "route": check.route,
        "batch": section.batch,
        **asdict(timing.ours),
        "per_product_ms": timing.ours.p50_ms / section.batch,
        "gflops": timing.gflops(timing.ours),
        "error": check.error,
    }
    if timing.peer:
        record |= {
            "peer_p50_ms": timing.peer.p50_ms,
            "peer_p95_ms": timing.peer.p95_ms,
            "peer_error": timing.peer_error,
            "ratio": timing.ratio,
        }
    return record


def grid_records(timings: Sequence[Timing]) -> list[Record]:
    replays = (timing for timing in timings if timing.section == REPLAY)
    return [{"shape": timing.case.name, **timing_record(timing)} for timing in replays]


def summary_records(timings: Sequence[Timing], *, grid: bool) -> list[Record]:
    """The geometric mean and the worst of the ratios over the peer, for each group of shapes."""
    records = []
    for precision in dict.fromkeys(timing.check.precision for timing in timings):
        rows = [timing for timing in timings if timing.check.precision == precision]
        for name, cases, section in _GRID_GROUPS if grid else _TUTORIAL_GROUPS:
            if ratios := _ratios(rows, cases, section):
                worst = min(ratios, key=ratios.__getitem__)
                records.append(
                    {
                        "group": name,
                        "section": section.name,
                        "precision": precision,
                        "shapes": len(ratios),
                        "ratio": geometric_mean(ratios.values()),
                        "worst_shape": worst,
                        "worst_ratio": ratios[worst],
                    }
                )
    return records


def _ratios(rows: Sequence[Timing], cases: Sequence[Case], section: Section) -> dict[str, float]:
    chosen = (row for row in rows if row.case in cases and row.section == section)
    return {row.case.name: row.ratio for row in chosen if row.ratio}
