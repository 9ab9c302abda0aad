"""A list widget of coloured names."""

from collections.abc import Sequence
from typing import Any

import qt

from levelseg.box import Colour


class ColourList:
    def __init__(self, widget: Any, editable: bool = False) -> None:
        self._widget, self._editable = widget, editable
        self._rows: list[tuple[str, Colour]] = []

    def show(self, rows: Sequence[tuple[str, Colour]]) -> None:
        """Rebuilds only on a change, which would otherwise end the user's typing. A new last row becomes current."""
        widget = self._widget
        texts = [widget.item(row).text() for row in range(widget.count)]
        if list(rows) == self._rows and texts == [text for text, colour in rows]:
            return
        current = len(rows) - 1 if len(rows) > len(self._rows) else min(widget.currentRow, len(rows) - 1)
        self._rows = list(rows)
        while widget.count > len(rows):
            widget.takeItem(widget.count - 1)
        for row, (text, colour) in enumerate(rows):
            if row == widget.count:
                widget.addItem(text)
            swatch = qt.QPixmap(12, 12)
            swatch.fill(qt.QColor.fromRgbF(*colour))
            item = widget.item(row)
            item.setText(text)
            item.setIcon(qt.QIcon(swatch))
            if self._editable:
                item.setFlags(item.flags() | qt.Qt.ItemIsEditable)
        widget.currentRow = current
