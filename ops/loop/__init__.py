"""A loop whose condition is tested on the device, and `scan` and `cond`, which are loops too."""
