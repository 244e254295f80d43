"""Which submissions have ended, and what they reported."""
