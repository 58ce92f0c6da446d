"""What is learnt. Each task is one object, which holds all that differs between them."""

from .base import Task
from .classification import Classification
from .next_token import NextToken
from .regression import Regression

__all__ = ["TASKS", "Classification", "Task"]

TASKS: dict[str, Task] = {
    "classification": Classification(),
    "regression": Regression(),
    "next_token": NextToken(),
}
