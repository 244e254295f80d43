"""Plain NumPy-style scripts from different fields, with no capture and no `jit`."""

from benchmarks.scripts import data_analysis, learning, numerics, simulation
from benchmarks.scripts.script import Script

SCRIPTS: dict[str, Script] = {
    script.__name__: script
    for field in (simulation, learning, numerics, data_analysis)
    for script in field.SCRIPTS
}
