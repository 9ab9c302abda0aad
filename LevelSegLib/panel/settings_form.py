"""A form with one control for each option that a settings class declares."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import translate

from levelseg.settings.base import Option, Settings

if TYPE_CHECKING:
    from LevelSegLib.panel.base import Panel


class SettingsForm:
    """Options that follow the preset show its value until the user sets another. A new preset resets them."""

    def __init__(self, panel: "Panel", area: Any, kind: type[Settings]) -> None:
        self._panel, self._kind = panel, kind
        self.controls = {name: self._control(name, option) for name, option in kind.options().items()}
        for name, control in self.controls.items():
            control.toolTip = translate("LevelSeg", kind.options()[name].help)
            area.layout().addRow(translate("LevelSeg", name.replace("_", " ").capitalize() + ":"), control)

    def refresh(self) -> None:
        settings = self._panel.state.settings(self._kind).resolved()
        for name, option in self._kind.options().items():
            control, value = self.controls[name], getattr(settings, name)
            if option.choices:
                control.currentIndex = option.choices.index(value)
            elif option.kind is bool:
                control.checked = value
            elif control.value != value:
                control.value = value

    def _control(self, name: str, option: Option) -> Any:
        if option.choices:
            control = qt.QComboBox()
            control.addItems([translate("LevelSeg", choice) for choice in option.choices])
            self._panel.on(control, "currentIndexChanged(int)", lambda index: self._set(name, option.choices[index]))
            return control
        if option.kind is bool:
            control, signal = qt.QCheckBox(), "toggled(bool)"
        else:
            whole = option.kind is int
            control, signal = (
                (qt.QSpinBox(), "valueChanged(int)") if whole else (qt.QDoubleSpinBox(), "valueChanged(double)")
            )
            control.minimum, control.maximum = option.range or (0, 10**6)
            control.singleStep = 1 if whole or control.maximum > 20 else 0.05
            control.keyboardTracking = False
        self._panel.on(control, signal, lambda value: self._set(name, value))
        return control

    def _set(self, name: str, value: Any) -> None:
        reset: dict[str, Any] = {
            other: None for other, option in self._kind.options().items() if option.by_preset and name == "preset"
        }
        self._panel.state.set_settings(replace(self._panel.state.settings(self._kind), **(reset | {name: value})))
