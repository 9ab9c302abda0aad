"""Which of the scene's volumes are which sequence, going by their names."""

from collections.abc import Mapping, Sequence

from levelseg.io.names import SEQUENCES, sequence_of
from LevelSegLib import nodes
from LevelSegLib.nodes import Node


def guess_scans(volumes: Sequence[Node], chosen: Mapping[str, Node]) -> dict[str, Node]:
    """Volumes for the sequences that are still empty. It never mixes studies, nor picks one of two that fit."""
    named = [(sequence_of(volume.GetName()), volume) for volume in volumes if volume not in chosen.values()]
    named = [(sequence, volume) for sequence, volume in named if sequence]
    studies = {nodes.study_of(volume) for volume in chosen.values() or [volume for _, volume in named]}
    if len(studies) != 1:
        return {}
    fitting = {s: [v for sequence, v in named if sequence == s and nodes.study_of(v) in studies] for s in SEQUENCES}
    return {sequence: found[0] for sequence, found in fitting.items() if len(found) == 1 and sequence not in chosen}
