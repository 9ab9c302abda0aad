"""Reading any segments, and writing a module's own without touching others or losing a manual edit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from levelseg import __version__
from levelseg.box import Colour
from levelseg.errors import LevelSegError
from levelseg.io.terminology import terminology_entry
from levelseg.result import Segment
from levelseg.worker.protocol import Region
from LevelSegLib import nodes
from LevelSegLib.nodes import Node

LABELMAP, SURFACE = "Binary labelmap", "Closed surface"
_OWNER, _NAME, _DIGEST = "LevelSeg.Owner", "LevelSeg.Name", "LevelSeg.Digest"
_EMPTY = Region.empty(Segment(1, "", (0, 0, 0)), np.eye(4)).digest


def new_segmentation(name: str, volume: Node) -> Node:
    node = nodes.add_node("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    # Surface nets take a fraction of the default method's time, which the panel would spend frozen.
    node.GetSegmentation().SetConversionParameter("Conversion method", "1")
    node.GetSegmentation().SetConversionParameter("SurfaceNets smoothing", "1")
    _follow(node, volume)
    nodes.file_with(node, volume)
    return node


def _follow(node: Node, volume: Node) -> None:
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)


def check_writable(node: Node) -> None:
    """Making label maps the source of a segmentation of surfaces or contours would change the user's segments."""
    nodes.to_world(node)
    if node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
        message = _("'{name}' is made of surfaces or contours, not voxels. Choose another output segmentation.")
        raise LevelSegError(message.format(name=node.GetName()))


def read_region(node: Node, segment_id: str) -> Region:
    """A segment's voxels, placed below the node's parent transform."""
    stored = node.GetSegmentation().GetSegment(segment_id)
    segment = Segment(stored.GetLabelValue(), stored.GetName(), tuple(stored.GetColor()))
    image = stored.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return Region.empty(segment, np.eye(4))
    labels = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    affine = nodes.affine_of(nodes.matrix_from(image.GetImageToWorldMatrix))
    return Region.of(segment, labels, affine, image.GetExtent()[4::-2])


def world_regions(node: Node, segment_ids: Sequence[str]) -> tuple[Region, ...]:
    """The segments that are not empty, in the world. They keep their label values unless layers repeat them."""
    if segment_ids:
        node.CreateBinaryLabelmapRepresentation()
    regions, to_world = [read_region(node, segment_id) for segment_id in segment_ids], nodes.to_world(node)
    labels = [region.segment.label for region in regions]
    if len(set(labels)) < len(labels):
        labels = list(range(1, len(labels) + 1))
    return tuple(
        replace(region, segment=replace(region.segment, label=label), affine=to_world @ region.affine)
        for region, label in zip(regions, labels, strict=True)
        if not region.is_empty
    )


def visible_ids(node: Node) -> list[str]:
    display = node.GetDisplayNode()
    return [i for i in node.GetSegmentation().GetSegmentIDs() if display is None or display.GetSegmentVisibility(i)]


def write_region(node: Node, segment_id: str, region: Region) -> None:
    """Replace a segment's voxels, on a layer of its own. An empty one keeps the grid, so that it can be edited."""
    image = nodes.fill_image(slicer.vtkOrientedImageData(), region.mask().array, [s.start for s in region.window])
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(nodes.affine_of(region.affine)))
    segmentation = node.GetSegmentation()
    segment, had_surface = segmentation.GetSegment(segment_id), segmentation.ContainsRepresentation(SURFACE)
    with slicer.util.NodeModify(node):
        segmentation.SeparateSegmentLabelmap(segment_id)
        segment.SetLabelValue(1)
        segment.AddRepresentation(LABELMAP, image)
        if had_surface:
            segment.RemoveRepresentation(SURFACE)
            segmentation.CreateRepresentation(SURFACE)
        for event in (
            slicer.vtkSegmentation.SourceRepresentationModified,
            slicer.vtkSegmentation.RepresentationModified,
        ):
            segmentation.InvokeEvent(event, segment_id)


def _tag(segment: Any, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return unquote(value.get())


class OwnSegments:
    """The segments of one node that one module made. Tags mark them, so they are known again in a reopened scene."""

    def __init__(self, node: Node, module: str) -> None:
        self.node, self._module = node, module
        self._segmentation = node.GetSegmentation()

    def ids(self) -> dict[str, str]:
        """Segment IDs, by the name that the boxes and results use. A copy has another ID, and is the user's."""
        stored = {i: self._segmentation.GetSegment(i) for i in self._segmentation.GetSegmentIDs()}
        return {_tag(s, _NAME): i for i, s in stored.items() if _tag(s, _OWNER) == f"{self._module}/{i}"}

    def stored(self, name: str) -> Any:
        return self._segmentation.GetSegment(self.ids()[name])

    def colour(self, name: str) -> Colour:
        return tuple(self.stored(name).GetColor())

    def add(self, segment: Segment) -> str:
        stored = slicer.vtkSegment()
        stored.SetName(segment.name)
        stored.SetColor(segment.colour)
        stored.SetTerminology(terminology_entry(segment))
        segment_id = self._segmentation.GenerateUniqueSegmentID("")
        for tag, value in {_OWNER: f"{self._module}/{segment_id}", _NAME: segment.name, _DIGEST: _EMPTY}.items():
            stored.SetTag(tag, quote(value))
        self._segmentation.AddSegment(stored, segment_id)
        return segment_id

    def rename(self, name: str, new_name: str) -> None:
        stored = self.stored(name)
        stored.SetTag(_NAME, quote(new_name))
        stored.SetName(new_name)

    def is_edited(self, name: str) -> bool:
        return read_region(self.node, self.ids()[name]).digest != _tag(self.stored(name), _DIGEST)

    def region(self, name: str) -> Region:
        region = read_region(self.node, self.ids()[name])
        return replace(region, segment=replace(region.segment, name=name))

    def follow(self, volume: Node, replaced: Sequence[str]) -> None:
        """Take the volume's grid, transform and study, unless that would move segments that stay."""
        self.node.CreateDefaultDisplayNodes()
        staying = set(self._segmentation.GetSegmentIDs()) - {self.ids().get(name) for name in replaced}
        free = all(read_region(self.node, segment_id).is_empty for segment_id in staying)
        if free:
            _follow(self.node, volume)
        study = nodes.study_of(self.node)
        if study != nodes.study_of(volume) and (free or not study):
            nodes.file_with(self.node, volume)

    def write(self, regions: Sequence[Region], remove: Sequence[str] = (), automatic: bool = False) -> list[str]:
        """Replace or add these segments and remove those named. Returns a note on each that the user had edited."""
        new, notes = {region.segment.name: region for region in regions}, []
        for name in [name for name in self.ids() if name in (*new, *remove) and self.is_edited(name)]:
            if name in new and new[name].digest in (_tag(self.stored(name), _DIGEST), self.region(name).digest):
                del new[name]
                notes.append(_("'{name}' keeps your edits, because its result is the same.").format(name=name))
            else:
                notes.append(self._set_aside(name))
        for name in remove:
            self._segmentation.RemoveSegment(self.ids()[name])
        for region in new.values():
            segment_id = self.ids().get(region.segment.name) or self.add(region.segment)
            write_region(self.node, segment_id, region)
            stored = self._segmentation.GetSegment(segment_id)
            stored.SetTag(_DIGEST, region.digest)
            stored.SetTag("DICOM.SegmentAlgorithmType", "AUTOMATIC" if automatic else "SEMIAUTOMATIC")
            stored.SetTag("DICOM.SegmentAlgorithmName", f"LevelSeg {__version__}")
        return notes

    def _set_aside(self, name: str) -> str:
        """Keep an edited segment's voxels in a hidden copy, which belongs to the user."""
        stored, copy = self.stored(name), slicer.vtkSegment()
        taken = {self._segmentation.GetSegment(i).GetName() for i in self._segmentation.GetSegmentIDs()}
        first = _("{name} (edited)").format(name=stored.GetName())
        copy.SetName(next(n for n in (first, *(f"{first} {i + 2}" for i in range(len(taken)))) if n not in taken))
        copy.SetColor(stored.GetColor())
        copy.SetTerminology(stored.GetTerminology())
        copy_id = self._segmentation.GenerateUniqueSegmentID("")
        self._segmentation.AddSegment(copy, copy_id)
        write_region(self.node, copy_id, self.region(name))
        self.node.GetDisplayNode().SetSegmentVisibility(copy_id, False)
        note = _("You had edited '{name}'. Your version is kept as the hidden segment '{copy}'.")
        return note.format(name=stored.GetName(), copy=copy.GetName())
