"""The two papers that fedmarket implements, redrawn and checked."""
