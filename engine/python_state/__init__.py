"""The Python state that a recorded function reads and changes, which its replays cannot."""
