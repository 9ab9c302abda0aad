"""A panel's choices, kept in its parameter node so that they are saved with the scene."""

import json
from typing import Any, TypeVar

from slicer.i18n import tr as _

from levelseg.errors import LevelSegError
from levelseg.settings.base import Settings
from LevelSegLib.nodes import Node

AnySettings = TypeVar("AnySettings", bound=Settings)

FORMAT = 1


class PanelState:
    def __init__(self, logic: Any) -> None:
        self._logic = logic

    @property
    def parameters(self) -> Node:
        return self._logic.getParameterNode()

    @property
    def unreadable(self) -> str:
        """Why the scene's choices cannot be used, if they cannot."""
        stored = self.parameters.GetParameter("format")
        newer = stored and not (stored.isdecimal() and int(stored) <= FORMAT)
        return _("A newer LevelSeg saved this scene. Update the extension.") if newer else ""

    def node(self, role: str) -> Node:
        return self.parameters.GetNodeReference(role)

    def set_node(self, role: str, node: Node) -> None:
        self._stamped().SetNodeReferenceID(role, node.GetID() if node else None)

    def text(self, name: str) -> str:
        return self.parameters.GetParameter(name)

    def set_text(self, name: str, text: str) -> None:
        self._stamped().SetParameter(name, text)

    def settings(self, kind: type[AnySettings]) -> AnySettings:
        try:
            return kind(**json.loads(self.text(kind.__name__) or "{}"))
        except (ValueError, TypeError, LevelSegError):
            return kind()  # The form shows these, so what runs is still what the user sees.

    def set_settings(self, settings: Settings) -> None:
        self.set_text(type(settings).__name__, json.dumps(settings.to_dict()))

    def _stamped(self) -> Node:
        if not self.text("format"):
            self.parameters.SetParameter("format", str(FORMAT))
        return self.parameters
