"""The learning: data sets, partitions, models and federated training. It knows nothing of money."""

__all__: list[str] = []
