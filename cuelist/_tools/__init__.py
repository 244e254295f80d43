"""The `cuelist` command and what it runs."""
