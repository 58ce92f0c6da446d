"""What a user should know of the data before reading any result."""

from ...federated.data.samples import some_of
from ..scenario.scenario import Scenario
from .trainer import Trainer

_LOPSIDED = 0.9


def notes_on(trainer: Trainer) -> list[str]:
    """What was done to the data."""
    metric = trainer.settings.metric.replace("_", " ")
    guessing = f"always guessing the largest class gives {trainer.guessing:.3f} as the {metric}"
    return [*trainer.samples.notes, trainer.match.note, guessing]


def cautions_on(trainer: Trainer, scenario: Scenario) -> list[str]:
    """Warnings of what may not be meant."""
    samples, found = trainer.samples, list(trainer.samples.warnings)
    if trainer.guessing >= _LOPSIDED:
        found.append(
            f"always guessing the largest class gives an accuracy of {trainer.guessing:.2f}, so a "
            "high one says little; consider training.metric = 'balanced_accuracy'"
        )
    if not samples.owners:
        return found
    if not scenario.has_owners:
        return [
            *found,
            "the data set has owners, but no group names them, so its rows are dealt out without "
            'regard to them; give a group owners = "all"',
        ]
    groups = (group for stage in scenario.stages for group in stage.changed_groups.values())
    playing = {name for group in groups for name in (group.owner_names or ())[: group.size]}
    if absent := [name for name in samples.owners.names if name not in playing]:
        found.append(
            f"no device is the owner {some_of(absent)}, so those rows are tested on, but never "
            "trained on"
        )
    return found
