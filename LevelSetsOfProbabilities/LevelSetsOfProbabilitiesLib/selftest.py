"""The self-test: the demo, through the real worker."""

import numpy as np
import slicer

from LevelSegLib import nodes, rois
from LevelSegLib.selftest import SelfTest

from .logic import LevelSetsOfProbabilitiesLogic


class LevelSetsOfProbabilitiesTest(SelfTest):
    def test_demo_finds_the_white_matter(self) -> None:
        logic = LevelSetsOfProbabilitiesLogic()
        volume, segmentation = logic.load_demo().wait()
        outcome = logic.run(volume, segmentation=segmentation)

        mask = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, outcome.segment_ids["White matter"], volume)
        grid = nodes.volume_of(volume).grid
        for box in map(rois.box_of, rois.placed(segmentation)):
            self.assertEqual(mask[tuple(np.rint(grid.to_index(box.center)).astype(int))], box.role == "object")
        self.assertTrue(200 < np.count_nonzero(mask) * grid.voxel_ml < 1000, outcome.volumes_ml)

        logic.undo(segmentation)
        self.assertTrue(logic.own(segmentation).region("White matter").is_empty)
