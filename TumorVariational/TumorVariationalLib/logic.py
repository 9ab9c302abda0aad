"""A brain tumour from up to four MR sequences, and training a model on one's own cases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from levelseg.errors import LevelSegError
from levelseg.io.names import SEQUENCES
from levelseg.settings.tumor import TrainSettings, TumorSettings
from levelseg.tumor.parts import PARTS
from levelseg.volume import Volume
from levelseg.worker.protocol import Inputs, Region, Request, Run
from LevelSegLib import displays, nodes, segments
from LevelSegLib.client import Job
from LevelSegLib.history import Outcome
from LevelSegLib.logic import SegmentationLogic
from LevelSegLib.nodes import Node
from LevelSegLib.segments import OwnSegments

TITLES = {"t1": "T1", "t1c": "T1c", "t2": "T2", "flair": "FLAIR"}
_GRID_ORDER = ("t1c", "t1", "flair", "t2")


def leading_scan(scans: Mapping[str, Node]) -> Node:
    """The scan on whose grid the result lies by default."""
    return next((scans[name] for name in _GRID_ORDER if scans.get(name)), None)


class TumorVariationalLogic(SegmentationLogic):
    kind = "tumor"

    def start(
        self,
        scans: Mapping[str, Node],
        boxes: Sequence[Node] | None = None,
        segmentation: Node = None,
        *,
        settings: TumorSettings | None = None,
        model: str | Path | None = None,
        reference: Node = None,
        watch: bool = False,
    ) -> Job[Outcome]:
        """Segment the volume nodes under "t1", "t1c", "t2" and "flair", any of them None, and cancel any earlier run.

        ROI nodes, by default the segmentation's own, correct the result. Without `segmentation` a new one is made.
        The result lies on the grid of the volume node `reference`, else on T1c's, T1's, FLAIR's or T2's.
        """
        scans = {name: node for name, node in scans.items() if node is not None}
        if not scans or not set(scans) <= set(SEQUENCES):
            raise LevelSegError(
                _("Give at least one scan, under the names {names}.").format(names=", ".join(SEQUENCES))
            )
        if len(set(scans.values())) < len(scans):
            raise LevelSegError(_("One volume is chosen for two sequences. Leave a missing sequence empty."))
        reference = reference or leading_scan(scans)
        values = {
            "scans": {name: nodes.volume_of(node) for name, node in scans.items()},
            "sequence": next((name for name, node in scans.items() if node is reference), None),
            "grid": nodes.volume_of(reference).grid,
        }
        key = {name: nodes.state_of(node) for name, node in scans.items()}, nodes.state_of(reference)
        inputs = Inputs("tumor", (tuple(sorted(key[0].items())), key[1]), values)
        run = Run(
            self._boxes(boxes, segmentation), settings or TumorSettings(), (), Path(model).absolute() if model else None
        )
        return self._start_run(inputs, run, [reference, *scans.values()], segmentation, True, watch)

    def table(self, segmentation: Node) -> Node:
        """The table node with the last result's volumes and diameters."""
        return displays.companion(segmentation, "measures")

    def train(self, folder: str | Path, output: str | Path, settings: TrainSettings | None = None) -> Job[Any]:
        """Train on every case folder within `folder`, and write the model file. The job gives the scores."""
        paths = {"folder": Path(folder).absolute(), "output": Path(output).absolute()}
        return self._submit(
            "train", Request("train", {**paths, "settings": settings or TrainSettings()}), lambda value: value
        )

    @property
    def is_training(self) -> bool:
        return "train" in self._jobs

    def load_demo(self) -> Job[tuple[dict[str, Node], Node]]:
        """The job gives the atlas with a synthetic lesion, as volume nodes, and the true lesion, hidden."""

        def finish(demo: tuple[dict[str, Volume], list[Region]]) -> tuple[dict[str, Node], Node]:
            title = _("Synthetic {what}")
            scans = {name: nodes.add_volume(title.format(what=TITLES[name]), scan) for name, scan in demo[0].items()}
            truth = segments.new_segmentation(title.format(what=_("lesion")), leading_scan(scans))
            for part, region in zip(PARTS, demo[1], strict=True):  # Scores pair segments by name.
                segments.write_region(
                    truth, truth.GetSegmentation().AddEmptySegment("", part.name, part.colour), region
                )
            truth.SetDisplayVisibility(False)
            return scans, truth

        return self._submit("demo", Request("tumor_demo"), finish)

    def _left_over(self, own: OwnSegments, names: Sequence[str]) -> tuple[list[Region], list[str]]:
        """Parts give way to an undivided tumour, and the reverse."""
        return [], [name for name in own.ids() if name not in names]

    def _present(self, segmentation: Node, outcome: Outcome | None) -> None:
        if outcome is None:
            nodes.remove(self.table(segmentation))
            return
        volumes = outcome.volumes_ml
        if len(volumes) > 1:
            if self.table(segmentation) is None:  # Let the core show through the oedema in 3D.
                segmentation.GetDisplayNode().SetSegmentOpacity3D(outcome.segment_ids[PARTS[1].name], 0.35)
            volumes[_("Whole tumour")] = sum(volumes.values())
        rows = [[name, f"{ml:.2f}", ""] for name, ml in volumes.items()]
        for number, lesion in enumerate(outcome.found.details["lesions"], 1):
            name = _("Lesion {number}").format(number=number)
            rows.append([name, f"{lesion['volume_ml']:.2f}", f"{lesion['diameter_mm']:.1f}"])
        headings = [_("Part"), _("Volume (mL)"), _("Longest diameter (mm)")]
        displays.show_table(segmentation, "measures", _("measures"), headings, rows)
