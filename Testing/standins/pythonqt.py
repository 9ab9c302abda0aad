"""A `qt` module over PyQt5 that holds its callers to PythonQt's rules.

A property hides its getter. Unknown attributes cannot be set. Signals are connected by their exact signature, and
a function gets only as many arguments as it names. Where PythonQt would only print a warning, this raises.
"""

import inspect
import re
import sys
from types import ModuleType

from PyQt5 import QtCore, QtGui, QtWidgets, uic

slot_errors = []
"""What slots raised. Qt would swallow it, so each test checks this list."""

# On a QTimer, `singleShot` is the static method and not the property.
_PROPERTY_ALIASES = {"name": "objectName", "singleShot": ""}


def wrap(value):
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return Wrapped(value) if isinstance(value, QtCore.QObject) else value


def unwrap(value):
    return value.__dict__["target"] if isinstance(value, Wrapped) else value


def _call(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


def _arity(function):
    """PythonQt trims the arguments only for plain functions and methods without *args."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    parameters = inspect.signature(function).parameters.values()
    return None if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(parameters)


class Wrapped:
    def __init__(self, target):
        self.__dict__["target"] = target

    def _property(self, name):
        meta = unwrap(self).metaObject()
        index = meta.indexOfProperty(_PROPERTY_ALIASES.get(name, name))
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if found := self._property(name):
            return wrap(found.read(unwrap(self)))
        value = getattr(unwrap(self), name)
        if name.startswith("_") or isinstance(value, QtCore.pyqtBoundSignal):
            raise AttributeError(name)
        return _call(value) if callable(value) else value

    def __setattr__(self, name, value):
        found = self._property(name)
        if not (found and found.write(unwrap(self), unwrap(value))):
            raise AttributeError(f"{type(unwrap(self)).__name__} has no property {name!r} that takes {value!r}")

    def __eq__(self, other):
        return unwrap(self) is unwrap(other)

    def __hash__(self):
        return id(unwrap(self))

    def connect(self, signature, function):
        target = unwrap(self)
        name, types = re.fullmatch(r"(\w+)\((.*)\)", signature).groups()
        if target.metaObject().indexOfSignal(signature) < 0 and signature not in getattr(target, "VTK_SIGNALS", ()):
            raise TypeError(f"{type(target).__name__} has no signal {signature}")
        count, signal = len(types.split(",")) if types else 0, getattr(target, name)

        def slot(*arguments):
            try:
                function(*wrap(list(arguments))[:count][: _arity(function)])
            except Exception as error:
                slot_errors.append(error)

        (signal[bool] if types == "bool" else signal).connect(slot)
        return True


class _UiLoader:
    def load(self, file):
        return wrap(uic.loadUi(unwrap(file).fileName()))


class _Class:
    def __init__(self, real):
        self._real = real

    def __call__(self, *arguments):
        return _call(self._real)(*arguments)

    def __getattr__(self, name):
        return getattr(self._real, name)


def _lookup(name):
    for library in (QtWidgets, QtGui, QtCore):
        if name.startswith("Q") and hasattr(library, name):
            return _Class(getattr(library, name))
    raise AttributeError(name)


def install():
    qt = sys.modules["qt"] = ModuleType("qt")
    qt.__getattr__, qt.QUiLoader = _lookup, _UiLoader
