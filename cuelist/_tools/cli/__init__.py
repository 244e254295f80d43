"""The `cuelist` command: one module for each subcommand, and the output that they share."""
