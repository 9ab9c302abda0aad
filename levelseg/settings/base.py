"""How a setting is declared and checked."""

from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from levelseg.errors import LevelSegError

PRESETS = ("default", "paper")
_ANY_LIBRARY: dict[type, type] = {int: Integral, float: Real}


@dataclass(frozen=True)
class Option:
    """One setting, as the command line and the panels present it. A default of None leaves it to the preset."""

    kind: type
    default: Any
    help: str
    choices: tuple[str, ...] = ()
    range: tuple[float, float] | None = None
    by_preset: dict[str, Any] | None = None

    def check(self, name: str, value: Any) -> None:
        if value is None and self.default is None:
            return
        if self.choices and value not in self.choices:
            raise LevelSegError(f"Setting '{name}' must be one of {', '.join(self.choices)}, not {value!r}.")
        if not issubclass(type(value), _ANY_LIBRARY.get(self.kind, self.kind)):
            raise LevelSegError(f"Setting '{name}' must be of type {self.kind.__name__}, not {value!r}.")
        if self.range and not self.range[0] <= value <= self.range[1]:
            raise LevelSegError(f"Setting '{name}' must lie from {self.range[0]} to {self.range[1]}, not {value}.")


def option(kind: type, default: Any, help: str, **limits: Any) -> Any:
    """A dataclass field that carries an `Option`."""
    return field(default=default, metadata={"option": Option(kind, default, help, **limits)})


def preset_option(kind: type, help: str, *, default: Any, paper: Any, **limits: Any) -> Any:
    """A field whose value follows the preset unless the user sets it."""
    return option(kind, None, help, by_preset={"default": default, "paper": paper}, **limits)


@dataclass(frozen=True)
class Settings:
    preset: str = option(str, "default", "Our best method, or the published one.", choices=PRESETS)

    def __post_init__(self) -> None:
        for name, declared in self.options().items():
            declared.check(name, getattr(self, name))

    @classmethod
    def options(cls) -> dict[str, Option]:
        return {f.name: f.metadata["option"] for f in fields(cls)}

    def resolved(self) -> Self:
        """The same settings, with the preset's value wherever none was given."""
        unset = {n: o.by_preset for n, o in self.options().items() if o.by_preset and getattr(self, n) is None}
        return replace(self, **{name: values[self.preset] for name, values in unset.items()})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
