"""How the learning's plug-ins declare their parameters."""

import dataclasses
import inspect
from typing import Any, Self

from .errors import require


@dataclasses.dataclass(frozen=True)
class Parameters:
    """A parameter is a class attribute with a type, as in `threshold: float = 0.1`.

    That is how mechanisms declare theirs. `@dataclass(frozen=True)` may be added, or left out.
    """

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        cls.declared()
        return super().__new__(cls)

    @classmethod
    def declared(cls) -> tuple[dataclasses.Field[Any], ...]:
        """The parameters. They are gathered on first use, after any decorator has had its turn."""
        for kind in reversed(cls.__mro__):
            if issubclass(kind, Parameters) and "_is_gathered" not in vars(kind):
                _gather(kind)
        return dataclasses.fields(cls)


def _gather(kind: Any) -> None:
    typed = inspect.get_annotations(kind)
    for name in (each.name for each in dataclasses.fields(kind)):
        require(
            name in typed or name not in vars(kind),
            f"{kind.__name__}.{name} needs its type to take effect, as in {name}: float = ...",
        )
    if typed and not vars(kind).keys() & {"__dataclass_fields__", "__init__"}:
        dataclasses.dataclass(frozen=True)(kind)
        del kind.__setattr__  # only the parameters are frozen, as they were without it
    kind._is_gathered = True  # noqa: SLF001


def defined_after(kind: type, name: str, other: str) -> bool:
    """Whether a class overrides one member, and inherits the other from further up."""
    home = next(each for each in kind.__mro__ if name in vars(each) or other in vars(each))
    return other not in vars(home)
