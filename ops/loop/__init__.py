"""A loop whose condition is tested on the device."""
