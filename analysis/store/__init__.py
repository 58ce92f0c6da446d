"""The folder format, and runs and sweeps as they are read back."""
