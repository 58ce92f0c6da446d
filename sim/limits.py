"""The largest input that fedmarket takes. Anything larger is refused before work starts."""

MOST_DEVICES = 5_000_000
MOST_TRAINED_DEVICES = 100_000
MOST_ROUNDS = 100_000
MOST_COMMUNICATION_ROUNDS = 1_000_000
MOST_SWEEP_RUNS = 100_000
MOST_WORKERS_ON_WINDOWS = 61
MOST_MODES = 64
"""In one group. Every best response tries each, and calibration trains each."""
MOST_DEVICE_MODES = 100_000_000
"""Devices times the modes of the group with the most."""
MOST_BANDIT_ARMS = 100_000_000
"""Arms times devices. Each takes 16 bytes to remember, and several times that to choose among."""
MOST_MISREPORT_PAIRS = 100_000_000
"""Misreporters times devices."""
MOST_LIES_IN_COMPETITION = 1_000_000
"""The same among servers or rivals, where lies are tried one at a time."""
MOST_NETWORK_TIES = 20_000_000
MOST_GROUP_EVENTS = 1_000_000
"""Groups times events, since every event is checked against the whole scenario."""
MOST_NESTING = 32
MOST_SCENARIO_BYTES = 16 * 2**20
MOST_TABLE_BYTES = 2**30
"""A workbook is measured unzipped."""
MOST_TABLE_ROWS = MOST_DEVICES
MOST_TABLE_CELLS = 150_000_000
MOST_TABLE_INPUTS = 500_000_000
"""Rows times inputs, once categories are one-hot. Each takes 8 bytes, raw and scaled."""
MOST_HELD_ROWS = 500_000
"""The rows of `agents` that a market keeps for a `run` that comes after its first rounds."""
MOST_TRIALS = 2_000
"""In one search. Optuna weighs all the earlier trials for each new one."""
MOST_ENTRANTS = 25
"""In a tournament, which compares every pair of them."""
MOST_OWNERS = 100
"""In a consortium. The trainings of one order of arrival grow with the square of their number."""
MOST_COALITIONS = 4_095
"""That a consortium is asked to train for one seed: all those of twelve owners."""
MOST_CONSORTIUM_SEEDS = 1_000
MOST_SEATS = 10_000
"""The devices that outside agents play. Each chooses by itself, in Python."""
MOST_SERVERS = 16
"""Open at once. Every device weighs each, and each trains."""
MOST_ENTANGLED = 500
"""The devices of a market with rivalry or consent, where each weighs its effect on every other."""
MOST_NAMES = 16
"""Of one real member."""
MOST_COLLUDERS = 32
"""The names that best-respond for one principal. Their search grows with the square of that."""
MOST_PLANNED = 200_000
"""Planners times devices times the horizon, since each plays the market on in its mind."""
MOST_PLANNED_IN_COMPETITION = 2_000
"""The same among servers or rivals, where the plans are played one at a time."""
