"""Keeping Mesa's count of steps, and from Mesa 3.5 its time, equal to the rounds played."""

from typing import Any

from ..core import Core


class StepCounter:
    """Mesa assumes that time moves only in `step`, forwards, and that no step fails."""

    def __init__(self, model: Any, core: Core) -> None:
        self._model, self._core = model, core
        self._in_step = False

    def step(self, *args: Any, **kwargs: Any) -> None:
        """What Mesa calls in place of the model's `step`."""
        self._in_step = True
        try:
            type(self._model).step(self._model, *args, **kwargs)
        except BaseException:
            self.restart()
            raise
        self._in_step = False

    def show(self) -> None:
        """Tell the rounds played. During a step, Mesa's scheduler is left to keep the time."""
        model = self._model
        model.steps = self._core.round
        if hasattr(model, "_default_schedule") and not self._in_step:
            from mesa.time import Priority, Schedule  # pyright: ignore[reportMissingImports]

            before = model._default_schedule  # noqa: SLF001
            getattr(before, "cancel", before.stop)()  # Mesa 3.5.4 renamed it.
            model.time = float(self._core.round)
            again = model.schedule_recurring(model._do_step, Schedule(1.0), Priority.HIGH)  # noqa: SLF001
            model._default_schedule = again  # noqa: SLF001

    def restart(self) -> None:
        """Go on after a step that will never end: one that failed, or the original's in a copy."""
        self._in_step = False
        self.show()
