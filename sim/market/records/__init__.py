"""What is kept of a run: its tables, its checkpoint and its manifest."""
