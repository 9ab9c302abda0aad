"""The buttons that draw boxes, and the list of them."""

from typing import TYPE_CHECKING

import slicer
from slicer.i18n import tr as _

from levelseg.box import role_of
from LevelSegLib import nodes, rois
from LevelSegLib.panel.drawing import Drawing
from LevelSegLib.panel.lists import ColourList

if TYPE_CHECKING:
    from LevelSegLib.panel.base import Panel


class BoxControls:
    def __init__(self, panel: "Panel") -> None:
        self._panel, ui = panel, panel.ui
        self._drawing: Drawing | None = None
        self._list = ColourList(ui.boxList)
        self._buttons = {"object": ui.objectButton, "background": ui.backgroundButton, "limit": ui.limitButton}
        for role, button in self._buttons.items():
            panel.on(button, "clicked(bool)", lambda checked, role=role: self._draw(role, checked))
        panel.on(ui.boxList, "itemClicked(QListWidgetItem*)", lambda item: self._jump())
        panel.on(ui.boxList, "currentRowChanged(int)", lambda row: None)
        panel.on(ui.deleteBoxButton, "clicked()", lambda: nodes.remove(self._chosen()))
        panel.on(ui.adoptButton, "clicked()", self._adopt)

    @property
    def hint(self) -> str:
        return _("Click two opposite corners in a slice view.") if self._drawing else ""

    def stop_drawing(self) -> None:
        drawing, self._drawing = self._drawing, None
        if drawing:
            drawing.end()

    def settle(self) -> None:
        """Finish a box that has been placed, and keep each box's name and colour those of its segment."""
        if self._drawing and self._drawing.over:
            self.stop_drawing()
        for roi in rois.placed(self._panel.output):
            name = rois.name_of(roi)
            rois.label(roi, name, self._panel.colour_of(name) if role_of(name) == "object" else None)

    def refresh(self) -> None:
        panel, ui = self._panel, self._panel.ui
        boxes = rois.placed(panel.output)
        row = _("{name}: {size} mm")
        sizes = (" \N{MULTIPLICATION SIGN} ".join(f"{round(side, 1):g}" for side in roi.GetSize()) for roi in boxes)
        texts = (row.format(name=rois.name_of(roi), size=size) for roi, size in zip(boxes, sizes, strict=True))
        colours = (roi.GetDisplayNode().GetSelectedColor() for roi in boxes)
        self._list.show(list(zip(texts, colours, strict=True)))
        for index, roi in enumerate(boxes):  # The handles of all boxes at once would hide the image.
            roi.GetDisplayNode().SetHandlesInteractive(index == ui.boxList.currentRow)
        drawn = role_of(rois.name_of(self._drawing.roi)) if self._drawing else None
        for role, button in self._buttons.items():
            button.checked = role == drawn
            panel.enable(button, panel.missing_volume())
        panel.enable(ui.deleteBoxButton, "" if boxes else _("There is no box to delete."))
        free = "" if rois.unowned() else _("The scene has no other visible ROI boxes.")
        panel.enable(ui.adoptButton, panel.missing_volume() or free)

    def _chosen(self) -> nodes.Node:
        return rois.placed(self._panel.output)[self._panel.ui.boxList.currentRow]

    def _draw(self, role: str, checked: bool) -> None:
        self.stop_drawing()
        if checked:
            panel = self._panel
            nodes.volume_of(panel.volume)  # Refuses an unusable volume before anything is added.
            segmentation = panel.ensure_output()
            name = panel.object_name() if role == "object" else role
            roi = rois.new_roi(segmentation, name, panel.colour_of(name) if role == "object" else None)
            self._drawing = Drawing(roi, panel.volume)

    def _jump(self) -> None:
        slicer.modules.markups.logic().JumpSlicesToLocation(*self._chosen().GetCenterWorld(), False)

    def _adopt(self) -> None:
        segmentation = self._panel.ensure_output()
        for roi in rois.unowned():
            roi.CreateDefaultDisplayNodes()
            rois.adopt(segmentation, roi)
