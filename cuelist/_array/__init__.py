"""The matrix that users hold, and how other values become one."""
