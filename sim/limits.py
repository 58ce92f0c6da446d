"""The largest input that fedmarket takes. Anything larger is refused before work starts."""

MOST_DEVICES = 5_000_000
MOST_TRAINED_DEVICES = 100_000
MOST_ROUNDS = 100_000
MOST_SWEEP_RUNS = 100_000
MOST_SCENARIO_BYTES = 16 * 2**20
MOST_TABLE_BYTES = 512 * 2**20
MOST_HELD_ROWS = 500_000
"""The rows of `agents` that a market keeps for a `run` that comes after its first rounds."""
