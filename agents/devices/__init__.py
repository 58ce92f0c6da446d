"""A device alone: its type, its accuracy curve, and what it would collect by itself."""
