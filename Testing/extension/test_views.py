"""With real slice and 3D views: the mouse, and what ends up in their pixels."""

import numpy as np
import pytest
import slicer

from Testing.extension.scenes import LEFT, RIGHT, add_balls, press, rigid, world_of
from Testing.standins import views
from Testing.standins.application import settle

pytestmark = pytest.mark.skipif(bool(views.rendering_missing()), reason=views.rendering_missing())


@pytest.mark.parametrize("matrix", [np.eye(4), rigid()], ids=["axial", "oblique"])
def test_two_clicks_in_a_slice_view_give_a_flat_box_and_a_visible_result(open_panel, matrix):
    volume, panel = add_balls(matrix), open_panel("LevelSetsOfProbabilities")
    panel.ui.volumeSelector.setCurrentNode(volume)
    view = views.SliceView("Red", (240, 180))
    view.node.GetSliceToRAS().DeepCopy(matrix.ravel())
    view.node.UpdateMatrices()
    view.node.JumpSliceByCentering(*world_of(volume, (24, 18, 15)))
    try:
        panel.ui.objectButton.click()
        for corner in ((8, 15, 15), (16, 21, 15)):
            view.click(world_of(volume, corner))
        settle(panel)
        (roi,) = slicer.util.getNodesByClass("vtkMRMLMarkupsROINode")
        assert roi.GetSize() == pytest.approx((8, 6, 1), abs=0.5)
        assert roi.GetCenterWorld() == pytest.approx(world_of(volume, LEFT), abs=0.5)

        press(panel, "applyButton")
        pixels = view.picture()[::-1].astype(int)
        inside, outside = (pixels[view.pixel_of(world_of(volume, ijk))[::-1]] for ijk in ((12, 12, 15), RIGHT))
        assert inside[0] > inside[2] + 30 and outside[0] == outside[2] > 100
    finally:
        view.close()
        view.node.SetOrientation("Axial")
