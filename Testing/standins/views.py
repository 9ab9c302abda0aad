"""Real MRML views, rendered offscreen, that take mouse clicks."""

import ctypes
import sys
from functools import cache

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

_SLICE_MANAGERS = ("SegmentationsDisplayableManager2D", "ModelSliceDisplayableManager", "MarkupsDisplayableManager")
_3D_MANAGERS = (
    "CameraDisplayableManager",
    "ModelDisplayableManager",
    "SegmentationsDisplayableManager3D",
    "ColorLegendDisplayableManager",
)


def rendering_missing():
    """Why nothing can be rendered, if so. VTK would crash rather than say."""
    try:
        for library in ("libEGL.so.1", "libEGL_mesa.so.0") * (sys.platform == "linux"):
            ctypes.CDLL(library)
    except OSError as error:
        return f"Rendering needs libegl1, libegl-mesa0 and libgl1-mesa-dri: {error}"
    return ""


@cache
def _factory(kind, managers):
    factory = kind.GetInstance()
    factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
    for name in managers:
        factory.RegisterDisplayableManager(f"vtkMRML{name}")
    return factory


class _View:
    def __init__(self, factory, node, size, *backdrop):
        self.node, self.renderer = node, vtk.vtkRenderer()
        for actor in backdrop:
            self.renderer.AddViewProp(actor)
        self._window = vtk.vtkEGLRenderWindow() if sys.platform == "linux" else vtk.vtkRenderWindow()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(size)
        self._window.SetMultiSamples(0)
        self._window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor(render_window=self._window)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._managers = factory.InstantiateDisplayableManagers(self.renderer)
        self._managers.SetMRMLDisplayableNode(node)

    def picture(self):
        """Rows of RGB pixels, top first."""
        self._window.Render()
        shot = vtk.vtkWindowToImageFilter(input=self._window, read_front_buffer=False)
        shot.Update()
        pixels = numpy_support.vtk_to_numpy(shot.GetOutput().GetPointData().GetScalars())
        return pixels.reshape(*self._window.GetSize()[::-1], 3)[::-1].copy()

    def close(self):
        self._managers.SetMRMLDisplayableNode(None)
        self._window.Finalize()


class SliceView(_View):
    def __init__(self, name, size=(300, 300)):
        self.logic = slicer.app.views[name]
        self.logic.ResizeSliceNode(*size)
        self.logic.FitSliceToBackground()
        factory = _factory(slicer.vtkMRMLSliceViewDisplayableManagerFactory, _SLICE_MANAGERS)
        self._image = vtk.vtkImageMapper(color_window=255, color_level=127.5)
        super().__init__(factory, self.logic.GetSliceNode(), size, vtk.vtkActor2D(mapper=self._image))
        self._style = slicer.vtkMRMLSliceViewInteractorStyle()
        self._style.SetSliceLogic(self.logic)
        self._style.SetDisplayableManagers(self._managers)
        self._style.SetInteractor(self._interactor)
        self.picture()

    def picture(self):
        self._image.SetInputConnection(self.logic.GetImageDataConnection())
        return super().picture()

    def pixel_of(self, point):
        """The pixel, from the bottom left, that shows a point of the world."""
        to_pixel = np.linalg.inv(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()))
        return tuple(np.rint(to_pixel @ [*point, 1])[:2].astype(int).tolist())

    def click(self, point):
        self._interactor.SetEventInformation(*self.pixel_of(point))
        for event in ("MouseMoveEvent", "LeftButtonPressEvent", "LeftButtonReleaseEvent"):
            self._interactor.InvokeEvent(event)

    def close(self):
        self._style.SetInteractor(None)
        super().close()


class ThreeDView(_View):
    def __init__(self, size=(300, 300)):
        self._logic = slicer.vtkMRMLViewLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        node = slicer.mrmlScene.GetSingletonNode("1", "vtkMRMLViewNode") or self._logic.AddViewNode("1")
        super().__init__(_factory(slicer.vtkMRMLThreeDViewDisplayableManagerFactory, _3D_MANAGERS), node, size)
        self.renderer.SetBackground(0.76, 0.76, 0.91)
        self.renderer.SetBackground2(0.45, 0.47, 0.75)
        self.renderer.SetGradientBackground(True)

    def look_from(self, direction, zoom=1.0):
        self.picture()
        camera = self.renderer.GetActiveCamera()
        camera.SetFocalPoint(0, 0, 0)
        camera.SetPosition(direction)
        camera.SetViewUp(0, 0, 1)
        self.renderer.ResetCamera()
        camera.Dolly(zoom)
        self.renderer.ResetCameraClippingRange()
