"""What the passes hand on: operations, programs, formulas, launches and schedules."""
