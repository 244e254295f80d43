"""Running totals, and compaction."""
