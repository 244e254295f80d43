"""The stages that turn a recorded program into a schedule of launches."""
