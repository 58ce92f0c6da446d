"""The learning side's error, kept apart so that catching it does not import torch."""


class TrainingError(ValueError):
    """Training that cannot be done as described. The message names the cause."""


def require(condition: object, message: str) -> None:
    """Raise `TrainingError` unless the condition holds."""
    if not condition:
        raise TrainingError(message)
