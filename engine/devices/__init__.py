"""The two devices, and the interface that they share."""
