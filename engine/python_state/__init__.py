"""Finds the Python state that a recorded function reads and changes.

A replay runs none of the function's Python, so it would miss a global that has changed since, and
would not repeat an assignment. `reachable` finds the places that the function can reach, `places`
remembers and compares what they hold, and `watch` decides what to refuse or to trace again.
"""
