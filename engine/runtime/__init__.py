"""An engine's state: what is recorded, its memory, and its compiled programs."""
