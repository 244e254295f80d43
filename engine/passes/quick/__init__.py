"""The quick planner: it turns plain work into launches in microseconds, with no search."""
