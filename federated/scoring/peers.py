"""Peer prediction: scoring models by each other's answers, with no labels."""

import numpy as np

from ..uploads import Uploads
from .validation import Validate


def correlated_agreement(answers: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How often each model agrees with a peer on one input, less on two that are drawn apart.

    `answers` is [models, inputs]. A peer is drawn from the other models by the `weights`. A lone
    model is its own peer.

    >>> answers = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 1, 1]])
    >>> correlated_agreement(answers, np.ones(3)).tolist()
    [0.25, 0.25, 0.0]
    """
    models, inputs = answers.shape
    by_class = np.unique(answers, return_inverse=True)[1].reshape(answers.shape)
    classes = by_class.max() + 1

    def mean_weight_of_equals(keys: np.ndarray) -> np.ndarray:
        """For each model, the mean weight of all the entries whose key equals one of its own."""
        place = np.unique(keys, return_inverse=True)[1].reshape(keys.shape)
        return np.bincount(place.ravel(), weights.repeat(inputs))[place].mean(axis=1)

    same = mean_weight_of_equals(by_class + classes * np.arange(inputs))
    apart = mean_weight_of_equals(by_class) / inputs
    own_apart = mean_weight_of_equals(by_class + classes * np.arange(models)[:, None]) / inputs
    with_itself = weights - own_apart
    if models == 1:
        return with_itself / weights
    return (same - apart - with_itself) / (weights.sum() - weights)


def agreement_with_peers(uploads: Uploads, validate: Validate) -> np.ndarray:
    """`correlated_agreement` of the uploaders' models on the validation set's inputs."""
    validation, scores = validate.validation, np.zeros(len(uploads.share))
    learner = validation.learner
    found = {
        row: learner.answers(model, validation.x, validation.y).predicted
        for row, model in uploads.models()
    }
    rows, answers = list(found), learner.recipe.task.as_classes(np.stack(list(found.values())))
    scores[rows] = correlated_agreement(answers, uploads.share[rows])
    return scores
