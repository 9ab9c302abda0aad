"""The features of Cobzas et al., section 3.2. Each belongs to one sequence, so any subset can be picked out."""

from collections.abc import Iterator, Sequence

import numpy as np

from levelseg.kernels.resample import resample
from levelseg.kernels.runtime import each
from levelseg.tumor.study import Study
from levelseg.volume import Volume

# Varma and Zisserman's MR8 bank, with a millimetre for its pixel, as in the paper's slices.
_ROUND_MM = 10.0
_ACROSS_MM = (1.0, 2.0, 4.0)
_ELONGATION = 3
_ORIENTATIONS = 6
_TEXTURES = ("gaussian", "laplacian", *(f"{kind}_{mm:g}mm" for mm in _ACROSS_MM for kind in ("edge", "bar")))
_PRIORS = {"t1": ("gm",), "t2": ("wm", "csf")}
_PADDING_MM = 24


def feature_names(sequences: Sequence[str], raw: bool = False) -> list[tuple[str, str]]:
    """The sequence and kind of each row of `paper_features`."""
    kinds = ("intensity",) if raw else ("intensity", *_TEXTURES, "template", "symmetry")
    return [(name, kind) for name in sequences for kind in (*kinds, *(() if raw else _PRIORS.get(name, ())))]


def paper_features(study: Study, points: np.ndarray, raw: bool = False) -> np.ndarray:
    """Float32 (feature, point) at flat indices of a study of 2 mm; with `raw`, the intensities alone."""

    def describe(name: str) -> list[np.ndarray]:
        return [feature.take(points) for feature in _maps(study, name, raw)]

    return np.concatenate(each(describe, study.sequences), dtype=np.float32)


def _maps(study: Study, name: str, raw: bool) -> Iterator[np.ndarray]:
    shown = study.sequences[name] > 0
    values = study.sequences[name][shown]
    # Scanners differ in contrast, so each scan and its template are put in units of the scan's own spread.
    scan, template = (
        (array - values.mean()) / (values.std() + 1e-6) * study.brain
        for array in (study.sequences[name], study.atlas[f"template_{name}"].array)
    )
    # Where a sequence misses part of the brain, the template stands in, which reads as normal.
    scan = np.where(shown, scan, template)
    yield scan
    if not raw:
        yield from mr8(scan, study.spacing)
        yield scan - template
        yield scan - resample(Volume(scan, study.grid.affine), study.grid, transform=study.mirror).array
        yield from (scan - study.atlas[prior].array for prior in _PRIORS.get(name, ()))


def mr8(scan: np.ndarray, spacing: float) -> Iterator[np.ndarray]:
    """In each axial slice: a Gaussian, its Laplacian, and at three scales the strongest edge and bar of any angle."""
    _, height, width = scan.shape
    size = tuple(-(-(length + round(_PADDING_MM / spacing)) // 16) * 16 for length in (height, width))
    spectrum = np.fft.rfft2(scan.astype(np.float32), size)
    down, along = 2 * np.pi * np.fft.fftfreq(size[0], spacing)[:, None], 2 * np.pi * np.fft.rfftfreq(size[1], spacing)

    def response(transfer: np.ndarray) -> np.ndarray:
        rows = np.fft.ifft(spectrum * transfer.astype(np.complex64), axis=1)[:, :height]
        return np.fft.irfft(rows, size[1])[..., :width]

    radial = (down**2 + along**2) * _ROUND_MM**2
    yield response(np.exp(-radial / 2))
    yield response(-radial * np.exp(-radial / 2))
    for sigma in _ACROSS_MM:
        edge, bar = np.zeros((2, *scan.shape), np.float32)
        for angle in np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS:
            across = sigma * (down * np.cos(angle) + along * np.sin(angle))
            lengthwise = sigma * _ELONGATION * (along * np.cos(angle) - down * np.sin(angle))
            envelope = np.exp(-(across**2 + lengthwise**2) / 2)
            np.maximum(edge, np.abs(response(1j * across * envelope)), out=edge)
            np.maximum(bar, np.abs(response(-(across**2) * envelope)), out=bar)
        yield edge
        yield bar
