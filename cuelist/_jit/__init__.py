"""Functions that are traced once, and bound to new matrices at each call."""
