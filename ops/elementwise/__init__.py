"""Element-wise functions, copies and fills."""
