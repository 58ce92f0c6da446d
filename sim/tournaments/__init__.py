"""Tuning and scoring many mechanisms in the same worlds."""
