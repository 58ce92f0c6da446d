"""Searching a scenario's keys for the best outcome of real play."""
