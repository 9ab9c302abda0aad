"""A stripped synthetic head with two lesions, each with necrosis, an enhancing rim and oedema."""

from functools import cache

import numpy as np

from Testing.core.tumor.heads import head

LARGE, SMALL = np.array([28.0, 5.0, 30.0]), np.array([-28.0, -50.0, 30.0])
# In healthy tissue (unused), necrosis, oedema and enhancing tumour, where white matter is 1.
CONTRASTS = {
    "t1": (0, 0.6, 0.8, 0.75),
    "t1c": (0, 0.6, 0.8, 1.9),
    "t2": (0, 2.5, 2.0, 1.8),
    "flair": (0, 1.5, 1.8, 1.7),
}


@cache
def patient(person=0, radii=(22, 13)):
    """The scans and their labels, at 2 mm."""
    healthy = head(person, stripped=True, lesion_mm=0.01)
    grid = healthy.labels.grid
    world = grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))
    labels = np.zeros(grid.shape, np.uint8)
    for centre, radius in zip((LARGE, SMALL), radii, strict=False):
        distance = np.linalg.norm(world - centre, axis=3) / radius
        for label, share in ((2, 1), (3, 0.65), (1, 0.35)):
            labels[(distance < share) & healthy.brain.array] = label
    random, scans = np.random.default_rng(person), {}
    white = np.linalg.norm(world - LARGE, axis=3) < 5
    for name, scan in healthy.scans.items():
        lesion = np.take(CONTRASTS[name], labels) * random.normal(1, 0.03, grid.shape) * np.median(scan.array[white])
        scans[name] = scan.with_array(np.where(labels > 0, lesion, scan.array).astype(np.float32))
    return scans, healthy.labels.with_array(labels)
