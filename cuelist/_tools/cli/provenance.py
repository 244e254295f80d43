"""What a measurement was made with."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

import cuelist as cl


def describe(engine: cl.Engine) -> dict[str, str | None]:
    driver, nvrtc = (None, None) if engine.device == "cpu" else cuda_versions()
    return {
        "device": engine.device,
        "device_name": engine.device_name,
        "driver": driver,
        "nvrtc": nvrtc,
        "version": cl.__version__,
        "commit": commit(),
    }


def in_words(record: Mapping[str, str | None]) -> str:
    facts = (f"{key} {value}" for key, value in record.items() if value and "device" not in key)
    return f"Device: {record['device_name']} ({record['device']})\n{', '.join(facts)}"


def cuda_versions() -> tuple[str | None, str | None]:
    """Of the driver and of NVRTC. Raises ImportError without the CUDA bindings."""
    from cuelist.engine.devices.cuda import device_query

    return device_query.driver_version(), device_query.nvrtc_version()


def commit() -> str | None:
    """The checkout's commit, with "-dirty" if it has changes; None for an installed copy."""
    root = Path(cl.__file__).parents[1]
    command = ["git", "--git-dir=.git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        answer = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return answer.stdout.strip()
