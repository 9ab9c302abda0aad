"""Harder cases from easy ones, for training and for counting failures: a skull put back on, and a poorer scanner."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from levelseg.kernels.distance import distance_to
from levelseg.kernels.filters import gaussian
from levelseg.kernels.resample import resample, shrink
from levelseg.tumor.prepare import REFERENCE_ORDER, prepare
from levelseg.tumor.preprocessing.intensity import white_level
from levelseg.tumor.preprocessing.linear import placed, rotation
from levelseg.tumor.preprocessing.scan import clean
from levelseg.tumor.preprocessing.search import locate
from levelseg.volume import Grid, Volume, bounds

# Millimetres of head that a transplanted brain gets around it: more below, for a neck.
_AROUND_MM = 32
_BELOW_MM = 60
_FLUID = {"t1": 0.35, "t1c": 0.4, "t2": 2.0, "flair": 0.3}
"""Cerebrospinal fluid, against white matter."""


@dataclass(frozen=True, eq=False)
class Case:
    """Scans and their truth. `labels` and `brain` lie on fine grids, in the world of the first of T1c, T1, FLAIR, T2.

    `motions` are the rigid matrices from that world to the worlds of the scans that have moved.
    """

    scans: Mapping[str, Volume]
    labels: Volume
    brain: Volume
    motions: Mapping[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def from_stripped(cls, scans: Mapping[str, Volume], labels: Volume) -> "Case":
        """A case from stripped sequences on one grid."""
        brain = np.any([scan.array != 0 for scan in scans.values()], axis=0)
        return cls(scans, labels, next(iter(scans.values())).with_array(brain))


@dataclass(frozen=True)
class Degradation:
    """`turn_degrees` and `shift_mm` move the whole head, by just that much; the motions are limits for each axis.

    `bias` and `slice_gain` are standard deviations of the logarithm, and `noise` is a share of typical tissue.
    `slice_axes` are drawn from for each sequence: 0 is axial, 1 coronal, 2 sagittal.
    """

    slice_mm: float = 6.0
    pixel_mm: float = 1.0
    slice_axes: tuple[int, ...] = (0,)
    motion_degrees: float = 4.0
    motion_mm: float = 4.0
    turn_degrees: float = 0.0
    shift_mm: float = 0.0
    bias: float = 0.15
    slice_gain: float = 0.02
    noise: float = 0.03


def degrade(case: Case, how: Degradation, random: np.random.Generator) -> Case:
    """Scan an aligned case again. Stripped scans stay stripped."""
    brain = case.brain.crop(bounds(case.brain.array) or ()).grid
    centre = brain.to_world((np.array(brain.shape) - 1) / 2)
    turn = placed(rotation(*how.turn_degrees * _direction(random)), centre, centre)
    shift = placed(np.eye(3), np.zeros(3), how.shift_mm * _direction(random))
    reference = next(name for name in REFERENCE_ORDER if name in case.scans)
    scans, motions = {}, {}
    for name, scan in case.scans.items():
        angles, offset = random.uniform(-1, 1, (2, 3)) * [[how.motion_degrees], [how.motion_mm]]
        motion = np.eye(4) if name == reference else placed(rotation(*angles), centre, centre + offset)
        acquired = _acquire(scan.standard(), motion @ turn, how, random)
        scans[name] = Volume(acquired.array, shift @ acquired.affine)
        motions[name] = shift @ motion @ np.linalg.inv(shift)
    labels, mask = (Volume(truth.array, shift @ turn @ truth.affine) for truth in (case.labels, case.brain))
    return Case(scans, labels, mask, motions)


def _direction(random: np.random.Generator) -> np.ndarray:
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def _acquire(scan: Volume, movement: np.ndarray, how: Degradation, random: np.random.Generator) -> Volume:
    axis = int(random.choice(how.slice_axes))
    thickness = np.where(np.arange(3) == axis, max(round(how.slice_mm / how.pixel_mm), 1), 1)
    steps = np.where(np.arange(3) == axis, how.slice_mm, how.pixel_mm) / thickness
    grid = scan.grid.resized(np.round(scan.spacing * scan.shape / steps).astype(int))
    stripped = (scan.array[::4, ::4, ::4] == 0).mean() > 0.5
    thin = resample(scan, grid, transform=np.linalg.inv(movement))
    image = shrink(thin, thickness)
    tissue = image.array[image.array > image.array.mean()]
    level = np.median(tissue)

    knots = random.normal(size=(3, 3, 3))
    corners = np.diag([*(np.array(image.shape) - 1) / 2, 1.0])
    lumpy = resample(Volume(knots, image.affine @ corners), image.grid.resized((16, 16, 16)), fill=None)
    smooth = gaussian(lumpy.array, 2.5)
    smooth = (smooth - smooth.mean()) / smooth[3:-3, 3:-3, 3:-3].std()
    array = image.array * resample(lumpy.with_array(np.exp(how.bias * smooth)), image.grid, fill=None).array
    array *= np.exp(how.slice_gain * random.normal(size=np.where(np.arange(3) == axis, image.shape, 1)))
    real, imaginary = np.float32(how.noise * level) * random.standard_normal((2, *image.shape), np.float32)
    array = np.hypot(array + real, imaginary)
    if stripped:
        array *= shrink(thin.with_array(thin.array > 0), thickness).array > 0.4
    return image.with_array(array)


@dataclass(frozen=True, eq=False)
class Skull:
    """A head that lends everything outside its brain: aligned scans with white matter at 1, and the atlas's place."""

    scans: Mapping[str, Volume]
    brain: Volume
    from_atlas: np.ndarray

    @classmethod
    def of(cls, scans: Mapping[str, Volume], brain: Volume | None = None) -> "Skull":
        """From scans with the skull on. `brain` lies in the reference's world; without it, ours is used."""
        prepared = prepare(scans)
        aligned = {}
        for name, scan in scans.items():
            volume = clean(name, scan).volume
            volume = Volume(volume.array, np.linalg.inv(prepared.transforms[name]) @ volume.affine)
            aligned[name] = volume.with_array(volume.array / white_level(volume, prepared.from_atlas))
        return cls(aligned, brain or Volume(prepared.brain, prepared.grid.affine), prepared.from_atlas)


def transplant(case: Case, skull: Skull) -> Case:
    """Bend a skull around a stripped, aligned case, whose brain stays as it is. T1 stands in for a missing sequence."""
    mask = case.brain.standard()
    tight = mask.crop(bounds(mask.array) or ()).grid
    before = np.round([_BELOW_MM, _AROUND_MM, _AROUND_MM] / tight.spacing)
    shape = np.add(tight.shape, before + np.round(_AROUND_MM / tight.spacing)).astype(int)
    grid = Grid(tuple(map(int, shape)), tight.affine @ placed(np.eye(3), before, np.zeros(3)))
    brain = resample(case.brain, grid, nearest=True)
    from_atlas = locate(clean(*next(iter(case.scans.items()))), lambda: None).pose.matrix
    to_skull = skull.from_atlas @ np.linalg.inv(from_atlas)
    bend = _bend(brain, skull.brain, to_skull)

    hollow = resample(skull.brain, grid, transform=to_skull, displacement=bend).array
    weight = np.minimum(2 * gaussian(brain.array, 0.6 / grid.spacing), 1) * brain.array
    scans = {}
    for name, scan in case.scans.items():
        lent = name if name in skull.scans else "t1"
        outside = resample(skull.scans[lent], grid, transform=to_skull, displacement=bend).array
        outside += hollow * (_FLUID[name] - outside)
        inside = resample(scan, grid)
        level = white_level(inside, from_atlas)
        scans[name] = inside.with_array(weight * inside.array + (1 - weight) * level * outside)
    return Case(scans, resample(case.labels, grid, nearest=True), brain)


def _bend(brain: Volume, hollow: Volume, to_skull: np.ndarray) -> Volume:
    """The smooth displacement that brings the surface of `hollow` to a millimetre outside that of `brain`."""
    grid = shrink(brain, np.ceil(3 / brain.spacing)).grid
    wanted = _signed_distance(resample(brain, grid)) - 1
    present = Volume(_signed_distance(resample(hollow, grid, transform=to_skull)), grid.affine)
    normals = np.stack(np.gradient(gaussian(wanted, 2.0)), axis=3) @ np.linalg.inv(grid.affine[:3, :3])
    bend = Volume(np.zeros((*grid.shape, 3), np.float32), grid.affine)
    for _ in range(4):
        gap = wanted - resample(present, grid, displacement=bend, fill=None).array
        bend.array[...] += gaussian(gap, 1.5)[..., None] * normals
    return bend


def _signed_distance(share: Volume) -> np.ndarray:
    inside = share.array > 0.5
    return gaussian(distance_to(inside, share.spacing) - distance_to(~inside, share.spacing), 0.7)
