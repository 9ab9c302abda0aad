"""A headless Slicer scene on the slicer-core wheel, for timing the logic classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from levelseg.box import Box
from levelseg.result import Segmentation
from levelseg.volume import Volume


@dataclass(frozen=True)
class HeadlessSlicer:
    """`boxes` and `tumor` are the two logics, which share one worker. `clear` closes the scene."""

    boxes: Any
    tumor: Any
    clear: Callable[[], None]

    def add_volume(self, volume: Volume, name: str = "Volume") -> Any:
        """A scalar, vector or, for six channels, tensor node."""
        import slicer
        import vtk
        from vtk.util import numpy_support

        from levelseg.tensors import CHANNEL_OF

        if volume.channels != 6:
            kind = "vtkMRMLVectorVolumeNode" if volume.channels > 1 else "vtkMRMLScalarVolumeNode"
            return slicer.util.addVolumeFromArray(volume.array, volume.grid.ijk_to_ras, name, kind)
        image = vtk.vtkImageData(dimensions=volume.shape[::-1])
        image.GetPointData().SetTensors(numpy_support.numpy_to_vtk(volume.array[..., CHANNEL_OF].reshape(-1, 9), True))
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLDiffusionTensorVolumeNode", name)
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.grid.ijk_to_ras))
        node.SetAndObserveImageData(image)
        return node

    def add_segmentation(self, segmentation: Segmentation) -> Any:
        """A node whose segments the box logic takes for its own."""
        from levelseg.worker.protocol import Region

        labels = segmentation.labels
        node = self.boxes.new_segmentation(self.add_volume(labels))
        self.boxes.own(node).write([Region.of(part, labels.array, labels.affine) for part in segmentation.segments])
        return node

    def add_boxes(self, segmentation: Any, boxes: Sequence[Box]) -> list[Any]:
        """ROI nodes that belong to a segmentation from a logic's `new_segmentation`."""
        from LevelSegLib.rois import add_box

        return [add_box(segmentation, box) for box in boxes]


def headless_slicer() -> HeadlessSlicer:
    """For example: `scene = headless_slicer(); scene.tumor.run({"flair": scene.add_volume(flair)})`."""
    import slicer

    from Testing.standins import application

    application.start()
    from LevelSetsOfProbabilitiesLib.logic import LevelSetsOfProbabilitiesLogic
    from TumorVariationalLib.logic import TumorVariationalLogic

    return HeadlessSlicer(LevelSetsOfProbabilitiesLogic(), TumorVariationalLogic(), lambda: slicer.mrmlScene.Clear(0))
