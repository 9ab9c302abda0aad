"""What is shown beside a segmentation: overlays, surfaces, tables and plots. It refers to each by a role."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _
from vtk.util import numpy_support

from levelseg.result import PassEnergy
from levelseg.volume import Volume, transform_points
from LevelSegLib import nodes
from LevelSegLib.nodes import Node

_PREVIEW_COLOUR = (1.0, 0.85, 0.1)
_DISTANCE_COLOURS = ((0.0, 0.20, 0.40, 0.85), (0.5, 0.95, 0.92, 0.55), (1.0, 0.80, 0.10, 0.10))
_LEAST_SCALE_MM = 3.0


def companion(segmentation: Node, role: str) -> Node:
    return segmentation.GetNodeReference(f"LevelSeg.{role}") if segmentation else None


def _ensure(segmentation: Node, role: str, class_name: str, title: str) -> Node:
    node = companion(segmentation, role)
    if node is None:
        node = nodes.add_node(class_name, f"{segmentation.GetName()} {title}")
        segmentation.SetNodeReferenceID(f"LevelSeg.{role}", node.GetID())
        if not node.GetHideFromEditors():
            nodes.file_with(node, segmentation)
    return node


def show_map(segmentation: Node, name: str, volume: Volume, parent_id: str | None) -> Node:
    """Lay a run's map over the slice views. It lies below the transform `parent_id`."""
    titles = {"probability": _("probability"), "brain_mask": _("brain mask"), "atlas": _("atlas")}
    is_mask = name == "brain_mask"
    class_name = "vtkMRMLLabelMapVolumeNode" if is_mask else "vtkMRMLScalarVolumeNode"
    node = _ensure(segmentation, name, class_name, titles.get(name, name))
    nodes.fill_volume(node, volume.with_array(volume.array.astype(np.uint8)) if is_mask else volume)
    node.SetAndObserveTransformNodeID(parent_id)
    if name == "probability":
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 1)
        display.SetThreshold(0.02, 2)
        display.SetApplyThreshold(True)
    if is_mask:
        slicer.util.setSliceViewerLayers(label=node, labelOpacity=1.0)
        for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            view.SetUseLabelOutline(True)
    else:
        slicer.util.setSliceViewerLayers(foreground=node, foregroundOpacity=0.5)
    return node


def surface_of(mask: Volume) -> Any:
    """A smooth mesh in the world around a mask of 0 and 1."""
    image = nodes.fill_image(vtk.vtkImageData(), np.pad(mask.array, 1), (-1, -1, -1))
    nets = vtk.vtkSurfaceNets3D()
    nets.SetInputData(image)
    nets.SetValue(0, 1)
    nets.Update()
    mesh = vtk.vtkPolyData()
    if nets.GetOutput().GetNumberOfPoints():
        mesh.CopyStructure(nets.GetOutput())
        points = numpy_support.vtk_to_numpy(mesh.GetPoints().GetData())
        points[:] = transform_points(mask.grid.ijk_to_ras, points)
    normals = vtk.vtkTriangleMeshPointNormals()
    normals.SetInputData(mesh)
    normals.Update()
    return normals.GetOutput()


def _show_mesh(model: Node, mesh: Any) -> Node:
    model.SetAndObservePolyData(mesh)
    model.CreateDefaultDisplayNodes()
    display = model.GetDisplayNode()
    display.SetVisibility2D(True)
    display.SetSliceIntersectionThickness(2)
    return display


class Preview:
    """The evolving surface, as a model that shows in the slice and 3D views. The segmentation waits for the result."""

    def __init__(self) -> None:
        self._model: Node = None

    def show(self, mask: Volume | None) -> None:
        if mask is None:
            return
        if not nodes.in_scene(self._model):
            self._model = nodes.add_node("vtkMRMLModelNode", _("Evolving surface"))
        display = _show_mesh(self._model, surface_of(mask))
        display.SetColor(_PREVIEW_COLOUR)
        for node in (self._model, display):
            node.SetSaveWithScene(False)

    def close(self) -> None:
        nodes.remove(self._model)


def show_distances(segmentation: Node, mask: Volume, distances: Volume) -> Node:
    """The surface of `mask`, coloured by `distances`; both lie in the world."""
    mesh = surface_of(mask)
    voxels = np.rint(distances.grid.to_index(numpy_support.vtk_to_numpy(mesh.GetPoints().GetData()))).astype(int)
    values = np.nan_to_num(distances.array[tuple(np.clip(voxels, 0, np.subtract(distances.shape, 1)).T)])
    scalars = numpy_support.numpy_to_vtk(values, deep=True)
    scalars.SetName("Distance")
    mesh.GetPointData().SetScalars(scalars)

    colours = _ensure(segmentation, "distance_colours", "vtkMRMLProceduralColorNode", _("distance colours"))
    colours.SetTypeToUser()
    colours.GetColorTransferFunction().RemoveAllPoints()
    for point in _DISTANCE_COLOURS:
        colours.GetColorTransferFunction().AddRGBPoint(*point)
    model = _ensure(segmentation, "distance", "vtkMRMLModelNode", _("distance"))
    display = _show_mesh(model, mesh)
    display.SetActiveScalar("Distance", vtk.vtkAssignAttribute.POINT_DATA)
    display.SetAndObserveColorNodeID(colours.GetID())
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(0, max(_LEAST_SCALE_MM, float(np.ceil(values.max()))))
    display.SetScalarVisibility(True)
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(model)
    legend.SetTitleText(_("Distance (mm)"))
    legend.SetLabelFormat("%.1f")
    # Two surfaces in one place would speckle.
    segmentation.GetDisplayNode().SetVisibility3D(False)
    return model


def hide(segmentation: Node, name: str) -> None:
    """Remove a map, or with "scores" all of a comparison."""
    if name == "scores" and companion(segmentation, "distance"):
        segmentation.GetDisplayNode().SetVisibility3D(True)
    for role in ("distance", "distance_colours", "scores") if name == "scores" else (name,):
        nodes.remove(companion(segmentation, role))


def centre_3d_views() -> None:
    if slicer.app.layoutManager():
        slicer.util.resetThreeDViews()


def show_scores(segmentation: Node, scores: Sequence[Mapping[str, Any]]) -> Node:
    columns = {
        "name": (_("Segment"), ""),
        "dice": (_("Dice"), ".3f"),
        "jaccard": (_("Jaccard"), ".3f"),
        "mean_distance_mm": (_("Mean (mm)"), ".1f"),
        "hausdorff95_mm": (_("95% (mm)"), ".1f"),
        "hausdorff_mm": (_("Hausdorff (mm)"), ".1f"),
    }
    rows = [["" if s[key] is None else format(s[key], form) for key, (title, form) in columns.items()] for s in scores]
    return show_table(segmentation, "scores", _("scores"), [title for title, form in columns.values()], rows)


def show_table(
    segmentation: Node, role: str, title: str, headings: Sequence[str], rows: Sequence[Sequence[Any]]
) -> Node:
    """A locked table. A column holds text or numbers, as its first row does."""
    node, table = _ensure(segmentation, role, "vtkMRMLTableNode", title), vtk.vtkTable()
    for index, heading in enumerate(headings):
        column = vtk.vtkDoubleArray() if rows and not isinstance(rows[0][index], str) else vtk.vtkStringArray()
        column.SetName(heading)
        for row in rows:
            column.InsertNextValue(row[index])
        table.AddColumn(column)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def plot_energies(segmentation: Node, energies: Iterable[PassEnergy], colours: Mapping[str, Any]) -> Node:
    """A chart with each segment's classifier energy, solid, and edge energy, dashed, over the passes."""
    lines: dict[tuple[str, str, bool], list[float]] = {}
    for energy in energies:
        lines.setdefault((energy.segment, _("classifier"), False), []).append(energy.classifier)
        lines.setdefault((energy.segment, _("edge"), True), []).append(energy.edge)
    headings = [_("Pass"), *(f"{segment}: {kind}" for segment, kind, dashed in lines)]
    rows = [(number, *values) for number, values in enumerate(zip(*lines.values(), strict=True), 1)]
    table = show_table(segmentation, "energies", _("energies"), headings, rows)
    chart = _ensure(segmentation, "chart", "vtkMRMLPlotChartNode", _("energy"))
    for old in [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]:
        nodes.remove(old)
    for heading, (segment, _kind, dashed) in zip(headings[1:], lines, strict=True):
        series = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLPlotSeriesNode", heading)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeScatter)
        series.SetXColumnName(headings[0])
        series.SetYColumnName(heading)
        series.SetLineStyle(series.LineStyleDash if dashed else series.LineStyleSolid)
        series.SetColor(colours[segment])
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(_("Energy per pass"))
    chart.SetXAxisTitle(_("Pass"))
    chart.SetYAxisTitle(_("Energy"))
    return chart
