"""Questions about a run or a sweep, answered as tables and sentences."""
