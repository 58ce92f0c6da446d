"""Questions that need the game of a finished run: the audit, and reports that include it."""
