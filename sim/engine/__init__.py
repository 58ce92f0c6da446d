"""The market as a state, and the pure functions that take it through a round."""
