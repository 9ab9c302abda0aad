"""The frame of the self-tests that run inside Slicer."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from LevelSegLib import nodes
from LevelSegLib.application import consents_to_install, shared_worker


class SelfTest(ScriptedLoadableModuleTest):
    """Installs the packages if they are missing, and removes only the nodes that it added to the user's scene."""

    def setUp(self) -> None:
        worker = shared_worker()
        if worker.packages and not worker.installed:
            # Under --testing nobody is there to ask, and CTest's machines start without the packages.
            agreed = slicer.app.testingEnabled() or consents_to_install(worker.packages)
            self.assertTrue(agreed, "The packages are not installed.")
            worker.install().wait()
        self._before = self._data_nodes()

    def tearDown(self) -> None:
        for node in self._data_nodes() - self._before:
            nodes.remove(node)

    def _data_nodes(self) -> set[Any]:
        return {node for node in slicer.util.getNodesByClass("vtkMRMLStorableNode") if not node.GetSingletonTag()}
