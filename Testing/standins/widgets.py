"""Slicer's and CTK's widgets, with only the names that their 5.12 headers give to Python."""

import sys
from types import ModuleType

from PyQt5 import QtCore, QtWidgets
from PyQt5.QtCore import pyqtProperty, pyqtSignal
from vtk import VTK_OBJECT


def _stored(kind, name, default):
    """A Qt property, and the setter that a .ui file calls."""

    def setter(self, value):
        self.__dict__[f"_{name}"] = value

    return pyqtProperty(kind, lambda self: self.__dict__.get(f"_{name}", default), setter), setter


def _fill(parent, *children):
    layout = QtWidgets.QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)
    parent.setSizePolicy(QtWidgets.QSizePolicy.Expanding, QtWidgets.QSizePolicy.Fixed)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Like the real one, it moves on to a neighbour when its node leaves the scene."""

    VTK_SIGNALS = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = pyqtSignal(object)
    nodeTypes, setNodeTypes = _stored("QStringList", "nodeTypes", [])
    showChildNodeTypes, setShowChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled, setNoneEnabled = _stored(bool, "noneEnabled", False)
    addEnabled, setAddEnabled = _stored(bool, "addEnabled", True)
    removeEnabled, setRemoveEnabled = _stored(bool, "removeEnabled", True)
    noneDisplay, setNoneDisplay = _stored(str, "noneDisplay", "None")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = self._node = None
        self._observers = []
        self._combo = QtWidgets.QComboBox()
        _fill(self, self._combo)

    def setMRMLScene(self, scene):
        def removing(scene, event, node):
            if node is self._node:
                self.setCurrentNode(next((other for other in self._nodes() if other is not node), None))

        removing.CallDataType = VTK_OBJECT
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene = scene
        self._observers = [scene.AddObserver(scene.NodeAboutToBeRemovedEvent, removing, -10.0)] if scene else []
        self._show()

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        assert node is None or node in self._nodes(), f"{self.objectName()} does not offer {node.GetClassName()}"
        if node is not self._node:
            self._node = node
            self._show()
            self.currentNodeChanged.emit(node)

    def setCurrentNodeID(self, node_id):
        self.setCurrentNode(self._scene.GetNodeByID(node_id) if node_id else None)

    def _nodes(self):
        nodes = (self._scene.GetNthNode(index) for index in range(self._scene.GetNumberOfNodes()))
        fits = (
            (lambda node, kind: node.IsA(kind))
            if self.showChildNodeTypes
            else (lambda node, kind: node.GetClassName() == kind)
        )
        return [node for node in nodes if any(fits(node, kind) for kind in self.nodeTypes)]

    def _show(self):
        self._combo.clear()
        self._combo.addItem(self._node.GetName() if self._node else self.noneDisplay)


class qMRMLTableView(QtWidgets.QTableWidget):
    _node = None

    def mrmlTableNode(self):
        return self._node

    def setMRMLTableNode(self, node):
        if self._node:
            self._node.RemoveObserver(self._observer)
        self._node = node
        if node:
            self._observer = node.AddObserver("ModifiedEvent", lambda node, event: self._show())
            self._show()

    def _show(self):
        node = self._node
        self.setRowCount(node.GetNumberOfRows())
        self.setColumnCount(node.GetNumberOfColumns())
        self.setHorizontalHeaderLabels([node.GetColumnName(column) for column in range(self.columnCount())])
        for row in range(self.rowCount()):
            for column in range(self.columnCount()):
                self.setItem(row, column, QtWidgets.QTableWidgetItem(node.GetCellText(row, column)))


class ctkCollapsibleButton(QtWidgets.QWidget):
    _HEAD = 26

    def __init__(self, parent=None):
        super().__init__(parent)
        self._head = QtWidgets.QToolButton(self, toolButtonStyle=QtCore.Qt.ToolButtonTextBesideIcon)
        self.setContentsMargins(0, self._HEAD, 0, 0)

    def setText(self, text):
        self._head.setText(text)

    def setCollapsed(self, collapsed):
        self._head.setArrowType(QtCore.Qt.RightArrow if collapsed else QtCore.Qt.DownArrow)
        self.setMaximumHeight(self._HEAD if collapsed else QtWidgets.QWIDGETSIZE_MAX)
        self.setMinimumHeight(self._HEAD if collapsed else 0)

    collapsed = pyqtProperty(bool, lambda self: self.maximumHeight() == self._HEAD, setCollapsed)

    def resizeEvent(self, event):
        self._head.setGeometry(0, 0, self.width(), self._HEAD)


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files, Drives, Readable, Writable, NoDot, NoDotDot = 0x1, 0x2, 0x4, 0x10, 0x20, 0x2000, 0x4000
    currentPathChanged = pyqtSignal(str)
    filters, setFilters = _stored(int, "filters", 0)
    showHistoryButton, setShowHistoryButton = _stored(bool, "showHistoryButton", True)
    currentPath = pyqtProperty(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))

    def __init__(self, parent=None):
        super().__init__(parent)
        self._edit = QtWidgets.QLineEdit(textChanged=self.currentPathChanged.emit)
        _fill(self, self._edit, QtWidgets.QToolButton(text="..."))


def install():
    """PyQt looks for a custom widget in a module named after its header."""
    for widget in (qMRMLNodeComboBox, qMRMLTableView, ctkCollapsibleButton, ctkPathLineEdit):
        module = sys.modules[widget.__name__] = ModuleType(widget.__name__)
        setattr(module, widget.__name__, widget)
