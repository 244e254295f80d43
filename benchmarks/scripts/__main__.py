"""Times plain scripts under cuelist and CuPy, from the first upload to the last read.

    python -m benchmarks.scripts [--tiny] [--cap SECONDS] [--peer FILE] [SUBSTRING ...]

Each script runs in a new process with empty caches, in a second process with those caches kept,
and again in that process. Imports, the start of CUDA and the making of inputs are not timed.
It exits with 1 if a run fails, a result differs from the peer's, or the second process gives other
bits than the first.
"""

import argparse
import pickle
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.scripts import SCRIPTS
from benchmarks.scripts.report import Outcomes, faults, table
from benchmarks.scripts.timing import Job, Outcome, Timing, time_in_turns


def measure(jobs: list[Job], *, tiny: bool, cap: float) -> dict[Job, list[Outcome]]:
    outcomes: dict[Job, list[Outcome]] = {job: [] for job in jobs}
    with TemporaryDirectory() as caches:
        for runs in (1, 2):
            for job, timed in time_in_turns(jobs, runs, Path(caches), tiny=tiny, cap=cap):
                outcomes[job] += timed
                progress = [
                    f"{x.seconds:.3f}" if isinstance(x, Timing) else x.reason for x in timed
                ]
                print(*job, *progress, file=sys.stderr, flush=True)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("substrings", nargs="*", help="run the scripts with one in their name")
    parser.add_argument("--tiny", action="store_true", help="small sizes on the CPU, against NumPy")
    parser.add_argument("--cap", type=float, default=30, help="stop a run after so many seconds")
    parser.add_argument(
        "--peer", type=Path, help="reuse the peer's runs in this pickle, and add those it lacks"
    )
    options = parser.parse_args()
    names = [name for name in SCRIPTS if any(part in name for part in options.substrings or [""])]
    if not names:
        parser.error(f"No script has such a name. There are: {', '.join(SCRIPTS)}.")

    library = "numpy" if options.tiny else "cupy"
    is_saved = options.peer and options.peer.exists()
    saved = pickle.loads(options.peer.read_bytes()) if is_saved else {}
    jobs = [Job(name, each) for name in names for each in ("cuelist", library)]
    lacking = [job for job in jobs if job not in saved]
    outcomes = saved | measure(lacking, tiny=options.tiny, cap=options.cap)
    if options.peer:
        kept = {
            job: runs
            for job, runs in outcomes.items()
            if job.library != "cuelist" and all(isinstance(run, Timing) for run in runs)
        }
        options.peer.write_bytes(pickle.dumps(kept))

    ours: Outcomes = {name: outcomes[Job(name, "cuelist")] for name in names}
    peer: Outcomes = {name: outcomes[Job(name, library)] for name in names}
    print(f"Seconds under cuelist and under {library}, and the second over the first.\n")
    found = faults(ours, peer)
    print(table(ours, peer), *found, sep="\n\n")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
