"""One component for each feature."""
